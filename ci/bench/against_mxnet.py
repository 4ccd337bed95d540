"""Public MXNet graphs in mxdnn and in MXNet itself: how far their answers differ, and their speed.

A graph without weights gets them from a seed.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

import mxdnn
from report import print_table, relative_error
from timing import paired_ratio, seconds_per_call, turns

rng = np.random.default_rng(0)
INPUTS = {
    "gluoncv_ssd512_resnet50": {"data": rng.standard_normal((1, 3, 512, 512))},
    "gluoncv_mobilenet_int8": {"data": rng.standard_normal((1, 3, 224, 224))},
    "gluoncv_mask_rcnn_r18": {"data": rng.standard_normal((1, 3, 320, 416))},
    "gluonnlp_bert_qa": {
        "data0": rng.integers(0, 30522, (1, 384)),
        "data1": rng.integers(0, 2, (1, 384)),
        "data2": np.array([200]),
    },
    "lstm_ptb": {"data": rng.integers(0, 10000, (35, 4)), "softmax_label": np.zeros((35, 4))},
    "deepfm": {"data": rng.integers(0, 3816, (5, 34))},
}
ONE_THREAD_FOR_EACH_CPU = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}


@contextmanager
def in_mxnet(python: str, symbol: Path, folder: Path) -> Iterator:
    """Gives a timer, once `folder` has the weights and MXNet's answers."""
    command = python, Path(__file__).with_name("mxnet_peer.py"), symbol, folder
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=ONE_THREAD_FOR_EACH_CPU | os.environ, **pipes) as peer:
        if not peer.stdout.readline():
            raise SystemExit(f"MXNet could not run {symbol}")

        def timer(duration: float) -> float:
            print(duration, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        yield timer


def error_of(results: object, answers: list[np.ndarray]) -> str:
    """Two detections whose scores differ only by rounding may come in either order."""
    results = list(map(np.asarray, results if isinstance(results, tuple | list) else [results]))
    if len(answers) > 2:  # ids, scores and boxes
        ours, theirs = (np.concatenate([y[0][0], y[2][0]], 1) for y in (results, answers))
        order = np.abs(theirs[:, None] - ours).sum(2).argmin(1)
        results = [y[:, order] for y in results]
    return f"{relative_error(results, answers):.0e}"


def in_onnx_runtime(symbol: Path, folder: Path, inputs: dict) -> list[np.ndarray]:
    import onnxruntime

    shapes = (f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items())
    files = symbol, folder / "net.onnx", "--params", folder / "net.params"
    command = sys.executable, "-m", "mxdnn", "convert", *files, *shapes
    subprocess.run(command, check=True, stdout=sys.stderr)
    return onnxruntime.InferenceSession(folder / "net.onnx").run(None, inputs)


def compare(name: str, folder: Path, options: argparse.Namespace) -> list[str]:
    source = Path(options.corpus, "mxnet-graphs", name)
    (symbol,) = source.glob("*-symbol.json")
    for params in source.glob("*.params"):
        shutil.copyfile(params, folder / "net.params")
    inputs = {key: x.astype(np.float32) for key, x in INPUTS[name].items()}
    np.savez(folder / "inputs.npz", **inputs)

    with in_mxnet(options.python, symbol, folder) as timer:
        answers = list(np.load(folder / "answers.npz").values())
        model = mxdnn.load(symbol, folder / "net.params")
        inputs = {key: inputs[key] for key in model.inputs}
        row = [name, error_of(model(**inputs), answers)]
        timers = {
            "mxnet": partial(timer, options.seconds),
            "mxdnn": partial(seconds_per_call, partial(model, **inputs), options.seconds),
        }
        times = turns(timers, options.rounds)
    if options.rounds:
        row += [f"{1e3 * statistics.median(each):.2f}" for each in times.values()]
        row.append(f"{paired_ratio(*times.values()):.2f}x")
    if options.onnx:
        row.append(error_of(in_onnx_runtime(symbol, folder, inputs), answers))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="one that has mxnet==1.9.1 and numpy==1.23.5")
    parser.add_argument("--graphs", nargs="+", choices=INPUTS, default=list(INPUTS)[:2])
    parser.add_argument("--corpus", default=os.environ.get("MXDNN_CORPUS"))
    parser.add_argument("--rounds", type=int, default=9, help="0 only compares the answers")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each turn")
    parser.add_argument("--onnx", action="store_true", help="also convert each, and run that")
    options = parser.parse_args()
    if options.corpus is None:
        parser.error("give --corpus, or set MXDNN_CORPUS")
    rows = []
    for name in options.graphs:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare(name, Path(folder), options))
    header = ["Graph", "Error", *["MXNet, ms", "mxdnn, ms", "Speed-up"] * bool(options.rounds)]
    print_table("Against MXNet", header + ["Error in ONNX Runtime"] * options.onnx, rows)


if __name__ == "__main__":
    main()

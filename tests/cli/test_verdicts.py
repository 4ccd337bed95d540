"""What `bench` and `quantize` say of speed and error."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from onnx_graphs import write

import mxdnn
from mxdnn._cli.accuracy import Deviation, percent


@pytest.fixture
def dense(tmp_path, rng):
    """A classifier's file, and the rows that a.npy and b.npy hold."""
    graph = "(float[n, 64] x) => (float[n, 32] y) { a = MatMul(x, v) b = Relu(a) y = MatMul(b, w) }"
    v, w, x = (rng.standard_normal(s, np.float32) for s in [(64, 64), (64, 32), (40, 64)])
    np.save(tmp_path / "a.npy", x[:20])
    np.save(tmp_path / "b.npy", x[20:])
    return write(tmp_path, graph, v=v, w=w), x, np.maximum(x @ v, 0) @ w


def relative_error(got, exact):
    return 100 * np.linalg.norm(np.asarray(got) - exact) / np.linalg.norm(exact)


def test_quantize_ends_with_the_written_files_error_and_speed(command, dense):
    path, x, exact = dense
    printed = command("quantize", path, "int8.onnx", "a.npy", "b.npy")
    *_, title, output, speed = printed.splitlines()
    got = np.asarray(mxdnn.load("int8.onnx")(x))
    error, largest = map(
        float, re.search(r"error (.*)%, largest difference (.*),", output).groups()
    )
    assert error == pytest.approx(relative_error(got, exact), rel=0.06)
    assert largest == pytest.approx(np.abs(got - exact).max(), rel=0.01)
    assert output.endswith(f"top-1 in {(got.argmax(1) == exact.argmax(1)).sum()} of 40")
    assert "2 inputs" in title
    assert re.match(r"  speed-up \d+\.\d\dx", speed)
    assert "differs by" not in printed


def test_quantize_without_inputs(command, dense):
    printed = command("quantize", dense[0], "int8.onnx")
    assert "random inputs" in printed
    assert 0 < float(re.search(r"output y: error (.*)%", printed)[1]) < 5


def test_dynamic_int8_is_judged_on_the_inputs_given(command, dense):
    path, x, exact = dense
    printed = command("quantize", path, "int8.onnx", "a.npy", "b.npy", "--dynamic")
    assert "MatMulInteger" in command("info", "int8.onnx")
    error = float(re.search(r"on 2 inputs:\n  output y: error (.*)%", printed)[1])
    assert error == pytest.approx(relative_error(mxdnn.load("int8.onnx")(x), exact), rel=0.06)


def test_dynamic_int8_that_would_change_nothing_is_refused(command, dense, tmp_path, normal):
    command("quantize", dense[0], "int8.onnx")
    graph = "(float[n, 3, h, w] x) => (float[n, 8, h, w] y) { y = Conv(x, k) }"
    for model in "int8.onnx", write(tmp_path, graph, k=normal(8, 3, 1, 1)):
        assert "the model has none" in command("quantize", model, "out.onnx", fails=True)
    assert not (tmp_path / "out.onnx").exists()


def test_a_random_output_is_not_judged(command, tmp_path, normal):
    graph = """(float[n, 16] x) => (float[n, 16] y, float[n, 16] z) {
        y = MatMul(x, w)  z = RandomNormalLike(y) }"""
    printed = command("quantize", write(tmp_path, graph, w=normal(16, 16)), "out.onnx")
    assert "y: error" in printed
    assert "z: not judged, as it is random" in printed


def test_compare(command, dense):
    path, x, exact = dense
    printed = command("bench", path, "a.npy", "b.npy", "--compare", "--runs", 2)
    rows = {row[0]: row for row in map(str.split, printed.split("\n\n")[0].splitlines())}
    assert rows["float32"][2] == "1.00x"
    models = {"int8": mxdnn.quantize(mxdnn.load(path), [x[:20], x[20:]])}
    models["int8-dynamic"] = mxdnn.quantize(mxdnn.load(path))
    for name in "int16", "bfloat16":
        assert (name in rows) != (f"{name} is left out" in printed)
        if name in rows:
            models[name] = mxdnn.load(path, precision=name)
    for name, model in models.items():
        got = np.concatenate([model(x[:20]), model(x[20:])])
        assert float(rows[name][4][:-1]) == pytest.approx(relative_error(got, exact), 0.06, 1e-4)


def test_bench_leads_with_totals_and_lists_steps_on_request(command, dense):
    arguments = "bench", dense[0], "a.npy", "--runs", 1
    brief, long = command(*arguments), command(*arguments, "--steps", "--trace", "trace.json")
    assert brief.split()[:4] == ["operator", "steps", "ms", "%"]
    assert ("kernel" in brief, "kernel" in long) == (False, True)

    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    steps = [event for event in events if event["ph"] == "X"]
    count, milliseconds = re.search(r"^total +(\d+) +(\S+)", long, re.MULTILINE).groups()
    assert len(steps) == int(count) >= 2
    assert sum(step["dur"] for step in steps) == pytest.approx(1e3 * float(milliseconds), abs=1)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(steps))


@pytest.mark.parametrize(
    ("got", "exact", "words"),
    [
        ([3.0, 4.5], [3.0, 4.0], "error 10%, largest difference 0.5"),
        ([np.nan, -np.inf, 1.01], [np.nan, -np.inf, 1.0], "error 1.0%"),
        ([np.nan, 1.0], [1.0, 1.0], "error unbounded"),
        ([0.0], [0.0], "not judged"),
        ([1.0], [1.0, 2.0], "another shape on 1 of 1 inputs"),
        ([1, 2, 9], [1, 2, 3], "1 of 3 values differ"),
    ],
)
def test_deviations(got, exact, words):
    deviation = Deviation("y")
    deviation.add(np.array(got), np.array(exact))
    assert words in str(deviation)


def test_a_small_error_does_not_read_as_none():
    assert percent(1.234e-7) == "0.000012%"

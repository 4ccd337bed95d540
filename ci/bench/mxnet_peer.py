"""The side of against_mxnet.py that runs in MXNet's own Python.

It gives a graph weights and inputs from a seed, saves them with its answers, and then times a call
for each line that it reads.
"""

import runpy
import sys
from functools import partial
from pathlib import Path

import mxnet as mx
import numpy as np

from timing import seconds_per_call

TESTS = Path(__file__).parents[2] / "tests"
rng = np.random.RandomState(0)


def anchors(shape: tuple, name: str) -> np.ndarray:
    """A grid of boxes. GluonCV's RPN holds corners, and its SSD centres and sides."""
    is_rpn, count = "rpn" in name, shape[-1] // 4
    stride = 16 if is_rpn else 2048 / shape[2]
    centres = (np.indices(shape[2:4])[::-1].transpose(1, 2, 0)[:, :, None] + 0.5) * stride
    centres, sides = np.broadcast_arrays(centres, rng.uniform(2, 8, (count, 2)) * stride)
    halves = (centres - sides / 2, centres + sides / 2) if is_rpn else (centres, sides)
    return np.concatenate(halves, -1).reshape(shape)


def weight(name: str, shape: tuple) -> np.ndarray:
    """Scaled so that values neither die out nor overflow in a deep network."""
    if "anchor" in name:
        return anchors(shape, name)
    if name.endswith("gamma"):
        return rng.uniform(0.4, 1, shape)
    if name.endswith(("var", "scale")):
        return rng.uniform(0.8, 1.2, shape)
    deviation = 0.1 if len(shape) == 1 else np.prod(shape[1:]) ** -0.5
    return rng.standard_normal(shape) * deviation


def main(symbol_path: str, folder: str) -> None:
    """`folder` has inputs.npz, and perhaps net.params."""
    symbol, stored = mx.sym.load(symbol_path), Path(folder, "net.params")
    inputs = dict(np.load(Path(folder, "inputs.npz")))
    executor = symbol.simple_bind(mx.cpu(), "null", **{k: x.shape for k, x in inputs.items()})
    slots = {f"arg:{name}": x for name, x in executor.arg_dict.items() if name not in inputs}
    slots |= {f"aux:{name}": x for name, x in executor.aux_dict.items()}
    slots = {name: x for name, x in sorted(slots.items()) if not name.endswith("label")}
    if not stored.exists():
        drawn = {name: weight(name, x.shape) for name, x in slots.items()}
        if "_sg_mkldnn" in symbol.tojson():  # its weights must suit the ranges that it holds
            fitted = runpy.run_path(str(TESTS / "int8_mobilenet.py"))["seeded"](Path(symbol_path))
            drawn = {name: fitted[name[4:]] for name in slots}
        mx.nd.save(str(stored), {name: mx.nd.array(x) for name, x in drawn.items()})
    with mx.util.np_shape(any(op in symbol.tojson() for op in ('"_npi_', '"_npx_'))):
        params = mx.nd.load(str(stored))
    for name, slot in slots.items():
        slot[:] = params[name].asnumpy()

    def call() -> list:
        return [y.asnumpy() for y in executor.forward(**inputs)]

    np.savez(Path(folder, "answers.npz"), **dict(zip(symbol.list_outputs(), call())))
    print("ready", flush=True)
    timer = partial(seconds_per_call, call)
    for line in sys.stdin:
        print(timer(float(line)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

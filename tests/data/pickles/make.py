"""Adds the samples of the current format that are missing. One that exists is never replaced.

Run it from the checkout's root, with tests/ on PYTHONPATH. Each sample has an .npz file beside it,
with its input and with outputs that come from MXNet, ONNX Runtime or eager calls.
"""

import pickle
import tempfile
from pathlib import Path

import checkpoints
import numpy as np
import saving
from control_graphs import write_model
from onnx_graphs import session

import mxdnn
from mxdnn._formats.pickles import VERSION

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


filters, bias, matrix = normal(8, 3, 3, 3) / 5, normal(8), normal(5, 8)


def classifier(x):
    y = mxdnn.convolution(x, filters, bias, pad=1, activation="relu")
    return mxdnn.fully_connected(mxdnn.pooling(y, "avg", global_pool=True), matrix) * 0.5


def sized(x):
    return [y for fn in saving.SIZED.values() for y in saving.listed(fn(x))][:8]


def every_layer(x):
    y = mxdnn.batch_norm(mxdnn.convolution(x, filters), bias, bias, bias, abs(bias))
    y = mxdnn.lrn(mxdnn.instance_norm(mxdnn.prelu(y, bias), bias, bias), size=3)
    y = mxdnn.depth_to_space(mxdnn.pad(y, [(0, 0), (0, 0), (1, 2), (0, 1)], "edge"), 2)
    a, b = mxdnn.split(mxdnn.resize(mxdnn.resize(y, scale=2), size=9, mode="linear"), 2)
    y = mxdnn.concat(
        [mxdnn.add_n(a, b, scales=(1, 2)), a @ b.transpose(0, 1, 3, 2), b.max(0)[None]], 0
    )
    y = mxdnn.deconvolution(mxdnn.softmax(y[::-1, :, [0, 2], 1:]), filters[:1], stride=2)
    return mxdnn.copy(y).reshape(-1, 3).astype("float64")


REPEATED = """(float[n, c, h, w] x) => (float[m, c, h, w] y) {
    y = Loop<body = step (int64 i, bool holds, float[k, c, h, w] v) => (more, next) {
        more = Identity(holds)  t = Tanh(v)  next = Concat<axis = 0>(t, x) }>(steps, , x) }"""


def samples(folder):
    x, image = normal(2, 3, 8, 8), normal(3, 3, 13, 10)
    yield "array", mxdnn.array(image, layout="nChw8c"), image, [image]
    yield "compiled", mxdnn.compile(every_layer), image, [every_layer(image)]
    model = mxdnn.compile(sized)
    model(x)
    yield "compiled-sized", model, image, sized(mxdnn.array(image))

    name = "made-conv1d"
    inputs, outputs = checkpoints.case_of(name)
    yield "mxnet", mxdnn.load(checkpoints.symbol_of(name)), inputs["data"], outputs
    mxdnn.compile(classifier).save(path := folder / "model.onnx")
    yield "onnx", mxdnn.load(path), image, saving.run_saved(path, image)
    path = write_model(folder, REPEATED, steps=3)
    yield "onnx-loop", mxdnn.load(path), image, session(path).run(None, {"x": image})

    exact = [classifier(image)]
    yield "bfloat16", mxdnn.compile(classifier, precision="bfloat16"), image, exact
    yield "int8", mxdnn.quantize(mxdnn.compile(classifier), [image]), image, exact
    yield "symbol", classifier(mxdnn.variable("x")), image, exact


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for kind, sample, given, results in samples(Path(scratch)):
            file = Path(__file__).with_name(f"{kind}-{VERSION}.pickle")
            if not file.exists():
                file.write_bytes(pickle.dumps(sample, 4))
                np.savez_compressed(file.with_suffix(".npz"), given, *map(np.asarray, results))

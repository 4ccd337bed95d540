"""Checks of saved models, and functions whose graphs depend on their inputs' sizes."""

import numpy as np
import onnx
import onnxruntime
from corpus import TOLERANCE, assert_close
from onnx_graphs import session

import mxdnn


def session_of(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_saved(path, *arrays):
    session = session_of(path)
    return session.run(None, {x.name: a for x, a in zip(session.get_inputs(), arrays, strict=True)})


def declared(path):
    """The shape of each input, with None for a free axis."""
    shapes = (x.type.tensor_type.shape.dim for x in onnx.load(path).graph.input)
    return [tuple(None if n.dim_param else n.dim_value for n in shape) for shape in shapes]


def interface(path):
    """The shape of each input and output, with its name for a free axis."""
    graph = onnx.load(path).graph
    stored = {tensor.name for tensor in graph.initializer}
    return {
        x.name: tuple(n.dim_param or n.dim_value for n in x.type.tensor_type.shape.dim)
        for x in (*graph.input, *graph.output)
        if x.name not in stored
    }


def assert_saves(source, *calls, tolerance=TOLERANCE):
    """Saved before any call, the model keeps its inputs' axes and gives what `source` gives."""
    path, model = source.with_name("saved.onnx"), mxdnn.load(source)
    model.save(path)
    assert all(interface(path)[name] == interface(source)[name] for name in model.inputs)
    saved, judge, loaded = session_of(path), session(source), mxdnn.load(path)
    for call in calls:
        feed = dict(zip(model.inputs, listed(call), strict=True))
        for results in (saved.run(None, feed), listed(loaded(**feed))):
            for got, expected in zip(results, judge.run(None, feed), strict=True):
                assert got.dtype == expected.dtype
                assert_close(np.asarray(got, np.float64), expected.astype(np.float64), tolerance)
    return onnx.load(path).graph


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


_FILTERS = np.random.default_rng(1).standard_normal((3, 3, 3, 3)).astype(np.float32)


def _centre_crop(x):
    small = mxdnn.pooling(x, kernel=3, stride=2)
    top, left = ((n - m) // 2 for n, m in zip(x.shape[2:], small.shape[2:]))
    return x[..., top : top + small.shape[2], left : left + small.shape[3]] + small


def _shuffle(x):
    n, c, h, w = x.shape
    return (
        mxdnn.concat([x, -x]).reshape(n, 2, c, h, w).transpose(0, 2, 1, 3, 4).reshape(n, -1, h, w)
    )


def _two_roundings(x):
    """The two pools give the same size for all but one in 32."""
    floor = mxdnn.pooling(x, kernel=1, stride=32)
    other = mxdnn.pooling(x, kernel=2, stride=32)
    return x[:, :, : floor.shape[2]], other


def _size(x):
    return x.shape[2:]


SIZED = {
    "centre crop": _centre_crop,
    "shuffle": _shuffle,
    "two roundings": _two_roundings,
    "tokens": lambda x: x.reshape(len(x), 3, x.shape[2] * x.shape[3]),
    "rows": lambda x: x.reshape(len(x) * x.shape[2], 3 * x.shape[3]),
    "halves": lambda x: mxdnn.split(x, [x.shape[3] // 2], axis=3),
    "last row": lambda x: x[:, :, x.shape[2] - 1],
    "backwards": lambda x: x[:, :, x.shape[2] // 3 :: -2, -9::-1],
    "square": lambda x: x[..., : min(_size(x)), : min(_size(x))],
    "by area": lambda x: x.sum((2, 3)) / (x.shape[2] * x.shape[3]),
    "with zeros": lambda x: mxdnn.concat([x, np.zeros((len(x), 1, *_size(x)), np.float32)]),
    "to a multiple": lambda x: mxdnn.pad(x, [(0, 0), (0, 0), *((0, -n % 8) for n in _size(x))]),
    "nearest back": lambda x: mxdnn.resize(mxdnn.pooling(x, kernel=2, stride=3), size=_size(x)),
    "linear back": lambda x: mxdnn.resize(x[..., ::2, ::3], size=_size(x), mode="linear"),
    "doubled": lambda x: mxdnn.resize(x, size=[2 * n for n in _size(x)]),
    "scaled": lambda x: mxdnn.resize(x, scale=(0.58, 1.5)),
    "same": lambda x: mxdnn.convolution(x, _FILTERS, stride=(2, 4), dilate=(2, 1), pad="same"),
    "target": lambda x: mxdnn.deconvolution(
        x[..., ::2, ::2], _FILTERS, _FILTERS[0, 0, 0], stride=2, target_shape=_size(x)
    ),
}
"""Each takes any batch of images with three channels."""
OTHER_SHAPES = [
    (1, 3, 7, 5),
    (1, 3, 161, 4),
    (5, 3, 33, 50),
    (2, 3, 64, 64),
    (3, 3, 97, 18),
    (1, 3, 300, 11),
]

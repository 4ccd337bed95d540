"""The array matrix: every operator, on every kind of array, with every request, on both paths.

A new operator joins with one row of OPERATORS. Each operator meets every kind as each of its inputs
and as its output. The pairings rotate from one operator to the next, so that between them the
operators cover the pairs of kinds, requests and paths.
"""

from functools import partial
from typing import Any, NamedTuple

import corpus
import numpy as np
import pytest
from array_kinds import READABLE, WRITABLE, noise

import mxdnn

X, CHANNELS = (2, 20, 3, 4), (20,)


class Row(NamedTuple):
    function: Any
    shapes: list
    positive: tuple = ()
    """The inputs that must be above zero."""
    updates: tuple = ()
    """The inputs that the operator writes to."""
    is_native: bool = True
    indices: tuple = ()
    """The inputs that hold integers from -20 to 19."""


class Mix(mxdnn.CustomOp):
    def forward(self, a, b):
        assert type(a) is type(b) is np.ndarray
        return a[::-1] - 2 * b


def copy_from(x, out=None, req="write"):
    return mxdnn.array(np.reshape(x, X)) if out is None else _copied_into(out, x)


def _copied_into(out, x):
    mxdnn.asarray(out).copy_from(x)
    return out


def concat(*arrays, **options):
    return mxdnn.concat(arrays, **options)


def split(x, out=None, req="write"):
    outs = None if out is None else [out, mxdnn.zeros((2, 3, 3, 4))]
    return mxdnn.split(x, [17], out=outs, req=req)[0]


def topk(x, out=None, req="write"):
    outs = None if out is None else [out, mxdnn.zeros((2, 5, 3, 4), "int64")]
    return mxdnn.topk(x, 5, 1, out=outs, req=req)[0]


def group_norm(x, *scaling, **options):
    return mxdnn.group_norm(x, 5, *scaling, **options)


def roi_align(x, boxes, **options):
    images = [0, 1, 1, 0, 1]
    return mxdnn.roi_align(x, boxes, size=(3, 2), batch_indices=images, sampling_ratio=2, **options)


def dropout(x, **options):
    return mxdnn.dropout(x, 0.25, rng=np.random.default_rng(0), **options)


def cross_entropy(logits, **options):
    """The kinds of output all have axes, so the loss is spread over an array."""
    labels = np.arange(24).reshape(2, 3, 4) % 20
    loss = mxdnn.cross_entropy(logits, labels, label_smoothing=0.1)
    return mxdnn.multiply(logits, loss, **options)


OPERATORS = {
    "convolution": Row(partial(mxdnn.convolution, pad=1), [X, (20, 20, 3, 3), CHANNELS]),
    "depthwise": Row(partial(mxdnn.convolution, groups=20, activation="relu"), [X, (20, 1, 2, 2)]),
    "deconvolution": Row(partial(mxdnn.deconvolution, pad=1), [X, (20, 20, 3, 3), CHANNELS]),
    "max_pooling": Row(partial(mxdnn.pooling, kernel=3, pad=1), [X]),
    "avg_pooling": Row(partial(mxdnn.pooling, pool_type="avg", kernel=2), [(2, 16, 3, 2, 4)]),
    "lp_pooling": Row(
        partial(mxdnn.pooling, pool_type="lp", kernel=2), [(2, 20, 5)], is_native=False
    ),
    "activation": Row(partial(mxdnn.activation, act_type="softrelu"), [X]),
    "relu": Row(mxdnn.relu, [(2, 16, 3, 4)]),
    "sigmoid": Row(mxdnn.sigmoid, [X]),
    "tanh": Row(mxdnn.tanh, [(3, 20)]),
    "prelu": Row(mxdnn.prelu, [X, CHANNELS]),
    "add_n": Row(partial(mxdnn.add_n, scales=[1, -2, 0.5]), [X, X, X]),
    "add": Row(mxdnn.add, [X, X]),
    "subtract": Row(mxdnn.subtract, [(1, 20, 1, 4), X]),
    "multiply": Row(mxdnn.multiply, [X, (20, 1, 1)]),
    "divide": Row(mxdnn.divide, [X, X], positive=(1,)),
    "maximum": Row(mxdnn.maximum, [X, (4,)]),
    "minimum": Row(mxdnn.minimum, [X, X]),
    "power": Row(mxdnn.power, [X, X], positive=(0,)),
    "concat": Row(concat, [(2, 16, 3, 4), X]),
    "split": Row(split, [X]),
    "pad": Row(partial(mxdnn.pad, width=[(0, 0), (1, 2), (2, 0), (1, 1)], value=3), [X]),
    "depth_to_space": Row(partial(mxdnn.depth_to_space, block=2), [X]),
    "copy": Row(mxdnn.copy, [X]),
    "copy_from": Row(copy_from, [(4, 24, 5)]),
    "fully_connected": Row(mxdnn.fully_connected, [X, (18, 240), (18,)]),
    "matmul": Row(mxdnn.matmul, [X, (20, 4, 4)]),
    "batch_norm": Row(mxdnn.batch_norm, [X, *[CHANNELS] * 4], positive=(4,)),
    "batch_norm_training": Row(
        partial(mxdnn.batch_norm, training=True), [X, *[CHANNELS] * 4], (4,), updates=(3, 4)
    ),
    "instance_norm": Row(mxdnn.instance_norm, [X, CHANNELS, CHANNELS]),
    "lrn": Row(partial(mxdnn.lrn, size=5, alpha=0.5), [X]),
    "softmax": Row(partial(mxdnn.softmax, axis=1), [X]),
    "log_softmax": Row(mxdnn.log_softmax, [X]),
    "resize_nearest": Row(partial(mxdnn.resize, scale=2), [X]),
    "resize_linear": Row(partial(mxdnn.resize, size=(5, 3), mode="linear"), [X]),
    "sum": Row(partial(mxdnn.sum, axis=(2, 3)), [X]),
    "mean": Row(partial(mxdnn.mean, axis=0, keepdims=True), [X]),
    "max": Row(partial(mxdnn.max, axis=1), [X]),
    "min": Row(partial(mxdnn.min, axis=-1), [X]),
    "custom": Row(Mix(), [X, X], is_native=False),
    "where": Row(mxdnn.where, [(20, 1, 4), X, X]),
    "clip": Row(mxdnn.clip, [X, (20, 1, 1), X]),
    "clip_to_numbers": Row(partial(mxdnn.clip, low=-0.5, high=1), [X]),
    "take": Row(partial(mxdnn.take, axis=1), [X, (2, 10)], indices=(1,)),
    "take_flat": Row(mxdnn.take, [X, X], indices=(1,)),
    "cumsum": Row(partial(mxdnn.cumsum, axis=1), [X]),
    "argmax": Row(partial(mxdnn.argmax, axis=1), [X]),
    "argmin": Row(partial(mxdnn.argmin, axis=-1, keepdims=True), [X]),
    "topk": Row(topk, [X]),
    "attention": Row(mxdnn.attention, [X, (2, 5, 6, 4), (2, 5, 6, 4), (3, 6)]),
    "layer_norm": Row(mxdnn.layer_norm, [X, (4,), (4,)]),
    "rms_norm": Row(mxdnn.rms_norm, [X, (4,)]),
    "group_norm": Row(group_norm, [X, CHANNELS, CHANNELS]),
    "roi_align": Row(roi_align, [X, (5, 4)]),
    "dropout": Row(dropout, [X]),
    "cross_entropy": Row(cross_entropy, [X]),
}


def draw(row):
    rng = np.random.default_rng(1)
    arrays = [rng.standard_normal(shape).astype(np.float32) for shape in row.shapes]
    for position in row.indices:
        arrays[position] = rng.integers(-20, 20, row.shapes[position])
    return [abs(a) + 0.5 if n in row.positive else a for n, a in enumerate(arrays)]


def reference(row):
    """The result, and the inputs afterwards, from plain float64 arrays."""
    arrays = [a.astype(np.float64) if a.dtype.kind == "f" else a for a in draw(row)]
    with mxdnn.options(backend="numpy"):
        return np.asarray(row.function(*arrays)), arrays


def rotation(kinds, step):
    return list(kinds)[step % len(kinds)]


def runs():
    for shift, (name, row) in enumerate(OPERATORS.items()):
        requests = ["write"] if name == "copy_from" else ["write", "add", "null"]
        for step in range(len(READABLE)):
            kinds = [
                rotation(WRITABLE if n in row.updates else READABLE, step + n * (shift + 7))
                for n in range(len(row.shapes))
            ]
            out = rotation(WRITABLE, step + shift)
            turn = step + shift
            # Two kinds in three meet oneDNN here, and every kind meets it with no `out`.
            path = "numpy" if turn // len(requests) % 3 == 0 else "auto"
            yield name, kinds, out, rotation(requests, turn), path
            if kinds[0] in WRITABLE and name != "copy_from" and step % 2 == shift % 2:
                yield name, kinds, "first", "inplace", "numpy" if turn % 6 == 0 else "auto"


def named(run):
    name, kinds, out, req, path = run
    return pytest.param(*run, id=f"{name}-{'+'.join(kinds)}-to-{out}-{req}-{path}")


def keeps_its_shape(name):
    return reference(OPERATORS[name])[0].shape == OPERATORS[name].shapes[0]


SAME_SHAPE = set(filter(keeps_its_shape, OPERATORS))
RUNS = [named(run) for run in runs() if run[3] != "inplace" or run[0] in SAME_SHAPE]


def assert_holds(held, before, values, *, exactly):
    """The array has `values`, and everything around it is bit for bit as it was."""
    corpus.assert_close(held.array, values, 0 if exactly else corpus.TOLERANCE)
    expected = before.copy()
    held.select(expected)[...] = np.asarray(held.array)
    assert np.array_equal(held.whole, expected)


@pytest.mark.parametrize(("name", "kinds", "out_kind", "req", "path"), RUNS)
def test_matrix(name, kinds, out_kind, req, path):
    row = OPERATORS[name]
    result, inputs_after = reference(row)
    inputs = [READABLE[kind](values) for kind, values in zip(kinds, draw(row))]
    start = -noise(result.shape, np.float32 if result.dtype.kind == "f" else result.dtype)
    out = inputs[0] if req == "inplace" else WRITABLE[out_kind](start)
    inputs_before, out_before = [np.array(held.whole) for held in inputs], np.array(out.whole)
    layout = getattr(out.array, "layout", None)

    if not row.updates:
        corpus.assert_close(row.function(*(held.array for held in inputs)), result)
    with mxdnn.options(backend=path), mxdnn.profile() as ran:
        returned = row.function(*(held.array for held in inputs), out=out.array, req=req)

    assert returned is out.array
    if path == "auto" and row.is_native:
        assert not [s for s in ran.steps if s.reason and "add to int64" not in s.reason]
    assert getattr(out.array, "layout", None) == layout
    expected = {"add": start + result, "null": start}.get(req, result)
    assert_holds(out, out_before, expected, exactly=req == "null")
    after = draw(row) if req == "null" else inputs_after
    for position, held in enumerate(inputs):
        if held is not out:
            unchanged = position not in row.updates
            assert_holds(held, inputs_before[position], after[position], exactly=unchanged)


def test_every_public_operator_has_a_row():
    takes_req = {
        name
        for name in mxdnn.__all__
        if "req" in (getattr(getattr(mxdnn, name), "__kwdefaults__", None) or ())
    }
    functions = [getattr(row.function, "func", row.function) for row in OPERATORS.values()]
    assert takes_req <= {getattr(function, "__name__", None) for function in functions}

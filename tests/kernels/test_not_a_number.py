"""Operators that choose among values keep NaN and infinities as NumPy does, in every layout."""

import corpus
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import mxdnn

LAYOUTS = "nchw", "nhwc", "nChw8c", "nChw16c", "chwn"
SHAPES = (1, 3, 5, 7), (2, 19, 13, 11), (1, 64, 113, 111)


def odd_values(rng, shape):
    x = rng.standard_normal(shape, np.float32) * 4
    odd = np.float32([np.nan, -np.nan, np.inf, -np.inf])
    x = np.where(rng.random(shape) < 0.04, rng.choice(odd, shape), x)
    x[:, 1] = -np.inf
    x[:, 2] = -abs(x[:, 2])
    return x


@pytest.fixture(autouse=True)
def natively():
    with mxdnn.options(backend="onednn"):
        yield


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_relu_and_clip(rng, shape, layout):
    x = odd_values(rng, shape)
    array = mxdnn.array(x, layout=layout)
    assert_array_equal(mxdnn.relu(array), np.maximum(x, 0))
    assert_array_equal(mxdnn.relu(array[:, 1:, ::2]), np.maximum(x[:, 1:, ::2], 0))
    assert_array_equal(mxdnn.activation(array, "relu6"), np.clip(x, 0, 6))
    assert_array_equal(mxdnn.activation(array, "clip", alpha=1, beta=2), np.clip(x, 1, 2))
    assert_array_equal(mxdnn.activation(array, "clip", beta=-1), np.minimum(x, -1))
    assert_array_equal(mxdnn.relu(array, out=array), np.maximum(x, 0))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extremes_of_pairs_and_of_axes(rng, name, shape, layout):
    x, y = odd_values(rng, shape), odd_values(rng, shape)[:, ::-1].copy()
    array, ours, numpys = mxdnn.array(x, layout=layout), getattr(mxdnn, name), getattr(np, name)
    for other in mxdnn.array(y, layout=layout), y, y[:1, :, :1, :1], 1.5, np.nan:
        assert_array_equal(ours(array, other), numpys(x, np.float32(other)))
        assert_array_equal(ours(other, array), numpys(x, np.float32(other)))
    for axis in 1, 3, (2, 3):
        assert_array_equal(getattr(mxdnn, name[:3])(array, axis), numpys.reduce(x, axis))


WINDOWS = (2, 2, 0, 1), (3, 2, 1, 1), (5, 1, 2, 1), (2, 1, 1, 2), (17, 2, 8, 1)


def max_pool(x, kernel, stride, pad, dilate=1):
    spatial = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0)] * 2 + [(pad, pad)] * len(spatial), constant_values=-np.inf)
    windows = sliding_window_view(padded, [(kernel - 1) * dilate + 1] * len(spatial), spatial)
    steps = [slice(None, None, step) for step in (stride, dilate) for _ in spatial]
    return windows[(..., *steps)].max(tuple(range(x.ndim, windows.ndim)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_max_pooling(rng, dtype, shape, layout):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    stored = odd_values(rng, shape).astype(dtype)
    x, array = stored.astype(np.float32), mxdnn.array(stored, layout=layout)
    for kernel, stride, pad, dilate in WINDOWS:
        y = mxdnn.pooling(array, kernel=kernel, stride=stride, pad=pad, dilate=dilate)
        assert_array_equal(y.astype("f"), max_pool(x, kernel, stride, pad, dilate))
    y = mxdnn.pooling(array, global_pool=True)
    assert_array_equal(y.astype("f"), x.max((2, 3), keepdims=True))


@pytest.mark.parametrize("shape", [(1, 1, 100_003), (2, 17, 10_007), (1, 24, 9, 17, 31)], ids=str)
def test_max_pooling_of_sequences_and_volumes(rng, shape):
    x = odd_values(rng, (shape[0], shape[1] + 2, *shape[2:]))[:, 2:]
    assert_array_equal(mxdnn.pooling(x, kernel=3, stride=2, pad=1), max_pool(x, 3, 2, 1))
    if x.ndim == 3:
        assert_array_equal(mxdnn.pooling(x, kernel=70, stride=9, pad=35), max_pool(x, 70, 9, 35))


@pytest.mark.parametrize(
    "case",
    [c for c in corpus.CASES if corpus.binds_the_fallback_only(c) and c["fn"] != "convolution"],
    ids=lambda case: case["id"],
)
def test_the_corpus_cases_that_are_not_finite(case):
    corpus.assert_close(corpus.run(case, *corpus.inputs(case)), corpus.stored(case, "out"))


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw16c"])
@pytest.mark.parametrize("hold", [np.asarray, mxdnn.array])
def test_a_fused_relu(rng, layout, hold):
    x, ones = rng.standard_normal((1, 16, 9, 9), np.float32), np.ones(16, np.float32)
    x[0, 3, 4, 4] = np.nan
    w, rows = (hold(rng.standard_normal(s, np.float32)) for s in [(16, 16, 3, 3), (5, x.size)])
    layers = [
        lambda x: mxdnn.convolution(x, w),
        lambda x: mxdnn.deconvolution(x, w, stride=2),
        lambda x: mxdnn.fully_connected(x, rows),
        lambda x: mxdnn.batch_norm(x, ones, ones, ones, ones),
    ]
    for layer in layers:
        with mxdnn.options(backend="numpy"):
            spoilt = np.isnan(layer(x))
        y = mxdnn.compile(lambda x, f=layer: mxdnn.relu(f(x)))(mxdnn.array(x, layout=layout))
        assert spoilt.any()
        assert np.isnan(y)[spoilt].all()

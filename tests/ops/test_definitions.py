"""What each operator means, on both paths: known pitfalls, and what the corpus leaves out."""

import itertools
import math
from fractions import Fraction

import corpus
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn


@pytest.fixture(autouse=True, params=["auto", "numpy"])
def _backend(request):
    with mxdnn.options(backend=request.param):
        yield


def line(*values):
    return np.array([[values]], np.float32)


def test_an_average_counts_padding_but_not_overhang():
    y = mxdnn.pooling(line(1, 1, 1, 1), "avg", kernel=3, stride=2, pad=1, convention="full")
    assert_allclose(y, line(2 / 3, 1, 1 / 2), 1e-6)


def test_padding_never_wins_a_maximum():
    assert_array_equal(mxdnn.pooling(line(-1, -2, -3, -4), kernel=3, stride=2, pad=1), line(-1, -2))


def test_deconvolution_with_stride_and_dilation():
    y = mxdnn.deconvolution(line(1, 2, 3), line(1, 10, 100), stride=2, dilate=2, pad=2)
    assert_array_equal(y, line(12, 0, 123, 0, 230))


def test_the_bias_reaches_what_adj_adds():
    y = mxdnn.deconvolution(line(1, 2), line(1, 1, 1), np.float32([10]), stride=2, adj=1)
    assert_array_equal(y, line(11, 11, 13, 12, 12, 10))


def test_exponentials_do_not_overflow():
    assert_allclose(mxdnn.activation(line(100, -100), "softrelu"), line(100, 0), atol=1e-7)
    assert_allclose(mxdnn.softmax(line(-1000, -1001, -1002)), line(0.6652, 0.2447, 0.09), atol=1e-4)
    assert_array_equal(mxdnn.softmax(line(0, -np.inf)), line(1, 0))


def test_an_even_lrn_window_takes_the_channel_after():
    x = np.float32([1, 2, 3]).reshape(1, 3, 1, 1)
    y = mxdnn.lrn(x, size=2, alpha=2, beta=1, k=0)
    assert_allclose(y.ravel(), [1 / 5, 2 / 13, 3 / 9], 1e-6)


def test_the_fallback_keeps_nan():
    with mxdnn.options(backend="numpy"):
        assert_array_equal(mxdnn.relu(line(np.nan, -1)), line(np.nan, 0))
        assert_array_equal(mxdnn.pooling(line(np.nan, 1, 2), kernel=2), line(np.nan, 2))


def test_empty_and_unusual_shapes(normal):
    assert mxdnn.softmax(normal(2, 1, 0)).shape == (2, 1, 0)
    assert mxdnn.convolution(normal(0, 3, 5, 5), normal(4, 3, 3, 3)).shape == (0, 4, 3, 3)
    assert_array_equal(mxdnn.matmul(normal(2, 0), normal(0, 3)), np.zeros((2, 3)))
    for x in (normal(), normal(*[2] * 13)):
        assert_array_equal(mxdnn.relu(x).to_numpy(), np.maximum(x, 0), strict=True)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("width", [1, (1, 2), ((2, 0),), ((0, 0), (1, 0), (0, 7), (9, 2))], ids=str)
def test_pad(mode, width, normal):
    x = normal(2, 5, 1, 4)
    options = {"constant_values": -3} if mode == "constant" else {}
    assert_array_equal(mxdnn.pad(x, width, mode, -3), np.pad(x, width, mode, **options))


@pytest.mark.parametrize(
    ("dtype", "value"), [("int64", 2**62 + 1), ("bool", True), ("f", -np.inf), ("f", np.nan)]
)
def test_pad_keeps_its_value_exactly(dtype, value):
    expected = np.array([value, 0, value], dtype)
    assert_array_equal(mxdnn.pad(expected[1:2], 1, value=value).to_numpy(), expected, strict=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("sections", [1, 2, [1], [1, 1, 3], [3, 99], [-1], [3, 1], []], ids=str)
def test_split(sections, axis, normal):
    x = normal(4, 6, 2)
    pieces = mxdnn.split(x, sections, axis)
    for got, expected in zip(pieces, np.split(x, sections, axis), strict=True):
        assert_array_equal(got.to_numpy(), expected, strict=True)
        assert not np.shares_memory(np.asarray(got), x)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode, normal):
    x, expected = normal(2, 18, 2, 3), np.empty((2, 2, 6, 9), np.float32)
    for depth, row, column in itertools.product(range(2), range(3), range(3)):
        cell = 3 * row + column
        channel = 2 * cell + depth if mode == "DCR" else 9 * depth + cell
        expected[:, depth, row::3, column::3] = x[:, channel]
    assert_array_equal(mxdnn.depth_to_space(x, 3, mode), expected)


@pytest.mark.parametrize("sizes", [(7,), (4, 5), (2, 3, 4)])
def test_instance_norm(sizes, normal):
    x, (gamma, beta) = normal(2, 3, *sizes) + 5, normal(2, 3)
    expected = np.empty(x.shape)
    for n, c in np.ndindex(2, 3):
        cells = x[n, c].astype(np.float64)
        expected[n, c] = (cells - cells.mean()) / math.sqrt(cells.var() + 0.1) * gamma[c] + beta[c]
    corpus.assert_close(mxdnn.instance_norm(x, gamma, beta, eps=0.1), expected)


@pytest.mark.parametrize(
    "exponent", [2, 3, -1, 0, 0.5, 2.0, -0.5, np.float32([1, 2.5, -3])], ids=str
)
def test_power(exponent):
    x = np.float32([[-2], [0], [0.5], [3]])
    with np.errstate(all="ignore"):
        assert_allclose(mxdnn.power(x, exponent).to_numpy(), x**exponent, 1e-6, strict=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (1, 2), ()], ids=str)
@pytest.mark.parametrize("name", ["max", "min"])
def test_extremes(name, axis, keepdims, normal):
    x = normal(3, 300, 5)
    expected = getattr(np, name)(x, axis, keepdims=keepdims)
    assert_array_equal(
        getattr(mxdnn, name)(x, axis, keepdims=keepdims).to_numpy(), expected, strict=True
    )


def test_a_long_sum_does_not_drift():
    x = np.full((2**20, 2), 0.1, np.float32)
    assert_allclose(mxdnn.mean(x, 0), x[0], 1e-5)
    assert_allclose(mxdnn.mean(x), x[0, 0], 1e-5)


@pytest.mark.parametrize("length", [1000, 8192, 12288])
def test_a_sum_rounds_as_little_as_numpys_pairwise_one(length, normal):
    x = normal(200, length)
    exact = x.sum(1, np.float64)
    assert np.std(mxdnn.sum(x, 1).to_numpy() - exact) < 1.5 * np.std(x.sum(1) - exact)


@pytest.mark.parametrize(("size", "target"), [(5, 7), (7, 5), (6, 4), (2, 41), (10, 1), (1, 3)])
def test_resize_at_any_ratio(size, target, normal):
    x = normal(1, 1, size)
    centres = [Fraction(2 * n + 1, 2) * size / target for n in range(target)]
    assert_array_equal(mxdnn.resize(x, size=target), x[..., [math.floor(c) for c in centres]])
    expected = np.interp(np.array(centres, float), np.arange(size) + 0.5, x[0, 0])
    corpus.assert_close(mxdnn.resize(x, size=target, mode="linear")[0, 0], expected)


def test_resize_rounds_a_scaled_size_down(normal):
    assert mxdnn.resize(normal(1, 1, 5, 5), scale=(1.5, 0.7)).shape == (1, 1, 7, 3)

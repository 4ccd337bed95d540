"""Sizes past 32 bits. The calls on real data need 10 GB, and run only if MXDNN_LARGE is set."""

import math
import os

import numpy as np
import pytest

import mxdnn

VOLUME = 1, 28, 514, 514, 256
LONG = (2**31 + 1,)
BATCH = 33, 16, 2048, 2048
IMAGE = 1, 16, 11600, 11600

large = pytest.mark.skipif(not os.environ.get("MXDNN_LARGE"), reason="set MXDNN_LARGE=1 to run")


@pytest.mark.parametrize(("shape", "layout"), [(VOLUME, "nCdhw4c"), (VOLUME, None), (LONG, None)])
def test_offsets_are_64_bits_wide(shape, layout):
    """Pages that are never touched take no memory."""
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 9 << 30:
        pytest.skip("Linux does not reserve more memory than the machine has")
    x = mxdnn.empty(shape, "float32" if layout else "uint8", layout)
    assert (x.size, x.nbytes) == (math.prod(shape), math.prod(shape) * x.dtype.itemsize)
    cells = [tuple(size * third // 3 - (third == 3) for size in shape) for third in range(4)]
    for number, cell in enumerate(cells, 1):
        x[cell] = number
    assert [float(x[cell]) for cell in cells] == [1, 2, 3, 4]
    assert np.asarray(x.reshape(-1)[-1:]).tolist() == [4]


@pytest.mark.parametrize(
    "shape", [(2**63,), (2**32, 2**32), (2**31, 2**31), (2**21,) * 3, (2**70,)]
)
def test_sizes_that_overflow_are_refused(shape):
    with pytest.raises(mxdnn.ShapeError, match="too large"):
        mxdnn.empty(shape)


def test_a_result_that_overflows_is_refused():
    column, row = (np.broadcast_to(np.float32(1), shape) for shape in [(2**32, 1), (1, 2**32)])
    with pytest.raises(mxdnn.ShapeError, match="too large"):
        mxdnn.add(column, row)


def sparse(shape):
    """Zeros, which take no memory, with marks at random and where 32 bits run out."""
    x, size = np.zeros(shape, np.float32), math.prod(shape)
    edges = [2**bits + step for bits in (29, 30, 31) for step in (-1, 0)]
    places = np.unique([0, *edges, size - 1, *np.random.default_rng(0).integers(size, size=100)])
    places = places[places < size]
    marks = (np.arange(len(places), dtype=np.float32) + 1) * (-1) ** np.arange(len(places))
    x.reshape(-1)[places] = marks
    return x, np.unravel_index(places, shape), marks


def assert_marked(y, cells, marks, background=0, tolerance=0):
    y = np.asarray(y, copy=False)
    np.testing.assert_allclose(y[cells], marks, rtol=0, atol=tolerance)
    y[cells] = background
    np.testing.assert_allclose([y.min(), y.max()], background, rtol=0, atol=tolerance)


@large
@pytest.mark.parametrize("shape", [LONG, BATCH, VOLUME], ids=str)
def test_relu(shape):
    x, cells, marks = sparse(shape)
    assert_marked(mxdnn.relu(x), cells, np.maximum(marks, 0))


@large
@pytest.mark.parametrize("shape", [LONG, BATCH], ids=str)
def test_sum_of_arrays(shape):
    x, cells, marks = sparse(shape)
    assert_marked(mxdnn.add_n(x, x, x), cells, 3 * marks)


@large
@pytest.mark.parametrize(("shape", "axis"), [(LONG, None), (BATCH, 0), (IMAGE, 1)], ids=str)
def test_sum_along_an_axis(shape, axis):
    x, cells, marks = sparse(shape)
    y = mxdnn.sum(x, axis, keepdims=True)
    expected = np.zeros(y.shape, np.float32)
    np.add.at(expected, tuple(index % size for index, size in zip(cells, y.shape)), marks)
    assert np.array_equal(y, expected)


@large
@pytest.mark.parametrize("shape", [BATCH, IMAGE], ids=str)
def test_reorder(shape):
    x, cells, marks = sparse(shape)
    assert_marked(mxdnn.asarray(x).to_layout("nhwc"), cells, marks)


@large
@pytest.mark.parametrize("kernel", [(1, 1), (3, 1), (3, 3)], ids=str)
@pytest.mark.parametrize("shape", [BATCH, IMAGE], ids=str)
def test_convolution(shape, kernel):
    """Channel c of the result is one more than twice channel -c of the input."""
    x, (n, h, w, c), marks = sparse((shape[0], *shape[2:], shape[1]))
    weight = np.zeros((16, 16, *kernel), np.float32)
    weight[:, ::-1, kernel[0] // 2, kernel[1] // 2] = 2 * np.eye(16)
    y = mxdnn.convolution(x.transpose(0, 3, 1, 2), weight, np.ones(16, np.float32), pad="same")
    assert_marked(
        y, (n, 15 - c, h, w), 2 * marks + 1, background=1, tolerance=2e-5 * abs(2 * marks).max()
    )

"""Sizes past 32 bits. The calls on real data need 10 GB, and run only if MXDNN_LARGE is set."""

import math
import os

import numpy as np
import pytest

import mxdnn
from mxdnn._kernels.onednn import softmax
from mxdnn._kernels.registry import select
from mxdnn._native import kernel, primitives
from mxdnn._native.errors import Declined
from mxdnn._native.layout import packed
from mxdnn._plan.builder import Builder

VOLUME = 1, 28, 514, 514, 256
LONG = (2**31 + 1,)
BATCH = 33, 16, 2048, 2048
IMAGE = 1, 16, 11600, 11600
FRAME = 1, 80, 2160, 3840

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
@pytest.mark.parametrize("shape", [FRAME, (1, 2**29 + 3)], ids=str)
def test_softmax(shape):
    x = np.zeros(shape, np.float32)
    x.flat[-1] = math.log(shape[1] - 1)  # which gives it half of the total
    y = mxdnn.softmax(x, 1)
    assert float(y[(-1,) * x.ndim]) == pytest.approx(0.5, rel=1e-3)
    first = 1 / shape[1] if x.ndim > 2 else 0.5 / (shape[1] - 1)
    assert float(y[(0,) * x.ndim]) == pytest.approx(first, rel=1e-3)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize("axis", [0, 1, -2])
@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
def test_softmax_in_slices(layout, axis, monkeypatch):
    monkeypatch.setattr(softmax, "OFFSET_LIMIT", 4096)
    mxdnn.clear_caches()
    x = np.random.default_rng(0).standard_normal((3, 11, 13, 17), np.float32)
    given, weights = mxdnn.array(x).to_layout(layout), np.exp(x / 2)
    expected = weights / weights.sum(axis, keepdims=True)
    y, backward = mxdnn.vjp(lambda x: mxdnn.softmax(x, axis, temperature=2), given)
    np.testing.assert_allclose(y, expected, atol=1e-6)
    dx = expected * (x - (x * expected).sum(axis, keepdims=True)) / 2
    np.testing.assert_allclose(backward(x)[0], dx, atol=1e-5)
    mxdnn.clear_caches()


def test_a_kernel_that_cannot_be_generated_harms_no_other():
    """oneDNN accepts this softmax, and then cannot encode its offsets. No memory is needed."""
    data = packed(FRAME, np.dtype(np.float32))
    with pytest.raises(Declined):
        kernel.create(1, primitives.softmax, "softmax", data, 1)
    convolve_afresh()


def fail_on_the_callers_thread():
    kernel.OFFSET_LIMIT = softmax.OFFSET_LIMIT = math.inf  # so that nothing foresees the failure
    plan = Builder(select)
    y = plan.apply(softmax.Softmax(axis=1), plan.input(packed(FRAME, np.dtype(np.float32))))
    with pytest.raises(mxdnn.Error, match="oneDNN failed"):
        plan.finish([y])
    convolve_afresh()


def test_an_unforeseen_failure_harms_no_other_kernel(alone):
    alone(fail_on_the_callers_thread)


def convolve_afresh():
    mxdnn.clear_caches()
    y = mxdnn.convolution(np.ones((1, 5, 9, 9), np.float32), np.ones((4, 5, 3, 3), np.float32))
    assert (np.asarray(y) == 45).all()
    y = mxdnn.convolution(np.ones((1, 8, 99), np.float32), np.ones((8, 1, 7), np.float32), groups=8)
    assert (np.asarray(y) == 7).all()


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

"""What oneDNN has fast kernels for only on some CPUs runs natively on all."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn


def lrn(x, size, beta):
    squares = np.pad(x * x, [(0, 0), (size // 2,) * 2, *[(0, 0)] * (x.ndim - 2)])
    sums = sum(squares[:, shift : shift + x.shape[1]] for shift in range(size))
    return x / (2 + 0.5 / size * sums) ** beta


def log_softmax(x, axis):
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def assert_native_and_right(function, definition, x, layout, normal):
    """A complex step gives the exact derivative along a direction."""
    dy, direction = normal(2, *x.shape)
    with mxdnn.profile() as ran:
        y, pullback = mxdnn.vjp(function, mxdnn.array(x, layout=layout))
        (dx,) = pullback(dy)
    assert [step.reason for step in ran.steps if step.reason] == []
    stepped = definition(x.astype(np.float64) + 1e-20j * direction.astype(np.float64))
    assert_close(y, stepped.real)
    terms = np.asarray(dx, np.float64) * direction
    expected = (stepped.imag * 1e20 * dy).sum()
    assert terms.sum() == pytest.approx(expected, abs=1e-5 * np.linalg.norm(terms))


@pytest.mark.parametrize(("size", "beta"), [(5, 0.75), (3, 1), (1, 0.5), (7, -0.3), (63, 0.75)])
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((1, 96, 55, 55), "nchw"),
        ((2, 20, 13, 7), "nhwc"),
        ((2, 19, 5, 3), "nChw8c"),
        ((3, 1, 9), None),
        ((5, 2), None),
    ],
)
def test_lrn(shape, layout, size, beta, normal):
    assert_native_and_right(
        lambda x: mxdnn.lrn(x, size=size, alpha=0.5, beta=beta),
        lambda x: lrn(x, size, beta),
        *(normal(*shape), layout, normal),
    )


@pytest.mark.parametrize("logarithmic", [False, True])
@pytest.mark.parametrize(
    ("shape", "layout", "axis", "temperature"),
    [
        ((64, 1000), None, -1, 1),
        ((2, 30_522), None, 1, 0.7),
        ((1, 21, 65, 63), "nhwc", 1, 1),
        ((2, 19, 5, 3), "nChw16c", 1, 2),
        ((2, 19, 5, 3), "nChw8c", -2, 1),
    ],
)
def test_softmax(shape, layout, axis, temperature, logarithmic, normal):
    function = mxdnn.log_softmax if logarithmic else mxdnn.softmax
    assert_native_and_right(
        lambda x: function(x, axis, temperature=temperature),
        lambda x: (np.asarray if logarithmic else np.exp)(log_softmax(x / temperature, axis)),
        *(normal(*shape), layout, normal),
    )

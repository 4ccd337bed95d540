"""The log-softmax kernel, and the rules that find a softmax that is spelled out."""

import numpy as np
import pytest

import mxdnn


def definition(x, axis):
    x = x.astype(np.longdouble)
    return x - np.logaddexp.reduce(x, axis, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "axis", "layout"),
    [
        ((7, 50257), 1, None),
        ((1, 3_000_001), 1, None),
        ((2, 21, 65, 33), 1, None),
        ((2, 21, 65, 33), 1, "nhwc"),
        ((2, 21, 5, 3), 1, "nChw8c"),
        ((8732, 2), 1, None),
        ((3, 100, 3), 1, None),
        ((1, 1), 0, None),
    ],
)
def test_sizes_of_networks(shape, axis, layout, normal):
    values = 3 * normal(*shape)
    out = np.full(shape, np.nan, np.float32)
    with mxdnn.profile() as ran:
        mxdnn.log_softmax(mxdnn.array(values, layout=layout), axis, out=out)
    assert "mxdnn:log_softmax" in {step.impl for step in ran.steps}
    np.testing.assert_allclose(out, definition(values, axis), rtol=3e-6)


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_small_loss_has_its_digits(dtype):
    y = mxdnn.log_softmax(np.array([[0, -40, -41]], dtype))
    np.testing.assert_allclose(np.asarray(y)[0, 0], -np.exp(-40) - np.exp(-41), rtol=1e-6)


@pytest.mark.parametrize(("sum_axis", "is_found"), [(-2, True), (2, False)])
def test_spelled_out(sum_axis, is_found, normal, steps_of):
    def logarithm(x):
        shifted = x - x.max(1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(sum_axis, keepdims=True))

    def plain(x):
        weights = np.exp(x - x.max(1, keepdims=True))
        return weights / weights.sum(sum_axis, keepdims=True)

    x = normal(3, 40, 40)
    for name, function in {"log_softmax": logarithm, "softmax": plain}.items():
        model = mxdnn.compile(function)
        assert (name in {step.op for step in steps_of(model, x)}) == is_found
        np.testing.assert_allclose(model(x), function(x), rtol=1e-5, atol=1e-6)

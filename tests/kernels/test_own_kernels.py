"""Cases that oneDNN runs slowly or not at all, and that mxdnn's own kernels take instead."""

import numpy as np
import pytest

import mxdnn

rng = np.random.default_rng(0)
X = rng.standard_normal((2, 19, 9, 11), np.float32)
CHANNELS = rng.uniform(0.5, 2, 19).astype(np.float32)

CALLS = {
    "first operand broadcast": lambda x: mxdnn.subtract(CHANNELS[:, None, None], x),
    "both operands broadcast": lambda x: mxdnn.divide(x[:, :, :1, :1], x[:, :1]),
    "mask": lambda x: x * X[:, :1],
    "power": lambda x: mxdnn.power(abs(x), X),
    "power of negative bases": lambda x: mxdnn.power(x, 5),
    "shared slope": lambda x: mxdnn.prelu(x, CHANNELS[:1]),
    "slopes over six axes": lambda x: mxdnn.prelu(x.reshape(2, 19, 3, 3, 11, 1), CHANNELS),
    "dilated max": lambda x: mxdnn.pooling(x, "max", kernel=3, dilate=2, pad=(1, 2)),
    "dilated avg": lambda x: mxdnn.pooling(
        x, "avg", kernel=2, stride=3, dilate=10, pad=5, count_include_pad=False
    ),
    "few channels": lambda x: mxdnn.pooling(x[:, :3].copy(), "sum", kernel=2, convention="full"),
    "batch norm of the last axis": lambda x: mxdnn.batch_norm(x, *[CHANNELS[:11]] * 4, axis=-1),
}


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c"])
@pytest.mark.parametrize("name", CALLS)
def test_runs_natively_and_matches_the_definition(name, layout):
    with mxdnn.options(backend="numpy"):
        expected = CALLS[name](mxdnn.array(X))
    with mxdnn.profile() as profile:
        actual = CALLS[name](mxdnn.array(X, layout=layout))
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
    assert not [step for step in profile.steps if step.impl.startswith(("numpy", "ref"))]


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
def test_equal_python_numbers_stay_distinct():
    ones = np.ones(3, np.int32)
    for number in 0.0, -0.0, 0, False, 1, 1.0, True:
        actual, expected = np.asarray(mxdnn.multiply(ones, number)), ones * number
        assert (actual.dtype, actual.tobytes()) == (expected.dtype, expected.tobytes())

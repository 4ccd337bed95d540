"""RMS and group norms on oneDNN's primitives, against their definitions in float64."""

import numpy as np
import pytest

import mxdnn


def natively(function, x, *arguments, **keywords):
    out = np.full(x.shape, np.nan, np.float32)
    with mxdnn.options(own_kernels=False), mxdnn.profile() as ran:
        function(x, *arguments, out=out, **keywords)
    assert not [step for step in ran.steps if step.reason]
    return out


@pytest.mark.parametrize("shape", [(1, 68, 384), (3, 4097), (1031, 33), (5, 7), (2, 300_001)])
@pytest.mark.parametrize("count", [0, 1])
def test_rms_norm(shape, count, normal):
    x, gammas = normal(*shape) + 3, normal(count, shape[-1])
    y = natively(mxdnn.rms_norm, x, *gammas, eps=0.1)
    expected = x / np.sqrt(np.square(x, dtype=float).mean(-1, keepdims=True) + 0.1)
    np.testing.assert_allclose(y, expected * gammas.prod(0), 0, 1e-5)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw16c"])
@pytest.mark.parametrize("mean", [0, 100])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [((2, 320, 31, 33), 32), ((1, 512, 9, 7), 32), ((3, 34, 5, 1), 2), ((1, 64, 61, 67), 1)],
)
def test_group_norm(shape, groups, mean, layout, normal):
    x, (gamma, beta) = normal(*shape) + np.float32(mean), normal(2, shape[1])
    y = natively(mxdnn.group_norm, mxdnn.array(x, layout=layout), groups, gamma, beta)
    rows = x.reshape(shape[0], groups, -1).astype(float)
    rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    expected = rows.reshape(shape) * gamma[:, None, None] + beta[:, None, None]
    np.testing.assert_allclose(y, expected, 0, 1e-5 * (mean + 4))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_instance_norm_of_large_planes_keeps_its_digits(layout, normal):
    x, ones = normal(1, 32, 181, 181) + 2, np.ones(32, np.float32)
    y = natively(mxdnn.instance_norm, mxdnn.array(x, layout=layout), ones, 0 * ones)
    centred = x - x.mean((2, 3), float, keepdims=True)
    expected = centred / np.sqrt(centred.var((2, 3), keepdims=True) + 1e-5)
    np.testing.assert_allclose(y, expected, 0, 2e-6)

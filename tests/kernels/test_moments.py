"""Normalisations whose statistics are taken over more values than one float32 sum can hold."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

CASES = [
    ((1, 1, 2_000_003), "ncw"),
    ((2, 3, 601, 599), "nchw"),
    ((2, 3, 601, 599), "nhwc"),
    ((1, 9, 331, 337), "nChw8c"),
    ((1, 2, 1, 7, 211, 101), "abcdef"),
]


def normalized(x, axes, gamma, beta):
    x, channels = x.astype(np.float64), (-1, *[1] * (x.ndim - 2))
    unit = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)
    return unit * gamma.reshape(channels) + beta.reshape(channels)


@pytest.mark.parametrize(("shape", "layout"), CASES)
def test_instance_norm(shape, layout, normal):
    x, (gamma, beta) = normal(*shape) + 3, normal(2, shape[1])
    with mxdnn.options(backend="onednn"):
        y = mxdnn.instance_norm(mxdnn.array(x, layout=layout), gamma, beta)
    assert_close(y, normalized(x, tuple(range(2, x.ndim)), gamma, beta), 3e-6)


@pytest.mark.parametrize(("shape", "layout"), CASES)
def test_batch_norm_in_training(shape, layout, normal):
    x, (gamma, beta, mean, var) = normal(*shape) + 3, normal(4, shape[1])
    held, axes = mxdnn.array(x, layout=layout), (0, *range(2, x.ndim))
    with mxdnn.options(backend="onednn"):
        y = mxdnn.batch_norm(held, gamma, beta, mean, var, training=True, momentum=0)
    assert_close(y, normalized(x, axes, gamma, beta), 3e-6)
    assert_close(mean, x.mean(axes, np.float64), 3e-6)
    assert_close(var, x.var(axes, np.float64), 3e-6)

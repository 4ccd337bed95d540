"""A model's speed on denormals comes from reading them as zero, which shows in its results."""

import platform

import numpy as np
import pytest

import mxdnn

TINY = np.float32(1e-40)
IMAGES = np.full((2, 16, 64, 64), 1e10, np.float32)

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 is slow on denormals")


def filled(value, *shape):
    return mxdnn.array(np.full(shape, value, np.float32))


def tiny_weights(x):
    return mxdnn.convolution(x, filled(TINY, 16, 16, 1, 1))


def tiny_once_folded(x):
    y = mxdnn.convolution(x, filled(1e-20, 16, 16, 1, 1))
    return mxdnn.batch_norm(y, *(filled(value, 16) for value in (1e-20, 0, 0, 1)))


def tiny_results(x):
    return mxdnn.convolution(x * np.float32(1e-30), filled(1e-21, 16, 16, 1, 1))


@on_x86
@pytest.mark.parametrize("network", [tiny_weights, tiny_once_folded, tiny_results])
def test_a_model_takes_denormals_for_zero_on_every_thread(network):
    assert not np.asarray(mxdnn.compile(network)(IMAGES)).any()


def test_numpy_and_eager_calls_keep_denormals_afterwards():
    mxdnn.compile(tiny_weights)(IMAGES)
    assert (np.array([TINY]) * np.float32(2)).view(np.int32) == 2 * TINY.view(np.int32) > 0
    np.testing.assert_allclose(tiny_weights(IMAGES), 16e-30, rtol=1e-4)


def test_a_custom_operator_keeps_denormals_within_a_model():
    class Product(mxdnn.CustomOp):
        def forward(self, x):
            return x * TINY

    model = mxdnn.compile(lambda x: Product()(mxdnn.relu(x)))
    np.testing.assert_allclose(model(IMAGES), 1e-30, rtol=1e-4)

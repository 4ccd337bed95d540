from contextlib import suppress

import numpy as np
import pytest
import random_calls

import mxdnn
from mxdnn._ops.convolution import Convolution
from mxdnn._ops.elementwise import Elementwise
from mxdnn._ops.layer_norm import LayerNorm
from mxdnn._plan.builder import Builder


@pytest.fixture(autouse=True)
def _checking():
    mxdnn.clear_caches()
    with mxdnn.options(check=True):
        yield
    mxdnn.clear_caches()


def plant(monkeypatch, op_class, error):
    """Makes the native path add `error` to its result."""
    lower = Builder.lower

    def wrong(plan, op, *inputs, **options):
        y = lower(plan, op, *inputs, **options)
        if not isinstance(op, op_class):
            return y
        return lower(plan, Elementwise("add"), y, plan.literal(error))

    monkeypatch.setattr(Builder, "lower", wrong)


@pytest.mark.parametrize("size", [0.01, np.inf])
def test_a_wrong_result_is_named(size, monkeypatch, normal):
    error = np.zeros((1, 16, 3, 3))
    error[0, 5, 1, 2] = size
    x, weight = mxdnn.array(normal(1, 16, 7, 7), layout="nChw16c"), normal(16, 16, 3, 3)
    with mxdnn.profile() as ran:
        mxdnn.convolution(x, weight, stride=2)
    (kernel,) = (step.impl for step in ran.steps if step.op == "convolution")
    mxdnn.clear_caches()
    plant(monkeypatch, Convolution, error)
    with pytest.raises(mxdnn.CheckError, match=r"^convolution: ") as caught:
        mxdnn.convolution(x, weight, stride=2)
    for fact in ("stride=2", "nChw16c", kernel, "(0, 5, 1, 2)"):
        assert fact in str(caught.value)
    with mxdnn.options(check=False):
        assert mxdnn.convolution(x, weight, stride=2).shape == error.shape


def test_an_error_in_the_fifth_digit_is_caught(monkeypatch, normal):
    plant(monkeypatch, Elementwise, 1e-4)
    with pytest.raises(mxdnn.CheckError):
        mxdnn.tanh(normal(100))


def test_a_nan_is_named_before_onednn_drops_it(normal):
    x = normal(1, 2, 4, 4)
    x[0, 1, 2, 3] = np.nan
    with pytest.raises(mxdnn.CheckError, match=r"^relu: .*input 0 holds NaN.*\(0, 1, 2, 3\)"):
        mxdnn.relu(x)
    with pytest.raises(mxdnn.CheckError, match=r"^pooling: input 0 holds NaN"):
        mxdnn.pooling(x, kernel=2)


def test_the_step_that_makes_a_nan_is_named():
    x = np.float32([1, 0])
    with pytest.raises(mxdnn.CheckError, match=r"^divide: result 0 holds NaN, first at \(1,\)"):
        mxdnn.relu(mxdnn.divide(x, x))


def test_overflow_is_no_error():
    assert mxdnn.multiply(np.float32([3e38, -3e38]), 2).tolist() == [np.inf, -np.inf]


def test_in_place_calls_are_checked_against_their_old_input(normal):
    x = normal(4, 8)
    expected = np.tanh(x)
    np.testing.assert_allclose(mxdnn.tanh(x, out=x, req="inplace"), expected, atol=1e-6)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-30), (0, 1e4), (1e5, 1), (1e3, 30)])
def test_no_false_alarm_on_badly_scaled_data(offset, scale):
    with mxdnn.profile() as ran:
        for seed, family in enumerate(random_calls.FAMILIES * 4):
            call = getattr(random_calls.Draws(seed), family)()
            with suppress(mxdnn.ShapeError):
                call.run([np.float32((call.arrays[0] + offset) * scale), *call.arrays[1:]])
    assert sum(step.op == "check" for step in ran.steps) > 60


@pytest.mark.parametrize("activation", [None, "tanh"])
@pytest.mark.parametrize("offset", [0, 1000])
def test_no_false_alarm_on_long_sums(offset, activation, normal):
    x, weight = normal(32, 25088) + offset, normal(32, 25088)
    with mxdnn.profile() as ran:
        mxdnn.fully_connected(x, weight, activation=activation)
        mxdnn.sum(x)
        mxdnn.softmax(x)
    assert sum(step.op == "check" for step in ran.steps) == 3


def test_statistics_of_two_values_raise_only_true_alarms(monkeypatch, normal):
    x = normal(64, 1) * 100 + [-0.5, 0.5] * (1 + abs(normal(64, 2)))
    mxdnn.layer_norm(x.astype(np.float32))
    mxdnn.clear_caches()
    plant(monkeypatch, LayerNorm, 1e-2)
    with pytest.raises(mxdnn.CheckError):
        mxdnn.layer_norm(x.astype(np.float32))


@pytest.mark.parametrize("tag", ["nchw", "nhwc"])
@pytest.mark.parametrize("offset", [0, 1000])
def test_no_false_alarm_on_statistics_of_many_values(offset, tag, normal):
    x, vectors = mxdnn.array(normal(1, 16, 200, 200) + offset, layout=tag), normal(4, 16)
    with mxdnn.profile() as ran:
        mxdnn.batch_norm(x, *vectors, training=True)
        mxdnn.instance_norm(x, *vectors[:2])
    assert sum(step.op == "check" for step in ran.steps) >= 2

import gc
import tracemalloc
import weakref
from collections import namedtuple

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

Pair = namedtuple("Pair", "first second")


def squared_error(params, x, y, scale=1.0):
    return scale * mxdnn.sum((x @ params["w"] + params["b"] - y) ** 2)


def by_hand(params, x, y, scale=1.0):
    error = x @ np.asarray(params["w"]) + np.asarray(params["b"]) - y
    return scale * np.sum(error**2), {"w": 2 * scale * x.T @ error, "b": 2 * scale * error.sum(0)}


@pytest.fixture
def params(normal):
    return {"w": mxdnn.array(normal(4, 3)), "b": normal(3)}


def test_the_pullback_gives_one_gradient_for_each_argument(normal):
    a, b, unused, dy = normal(4, 3)
    y, pullback = mxdnn.vjp(lambda a, b, _: a * b, a, b, unused)
    assert_close(y, a * b)
    for scale in (1, 2):
        assert_close(pullback(scale * dy), [scale * dy * b, scale * dy * a, np.zeros(3)])


def test_one_array_given_twice_has_two_gradients(normal):
    a = normal(3)
    assert_close(mxdnn.vjp(lambda p, q: 2 * p + 3 * q + a, a, a)[1]([1, 1, 1]), [[2] * 3, [3] * 3])


def test_arguments_and_results_may_be_trees(normal):
    a, b, c = normal(3, 2)

    def function(tree):
        (first, second), last = tree["pair"], tree["list"][1]
        return [{"product": first * second, "same": last}, None]

    y, pullback = mxdnn.vjp(function, {"pair": Pair(a, b), "list": [None, c]})
    assert_close(y[0]["product"], a * b)
    (gradients,) = pullback([{"same": a, "product": [1, 2]}, None])
    assert_close(gradients["pair"].first, b * [1, 2])
    assert gradients["list"][0] is None
    assert_close(gradients["list"][1], a)
    with pytest.raises(mxdnn.ParameterError, match="dict of"):
        pullback([{"same": a}, None])


def test_writes_after_the_forward_pass_do_not_reach_the_pullback(normal):
    a, b = normal(3), mxdnn.array(normal(3))
    expected = np.float32(a * b > 0) * b.to_numpy()
    y, pullback = mxdnn.vjp(lambda a: mxdnn.relu(a * b), a)
    mxdnn.vjp(lambda a: mxdnn.relu(a * b), -a)
    a[...] = b[...] = y[...] = 9
    assert_close(pullback(np.ones(3))[0], expected)


@pytest.mark.parametrize(
    "pack", [lambda a: a, lambda a: [a], lambda a: (a,), lambda a: {0: a}], ids=lambda p: str(p(0))
)
def test_gradients_are_shaped_like_params(pack, normal):
    a, is_bare = normal(1, 3), pack(0) == 0
    loss, gradients = mxdnn.value_and_grad(lambda p: ((p if is_bare else p[0]) ** 2).sum())(pack(a))
    assert float(loss) == pytest.approx(np.sum(a**2))
    assert type(gradients) is (mxdnn.LayoutArray if is_bare else type(pack(0)))
    assert_close(gradients if is_bare else gradients[0], 2 * a)


def test_a_training_loop_plans_once(params, normal, programs):
    for step in range(6):
        batch = normal(5, 4), normal(5, 3)
        loss, gradients = mxdnn.value_and_grad(squared_error)(params, *batch, scale=1 / (1 + step))
        expected_loss, expected = by_hand(params, *batch, 1 / (1 + step))
        assert_close(loss, expected_loss)
        for name, gradient in gradients.items():
            assert_close(gradient, expected[name])
            params[name] -= 0.01 * gradient
    assert len(programs) == 1


def test_a_loop_over_vjp_plans_each_pass_once(normal, programs):
    for scale in range(5):
        _, pullback = mxdnn.vjp(lambda a, scale=scale: a * scale, normal(3))
        assert_close(pullback(np.ones(3))[0], [scale] * 3)
    assert len(programs) == 2


def test_a_function_that_changes_is_planned_again(normal):
    a = normal(4)
    differentiated = mxdnn.value_and_grad(lambda a, index: a[index].sum())
    for index in (0, 1, slice(2), [3], [2]):
        assert_close(differentiated(a, index)[1], np.eye(4)[index].reshape(-1, 4).sum(0))


def test_statistics_are_updated_once_for_each_call(normal):
    x, gamma, mean, var = normal(8, 3), normal(3), np.zeros(3, np.float32), mxdnn.zeros(3)

    def loss(gamma):
        return mxdnn.batch_norm(x, gamma, gamma, mean, var, momentum=0.5, training=True).sum()

    mxdnn.value_and_grad(loss)(gamma)
    _, pullback = mxdnn.vjp(loss, gamma)
    pullback(1)
    assert_close([mean, var], [0.75 * x.mean(0), 0.75 * x.var(0)])


def test_a_whole_training_step_can_be_compiled(params, normal):
    params["b"] = mxdnn.array(params["b"])

    @mxdnn.compile
    def step(x, y):
        loss, gradients = mxdnn.value_and_grad(squared_error)(params, x, y)
        return loss, gradients["w"], gradients["b"]

    for _ in range(3):
        batch = normal(5, 4), normal(5, 3)
        loss, expected = by_hand(params, *batch)
        for got, wanted in zip(step(*batch), (loss, *expected.values()), strict=True):
            assert_close(got, wanted)
        params["w"] *= 0.5


def test_a_nested_vjp_repeats_nothing(normal):
    x, ones, mean, var = normal(8, 3), np.ones(3, np.float32), mxdnn.zeros(3), mxdnn.zeros(3)

    @mxdnn.compile
    def function(x):
        x = mxdnn.batch_norm(x, ones, ones, mean, var, momentum=0.5, training=True)
        y, pullback = mxdnn.vjp(lambda a: a * a + x, x)
        return x, y, *pullback(np.ones(x.shape))

    normalised, y, gradient = function(x)
    assert_close(y, normalised * normalised + normalised)
    assert_close(gradient, 2 * normalised)
    assert_close(mean, 0.5 * x.mean(0))


def test_a_gradient_of_a_gradient_is_right_or_refused(normal):
    def slope(function):
        return lambda a: mxdnn.value_and_grad(lambda b: function(b).sum())(a)[1]

    a = normal(3)
    assert_close(slope(slope(lambda b: b * b * b))(a), 6 * a)
    with pytest.raises(mxdnn.UnsupportedError, match="has no gradient"):
        slope(slope(mxdnn.tanh))(a)


def test_gradients_pass_through_a_model(normal):
    weight, x = normal(2, 3), normal(4, 3)
    model = mxdnn.compile(lambda x: mxdnn.fully_connected(x, weight))
    for _ in range(2):
        assert_close(mxdnn.value_and_grad(lambda x: model(x).sum())(x)[1], [weight.sum(0)] * 4)
        model(x)


def test_steps_leave_nothing_behind(params, normal):
    def step():
        x, y = normal(5, 4), normal(5, 3)
        _, gradients = mxdnn.value_and_grad(squared_error)(params, x, y)
        _, pullback = mxdnn.vjp(lambda params: squared_error(params, x, y), params)
        return [weakref.ref(array) for array in (x, gradients["w"], pullback(1)[0]["w"])]

    gc.disable()  # arrays are large, so they must not wait for the collector
    tracemalloc.start()
    try:
        assert [reference() for reference in step()] == [None] * 3
        held = []
        for _ in range(2):
            for _ in range(50):
                step()
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held[1] - held[0] < 5000


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda a: mxdnn.vjp(a, a), "expected a function"),
        (lambda a: mxdnn.value_and_grad(a), "expected a function"),
        (lambda a: mxdnn.vjp(lambda a: None, a), "returned None"),
        (lambda a: mxdnn.vjp(mxdnn.relu, a.astype(int)), "int64, which has no gradient"),
        (lambda a: mxdnn.vjp(mxdnn.relu, a)[1](a[1:]), r"dy has shape \(2,\)"),
        (lambda a: mxdnn.vjp(lambda a: (a, a), a)[1]([a]), "list of 2"),
        (lambda a: mxdnn.value_and_grad(mxdnn.relu)(a), r"shape \(3,\), expected one scalar"),
    ],
)
def test_bad_arguments_are_refused(attempt, message, normal):
    with pytest.raises(mxdnn.Error, match=message):
        attempt(normal(3))

"""Equal layers are lowered once, and nothing tells them from layers that were lowered in turn."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn
from mxdnn._plan.builder import Builder


@pytest.fixture
def lowered(monkeypatch):
    """The names of the operators that are lowered."""
    names, apply = [], Builder._apply

    def counted(plan, op, *arguments):
        names.append(op.name)
        return apply(plan, op, *arguments)

    monkeypatch.setattr(Builder, "_apply", counted)
    return names


def profiled(model, *inputs):
    model(*inputs)
    with mxdnn.profile() as ran:
        model(*inputs)
    return ran.steps


def test_equal_layers_keep_their_own_weights_and_names(normal, lowered):
    weights, x = normal(6, 80, 80) / 9, normal(7, 80)

    def network(x):
        for weight in weights:
            x = mxdnn.fully_connected(x, weight, activation="tanh")
        return x

    model, expected = mxdnn.compile(network), x
    for weight in weights:
        expected = np.tanh(expected @ weight.T)
    assert_close(model(x), expected)
    assert lowered.count("fully_connected") <= 2  # the first reads the caller's memory
    assert len({step.node for step in profiled(model, x) if step.op == "fully_connected"}) == 6


def test_operands_that_coincide_are_told_from_those_that_differ(normal):
    a, b = normal(2, 5, 5)
    model = mxdnn.compile(lambda a, b: (a @ a, a @ b, b @ a, a[:2] - a[1:3], a[2:4] - a[:2]))
    for got, want in zip(model(a, b), (a @ a, a @ b, b @ a, a[:2] - a[1:3], a[2:4] - a[:2])):
        assert_close(got, want)


def test_parameters_that_python_calls_equal_are_told_apart():
    def padded(x):
        return [mxdnn.pad(x, ((1, 0),), value=zero) for zero in (0.0, -0.0)]

    plus, minus = map(np.asarray, mxdnn.compile(padded)(np.ones(3, np.float32)))
    assert (np.signbit(plus[0]), np.signbit(minus[0])) == (False, True)


def test_layers_that_read_one_value_share_its_conversion(normal):
    weights, x = normal(3, 16, 16, 1, 1), normal(1, 16, 9, 9)

    def reorders(count):
        model = mxdnn.compile(lambda x: [mxdnn.convolution(x, w) for w in weights[:count]])
        for y, weight in zip(model(x), weights):
            assert_close(y, np.einsum("oi,nihw->nohw", weight[..., 0, 0], x))
        return sum(step.op == "reorder" for step in profiled(model, x))

    assert reorders(3) == reorders(1)


def test_an_error_names_the_one_of_two_equal_nodes_that_failed(normal):
    model = mxdnn.compile(lambda x, first, second: x[first] + x[second])
    with pytest.raises(IndexError, match=r"'[a-z]+1': index 5"):
        model(normal(3, 2), np.array([0]), np.array([5]))


def test_copies_of_a_layer_read_their_own_quantised_inputs(normal):
    weights, x = normal(4, 32, 32, 3, 3) / 17, normal(2, 32, 12, 12)

    def network(x):
        for weight in weights:
            x = mxdnn.convolution(x, weight, pad=1, activation="relu")
        return x

    model = mxdnn.compile(network)
    expected = np.asarray(model(x))
    got = np.asarray(mxdnn.quantize(model, [x])(x))
    assert np.linalg.norm(got - expected) < 0.05 * np.linalg.norm(expected)

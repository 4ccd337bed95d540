"""Element-wise operators that feed each other run as one step, with the same results."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn


def steps_of(function, *inputs):
    """It also compares the results with NumPy's."""
    compiled = mxdnn.compile(function)
    compiled(*inputs)
    with mxdnn.profile() as ran:
        got = compiled(*inputs)
    expected = function(*map(np.asarray, inputs))
    for y, want in zip(*((v if isinstance(v, tuple) else (v,)) for v in (got, expected))):
        assert_allclose(np.asarray(y), want, 1e-5, 1e-6, strict=True)
    return [step.op for step in ran.steps if step.op != "reorder"]


@pytest.mark.parametrize("layout", ["ncw", "nwc", "nCw16c"])
def test_a_snake_activation(layout, normal):
    x, alpha = mxdnn.array(normal(2, 37, 1001), layout=layout), abs(normal(37, 1)) + 1
    assert steps_of(lambda x: x + np.sin(alpha * x) ** 2 / alpha, x) == ["elementwise"]


def test_types_change_along_a_chain(normal):
    def masked(x, ids):
        keeps = ((ids % 3 != 0) & ~(ids > 90)) | (x > 1)
        return np.where(keeps, x * ids.astype("f"), -5).astype("int32") + 1

    x = np.round(normal(5, 203) * 4)
    assert steps_of(masked, x, np.arange(5 * 203).reshape(5, -1) % 101) == ["elementwise"]


def test_what_others_read_ends_a_chain(normal):
    def two(x):
        shared = np.tanh(x * 2)
        return np.exp(shared + 1), abs(shared) - 2

    assert steps_of(two, normal(50)) == ["elementwise"] * 3
    assert steps_of(lambda x: (y := x * 2, y + 1), normal(50)) == ["multiply", "add"]


def test_what_is_broadcast_is_computed_once(normal):
    steps = steps_of(lambda x, gate: x * np.tanh(gate), normal(40, 30), normal(40, 1))
    assert steps == ["activation", "multiply"]


def test_an_operator_with_no_kernel_ends_a_chain(normal):
    steps = steps_of(lambda x: np.arcsinh(x * 2 + 1) * 3 - x, normal(50))
    assert steps == ["elementwise", "arcsinh", "elementwise"]


def test_an_epilogue_keeps_what_it_can_take(normal):
    weight = normal(8, 8)
    compiled = mxdnn.compile(lambda x: np.sin(mxdnn.relu(x @ weight)) * 2)
    compiled(x := normal(4, 8))
    with mxdnn.profile() as ran:
        compiled(x)
    assert [step.op for step in ran.steps][-1:] == ["elementwise"]
    assert ran.steps[-1].node == "sin0+multiply0"


def test_long_chains_are_cut(normal):
    factors = list(normal(60))
    steps = steps_of(lambda x: functools.reduce(lambda y, c: np.sin(y + c), factors, x), normal(70))
    assert 1 < len(steps) <= 8


@pytest.mark.parametrize("seed", range(25))
def test_random_chains_give_the_bits_of_their_links(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 3, 16, 49, 130], 3)
    inputs = [rng.standard_normal(np.where(rng.random(3) < 0.7, shape, 1), "f") for _ in range(3)]
    functions = [
        *(mxdnn.add, mxdnn.multiply, mxdnn.subtract, mxdnn.maximum),
        lambda a, b: mxdnn.where(mxdnn.relu(a), b, -0.5),
        lambda a, b: mxdnn.tanh(a),
        lambda a, b: mxdnn.clip(a, b, 2).astype("int16").astype("float32"),
    ]
    choices = rng.integers(0, [len(functions), 3, 9], (24, 3))

    def network(*values):
        for function, near, far in choices:
            values += (functions[function](values[-1 - near], values[-1 - far % len(values)]),)
        return values[-1]

    expected = network(*map(mxdnn.asarray, inputs))
    assert_array_equal(mxdnn.compile(network)(*inputs).to_numpy(), expected.to_numpy())

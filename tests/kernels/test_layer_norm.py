"""Layer norm, in oneDNN's kernel and from its parts, against its definition in float64."""

import numpy as np
import pytest
from onnx_graphs import write

import mxdnn
from mxdnn._ir.dispatch import apply
from mxdnn._ops.layer_norm import LayerNorm

EPSILON = np.finfo(np.float32).eps


def defined(x, gamma=1, beta=0, axis=-1, eps=1e-5):
    x, axes = np.asarray(x, np.float64), tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt(x.var(axes, keepdims=True) + eps) * gamma + beta


def run(op, *inputs):
    """The result, in a poisoned buffer, and whether one kernel made it."""
    out = np.full(inputs[0].shape, np.nan, np.float32)
    with mxdnn.profile() as ran:
        apply(op, *inputs, out=out)
    assert not [step for step in ran.steps if step.reason]
    return out, [step.op for step in ran.steps if step.op != "reorder"] == ["layer_norm"]


@pytest.mark.parametrize("mean", [0, 100, -1e4])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1, 68, 384), -1),
        ((2, 197, 768), 2),
        ((1, 56, 56, 96), -1),
        ((3, 4097), 1),
        ((2, 99_999), -1),
        ((5, 7), -1),
        ((1031, 33), -1),
        ((2, 5, 3, 7), 1),
        ((3, 5, 9), 0),
    ],
)
def test_one_kernel_is_as_accurate_as_the_input(shape, axis, mean, normal):
    x, (gamma, beta) = normal(*shape) + np.float32(mean), normal(2, *shape[axis:])
    y, is_one_kernel = run(LayerNorm(axis), x, gamma, beta)
    assert is_one_kernel
    # The mean of the squares less the square of the mean would be off by mean² * EPSILON.
    error = 4 * EPSILON * (abs(mean) + 4) * abs(gamma).max()
    np.testing.assert_allclose(y, defined(x, gamma, beta, axis), 0, error)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c", "nChw16c"])
@pytest.mark.parametrize("axis", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_any_layout_with_or_without_gamma_and_beta(layout, axis, count, normal):
    x = normal(2, 19, 5, 11)
    vectors = normal(count, *x.shape[axis:])
    y, is_one_kernel = run(LayerNorm(axis, 0.1), mxdnn.array(x, layout=layout), *vectors)
    assert is_one_kernel
    np.testing.assert_allclose(y, defined(x, *vectors, axis=axis, eps=0.1), 0, 1e-5)


@pytest.mark.parametrize(
    ("shape", "of_gamma"),
    [((6, 6), (6, 1)), ((4, 6), (4, 6)), ((4, 6), ()), ((9, 1), (1,)), ((2, 300_001), (300_001,))],
)
def test_other_cases_run_as_parts(shape, of_gamma, normal):
    x, gamma = normal(*shape) + 3, np.asarray(normal(*of_gamma))
    with mxdnn.options(own_kernels=False):
        y, is_one_kernel = run(LayerNorm(), x, gamma)
    assert not is_one_kernel
    np.testing.assert_allclose(y, defined(x, gamma), 0, 1e-5)
    np.testing.assert_allclose(run(LayerNorm(), x, gamma)[0], defined(x, gamma), 0, 1e-5)


def test_a_row_that_is_not_finite_spoils_no_other(normal):
    x = normal(4, 37)
    x[1, 36], x[2, 0] = np.nan, np.inf
    y, _ = run(LayerNorm(), x)
    assert np.isnan(y[1:3]).all()
    np.testing.assert_allclose(y[::3], defined(x[::3]), 0, 1e-5)


def test_a_model_keeps_an_input_that_it_needs_again(tmp_path, normal):
    gamma, beta = normal(2, 384)
    graph = """(float[1, n, 384] x) => (float[1, n, 384] y) {
        a = Neg(x) b = LayerNormalization(a, gamma, beta) y = Add(a, b) }"""
    model = mxdnn.load(write(tmp_path, graph, gamma=gamma, beta=beta))
    for length in 1, 13, 68:
        x = normal(1, length, 384)
        with mxdnn.options(check=True):
            model(x)
        with mxdnn.profile() as ran:
            y = model(x)
        assert [step.op for step in ran.steps].count("layer_norm") == 1
        np.testing.assert_allclose(y, defined(-x, gamma, beta) - x, 0, 1e-5)

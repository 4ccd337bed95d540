"""Random calls against the fallback, and the cases that longer runs have turned up."""

import corpus
import numpy as np
import pytest
import random_calls

import mxdnn

SLIDING = ("convolution", "deconvolution", "pooling")
OWN_KERNELS = {
    "convolution": ["gemm", "depthwise"],
    "deconvolution": ["gemm"],
    "fully_connected": ["gemm"],
    "attention": ["attention"],
    "row_norm": ["row_norm"],
}


@pytest.mark.parametrize("own_kernels", [True, False])
@pytest.mark.parametrize("family", random_calls.FAMILIES)
def test_random_calls(family, own_kernels):
    with mxdnn.options(own_kernels=own_kernels), mxdnn.profile() as ran:
        for seed in range(100 if family in SLIDING else 30):
            random_calls.compare_paths(family, seed)
    for kernel in OWN_KERNELS.get(family, ()):
        assert any(step.impl.startswith(f"mxdnn:{kernel}") for step in ran.steps) == own_kernels


ONEDNN_REFUSES = {
    "adj_beyond_the_stride": ("deconvolution", [(1, 4, 16), (4, 24, 3)], {"dilate": 4, "adj": 2}),
    "adj_after_a_short_kernel": (
        "deconvolution",
        [(1, 3, 4), (3, 24, 3)],
        {"stride": 5, "pad": "same", "adj": 4},
    ),
    "prelu_of_six_axes": ("prelu", [(1, 3, 1, 8, 3, 1), (3,)], {}),
    "dilation_beyond_the_input": (
        "pooling",
        [(3, 7, 1)],
        {"pool_type": "avg", "kernel": 3, "dilate": 2, "pad": "same", "count_include_pad": False},
    ),
}


@pytest.mark.parametrize(
    ("name", "shapes", "keywords"), ONEDNN_REFUSES.values(), ids=ONEDNN_REFUSES
)
def test_calls_that_onednn_holds_to_be_invalid(name, shapes, keywords, normal):
    arrays, function = [normal(*shape) for shape in shapes], getattr(mxdnn, name)
    with mxdnn.options(backend="numpy"):
        expected = function(*arrays, **keywords)
    corpus.assert_close(function(*arrays, **keywords), expected)


@pytest.mark.parametrize("act_type", [*random_calls.ACTIVATIONS, "exp", "log", "sqrt"])
def test_activations_of_extreme_values(act_type):
    magnitudes = [0, 1e-30, 1e-5, 1, 20, 88, 100, 1e10, 1e30, np.inf]
    x = np.array([*magnitudes, *np.negative(magnitudes)], np.float32)
    if act_type == "gelu":  # oneDNN's kernel gives NaN for infinity
        x = x[x < np.inf]
    with mxdnn.options(backend="numpy"):
        expected = mxdnn.activation(x, act_type)
    np.testing.assert_allclose(mxdnn.activation(x, act_type), expected, 1e-5, 3e-6)


def test_linear_resize_of_one_cell(normal):
    """Every layout fits this shape, and oneDNN's kernel takes it for a blocked one."""
    x = normal(2, 48, 1, 1)
    np.testing.assert_array_equal(mxdnn.resize(x, size=1, mode="linear"), x)

import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

_rng = np.random.default_rng(0)
W = _rng.standard_normal((16, 16, 3, 3), np.float32) / 12
MATRIX = _rng.standard_normal((16, 16 * 36), np.float32) / 24
VECTORS = _rng.uniform(0.5, 1.5, (4, 16)).astype(np.float32)
COLUMN = VECTORS[0, :, None, None]
IMAGE = (2, 16, 6, 6)
SPATIAL = ((0, 0), (0, 0), (1, 1), (0, 1))


def conv(x):
    return mxdnn.convolution(x, W, pad=1)


def norm(x):
    return mxdnn.batch_norm(x, *VECTORS)


def dense(x):
    return mxdnn.fully_connected(x, MATRIX, VECTORS[1])


FUSED = {
    "batch norm": (lambda x: norm(conv(x)), "convolution"),
    "scale and shift": (lambda x: (COLUMN * conv(x) + 1 - COLUMN) / 3, "convolution"),
    "activation": (lambda x: mxdnn.activation(norm(conv(x)), "gelu"), "convolution"),
    "residual sum": (lambda x: mxdnn.relu(norm(conv(x)) + x), "convolution"),
    "sum after relu": (lambda x: mxdnn.add_n(x, mxdnn.relu(conv(x))), "convolution"),
    "two branches": (lambda x: mxdnn.relu(conv(x) + conv(x)), "convolution convolution"),
    "swish": (lambda x: (y := conv(x)) * mxdnn.sigmoid(y), "convolution"),
    "padding": (lambda x: conv(mxdnn.pad(x, SPATIAL)), "convolution"),
    "deconvolution": (lambda x: mxdnn.relu(2 * norm(mxdnn.deconvolution(x, W))), "deconvolution"),
    "grouped": (lambda x: norm(mxdnn.deconvolution(x, W[:, :8], groups=2)), "deconvolution"),
    "fully connected": (lambda x: mxdnn.tanh(norm(dense(x)) * VECTORS[2] + 1), "fully_connected"),
    "matmul": (lambda x: mxdnn.relu(x.reshape(2, -1) @ MATRIX.T + VECTORS[0]), "fully_connected"),
    "batch norm alone": (lambda x: mxdnn.relu(norm(x)), "batch_norm"),
}
KEPT_APART = {
    "shared result": (lambda x: norm(y := conv(x)) * y, "convolution batch_norm multiply"),
    "scale after relu": (lambda x: mxdnn.relu(conv(x)) * -COLUMN, "convolution multiply"),
    "scale along a row": (lambda x: conv(x) * VECTORS[0, :6], "convolution multiply"),
    "constant divided": (lambda x: COLUMN / (conv(x) + 99), "convolution divide"),
    "padding by ones": (lambda x: conv(mxdnn.pad(x, SPATIAL, value=1)), "pad convolution"),
    "reflection": (lambda x: conv(mxdnn.pad(x, SPATIAL, "reflect")), "pad convolution"),
}


@pytest.mark.parametrize("name", FUSED | KEPT_APART)
def test_only_the_expected_steps_run(name, normal, steps_of):
    function, expected = (FUSED | KEPT_APART)[name]
    model, x = mxdnn.compile(function), normal(*IMAGE)
    steps = [step for step in steps_of(model, x) if step.op != "reorder"]
    assert [step.op for step in steps] == expected.split()
    assert "numpy" not in [step.impl for step in steps]
    with mxdnn.options(backend="numpy"):
        expected = function(x)
    assert_close(model(x), expected)


def test_an_executor_folds_its_bound_parameters(normal, steps_of):
    x, w, gamma, *rest = map(mxdnn.variable, "xwgbmv")
    y = mxdnn.relu(mxdnn.batch_norm(mxdnn.convolution(x, 2 * w, pad=1), gamma, *rest))
    data = normal(*IMAGE)
    executor = y.bind(dict(zip("xwgbmv", [data, W / 2, *VECTORS])))
    assert [s.op for s in steps_of(executor.forward) if s.op != "reorder"] == ["convolution"]
    assert_close(executor.forward()[0], mxdnn.relu(norm(conv(data))))


@pytest.mark.parametrize("layout", [None, "nhwc", "nChw8c", "nChw16c"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: [mxdnn.relu(conv(x) + x)],
        lambda x, p: [mxdnn.relu(conv(s := conv(x)) + s)],
        lambda x, p: [mxdnn.relu(conv(x) + p)],
        lambda x, p: [s := conv(x), mxdnn.relu(conv(x) + s)],
        lambda x, p: [(s := conv(x)) * mxdnn.relu(conv(x) + s)],
        lambda x, p: [(s := conv(x))[1] * mxdnn.relu(conv(x) + s)],
        lambda x, p: [mxdnn.relu(conv(x) + (s := conv(x))), mxdnn.relu(conv(2 * x) + s)],
    ],
    ids=["input", "own input", "parameter", "output", "used later", "viewed later", "two sums"],
)
def test_a_fused_sum_spares_an_addend_that_is_still_needed(function, layout, normal):
    values = normal(2, *IMAGE)
    x, parameter = (mxdnn.array(array, layout=layout) for array in values)
    model = mxdnn.compile(lambda x: function(x, parameter))
    for _ in range(2):
        assert_close(model(x), function(x, parameter))
    np.testing.assert_array_equal([x, parameter], values)


@pytest.mark.parametrize("folds_by_hand", [True, False])
def test_resnet_50_is_convolutions_in_a_small_arena(folds_by_hand, normal, programs, steps_of):
    resnet = runpy.run_path(Path(__file__).parents[2] / "docs/examples/resnet.py")
    weights, x = resnet["random_weights"](50), normal(1, 3, 224, 224)
    network = resnet["ResNet"](weights)
    expected = network(x)

    def unfolded(weights, conv, norm, stride=1):
        weight = weights[f"{conv}.weight"]
        names = "weight", "bias", "running_mean", "running_var"

        def layer(x, activation=None):
            x = mxdnn.convolution(x, weight, stride=stride, pad=weight.shape[-1] // 2)
            x = mxdnn.batch_norm(x, *(weights[f"{norm}.{name}"] for name in names))
            return mxdnn.activation(x, activation) if activation else x

        return layer

    if not folds_by_hand:
        resnet["ResNet"].__init__.__globals__["ConvNorm"] = unfolded
        network = resnet["ResNet"](weights)
    model = mxdnn.compile(network)
    counts = Counter(step.op for step in steps_of(model, x))
    assert counts.pop("reorder", 0) <= 2
    assert counts == {"convolution": 53, "pooling": 2, "fully_connected": 1}
    assert programs[0].plan.arena_bytes < 16e6
    assert_close(model(x), expected, 1e-4)

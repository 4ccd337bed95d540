"""The GEMM and the depthwise kernel against NumPy, in every form that reaches them."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

ACTIVATIONS = [None, "relu", "relu6", "leaky_relu", "gelu", "swish", "hard_swish", "tanh"]


def weights(rng, *shape):
    return mxdnn.array(
        rng.standard_normal(shape, np.float32) / np.prod(shape[1:]) ** 0.5, np.float32
    )


def check(layer, x, rng, kernel):
    """With a random epilogue, on fresh values, and alike to the bit on any number of threads."""
    first, last = ACTIVATIONS[rng.integers(8)], ACTIVATIONS[rng.integers(4)]
    adds, threads = rng.integers(2), mxdnn.get_num_threads()

    def network(x, addend):
        y = mxdnn.activation(layer(x), first) if first else layer(x)
        return (mxdnn.activation(y + addend, last) if last else y + addend) if adds else y

    with mxdnn.options(backend="numpy"):
        addend = rng.standard_normal(layer(x).shape, np.float32)
        expected = network(x, addend)
    model, results = mxdnn.compile(network), []
    try:
        for count in 1, 3:
            mxdnn.set_num_threads(count)
            with mxdnn.options(winograd=False), mxdnn.profile() as ran:
                model(x * np.nan, addend)  # poisons the buffers
                results.append(np.asarray(model(x, addend)))
    finally:
        mxdnn.set_num_threads(threads)
    assert_close(results[0], expected)
    if any(step.impl.startswith(f"mxdnn:{kernel}_") for step in ran.steps):
        np.testing.assert_array_equal(*results)
        return True
    return False


def image(rng, *shape):
    """Dense, or a window on a larger array."""
    whole = rng.standard_normal((shape[0], *(n + 2 for n in shape[2:]), shape[1] + 3), np.float32)
    inner = [slice(1, -1)] * (len(shape) - 2)
    x = np.moveaxis(whole[:, *inner, 3:], -1, 1)
    return x if rng.integers(2) else np.ascontiguousarray(x)


def window(rng, axes):
    return {
        "stride": rng.integers(1, 4, axes),
        "dilate": rng.choice([1, 1, 2], axes),
        "pad": rng.integers(0, 4, (axes, 2)),
    }


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 2048, 1000), (49, 512, 2049), (127, 3071, 385), (3137, 17, 97), (5, 1, 1), (2, 9001, 3)],
)
def test_products(rng, rows, depth, columns):
    weight, bias = weights(rng, columns, depth), rng.standard_normal(columns, np.float32)
    x = rng.standard_normal((rows, depth), np.float32)
    assert check(lambda x: mxdnn.fully_connected(x, weight, bias), x, rng, "gemm")
    assert check(lambda x: x @ weight.T, x, rng, "gemm")


@pytest.mark.parametrize("seed", range(30))
def test_convolutions(seed):
    rng = np.random.default_rng(seed)
    axes, groups = seed % 3 + 1, int(rng.choice([1, 1, 3]))
    channels, filters = rng.choice([1, 3, 16, 37, 130]), rng.choice([8, 19, 64, 81])
    weight = weights(rng, groups * filters, channels, *rng.integers(1, 5, axes))
    x = image(
        rng, rng.integers(1, 3), groups * channels, *rng.integers(7, [200, 30, 10][axes - 1], axes)
    )
    bias, sliding = rng.standard_normal(len(weight), np.float32), window(rng, axes)
    assert check(
        lambda x: mxdnn.convolution(x, weight, bias, groups=groups, **sliding), x, rng, "gemm"
    )


@pytest.mark.parametrize(
    ("channels", "filters", "size", "kernel", "stride"),
    [(3, 64, 225, 7, 2), (512, 130, 7, 3, 1), (128, 128, 57, 3, 2), (256, 515, 29, 1, 2)],
)
def test_layers_of_real_networks(rng, channels, filters, size, kernel, stride):
    weight, x = weights(rng, filters, channels, kernel, kernel), image(rng, 1, channels, size, size)
    assert check(lambda x: mxdnn.convolution(x, weight, stride=stride, pad="same"), x, rng, "gemm")


def test_deconvolutions(rng):
    taken = []
    for axes in [1, 2, 3] * 6:
        stride, taps = rng.integers(1, 4, axes), rng.integers(1, 3, axes)
        weight = weights(rng, 19, rng.choice([1, 5, 32]), *stride * taps)
        x, bias = image(rng, 2, 19, *rng.integers(3, 12, axes)), weights(rng, weight.shape[1])
        pad = rng.integers(0, 2, (axes, 2)) * rng.integers(2)

        def layer(x, weight=weight, bias=bias, stride=stride, pad=pad):
            return mxdnn.deconvolution(x, weight, bias, stride=stride, pad=pad)

        taken.append(check(layer, x, rng, "gemm"))
    assert sum(taken) >= 12


@pytest.mark.parametrize("seed", range(24))
def test_depthwise(seed):
    rng = np.random.default_rng(seed)
    axes, channels = 1 + (seed % 4 > 0), int(rng.choice([2, 16, 45, 144, 577]))
    weight = weights(rng, channels, 1, *rng.choice([2, 3, 3, 5, 7], axes))
    x, bias = (
        image(rng, rng.integers(1, 3), channels, *rng.integers(13, 58, axes)),
        weights(rng, channels),
    )
    sliding = window(rng, axes)
    assert check(
        lambda x: mxdnn.convolution(x, weight, bias, groups=channels, **sliding),
        x,
        rng,
        "depthwise",
    )


def test_depthwise_with_several_filters_for_each_channel(rng):
    weight, x = weights(rng, 57, 1, 3, 3), image(rng, 2, 19, 28, 31)
    assert check(lambda x: mxdnn.convolution(x, weight, groups=19, pad=1), x, rng, "depthwise")


@pytest.mark.parametrize("seed", range(30))
def test_few_filters_take_several_pixels_at_once(seed):
    rng = np.random.default_rng(seed)
    window = *rng.integers(1, 6, seed % 2), rng.choice([3, 9, 39, 256])
    weight = weights(rng, rng.choice([1, 2, 3, 8]), rng.choice([1, 8, 33]), *window)
    x = image(rng, 2, weight.shape[1], *[21] * (seed % 2), rng.choice([512, 701]))
    bias, stride = weights(rng, len(weight)), rng.integers(1, 3)

    def layer(x):
        y = mxdnn.convolution(x, weight, bias, stride=stride, pad="same")
        return mxdnn.relu(
            y + np.cos(np.arange(y.size, dtype=np.float32)).reshape(y.shape) * (seed % 3)
        )

    with mxdnn.options(backend="numpy"):
        expected = layer(x)
    assert_close(mxdnn.compile(layer)(x), expected)


def test_a_row_does_not_depend_on_the_others(rng):
    weight, x = weights(rng, 100, 1000), rng.standard_normal((50, 1000), np.float32)
    rows = [np.asarray(mxdnn.fully_connected(x[:count], weight))[0] for count in (1, 7, 50)]
    assert np.array_equal(rows[0], rows[1])
    assert np.array_equal(rows[0], rows[2])


def test_without_own_kernels_onednn_runs(rng, steps_of):
    dense, depthwise = weights(rng, 32, 32, 3, 3), weights(rng, 32, 1, 3, 3)
    model = mxdnn.compile(
        lambda x: mxdnn.convolution(mxdnn.convolution(x, dense), depthwise, groups=32)
    )
    x = mxdnn.array(image(rng, 1, 32, 56, 56), layout="nhwc")
    with mxdnn.options(own_kernels=False):
        kernels, expected = [step.impl for step in steps_of(model, x)], model(x)
    assert not [name for name in kernels if "mxdnn:" in name or "winograd" in name]
    assert_close(model(x), expected)

"""Norms, resizing and pooling of channels-last images, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn


def group_norm(x, groups, gamma, beta):
    rows = x.astype(float).reshape(len(x), groups, -1)
    normal = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    channels = (-1,) + (1,) * (x.ndim - 2)
    return normal.reshape(x.shape) * gamma.reshape(channels) + beta.reshape(channels)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "chwn"])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [((2, 6, 5, 7), 3), ((3, 35, 33, 31), 35), ((1, 3, 301, 299), 1), ((2, 1100, 3, 1), 4)],
    ids=str,
)
def test_a_norm_takes_its_activation_and_sum_in_one_step(rng, shape, groups, layout):
    x, other = rng.standard_normal((2, *shape), np.float32)
    x += 30
    gamma, beta = rng.standard_normal((2, shape[1]), np.float32)
    y = group_norm(x, groups, gamma, beta)
    cases = [
        (lambda y, other: mxdnn.relu(y + other), np.maximum(y + other, 0)),
        (lambda y, other: mxdnn.tanh(y) + other, np.tanh(y) + other),
    ]
    for tail, expected in cases:

        @mxdnn.compile
        def layer(x, other, tail=tail):
            if groups == shape[1]:
                return tail(mxdnn.instance_norm(x, gamma, beta), other)
            return tail(mxdnn.group_norm(x, groups, gamma, beta), other)

        with mxdnn.profile() as profile:
            result = layer(mxdnn.array(x, layout=layout), other)
        assert [s.impl for s in profile.steps if s.op != "reorder"] == ["mxdnn:group_norm"]
        assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 19, 7, 5), (1, 8, 3, 300), (1, 96, 40, 40)], ids=str)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scale", [2, 0.7, 3.3])
def test_resizing_whole_pixels(rng, shape, mode, scale):
    x = rng.standard_normal(shape, np.float32)
    with mxdnn.options(backend="numpy"):
        expected = mxdnn.resize(x[:, 1:], scale=scale, mode=mode)
    y = mxdnn.resize(mxdnn.array(x, layout="nhwc")[:, 1:], scale=scale, mode=mode)
    assert_allclose(y, expected, atol=1e-4 if mode == "linear" else 0)


def image(rng, channels=16):
    return mxdnn.array(rng.standard_normal((1, channels, 12, 12), np.float32), layout="nhwc")


def test_the_parts_of_a_concatenation_are_not_copied(rng):
    first, second = (mxdnn.array(rng.standard_normal((n, 16, 3, 3), np.float32)) for n in (32, 16))

    def block(x):
        y = mxdnn.convolution(x, first, pad=1)
        z = y[:, 16:] + mxdnn.convolution(y[:, 16:], second, pad=1)
        pooled = mxdnn.pooling(z, kernel=3, stride=1, pad=1)
        return mxdnn.concat([y[:, :16], y[:, 16:], z, pooled], axis=1)

    x = image(rng)
    with mxdnn.profile() as profile:
        y = mxdnn.compile(block)(x)
    assert "concat" not in [step.op for step in profile.steps]
    assert_allclose(y, block(x), atol=1e-3)


def operators_of(function, x):
    """Those that run, once the result is known to be the definition's."""
    with mxdnn.options(backend="numpy"):
        expected = function(x)
    with mxdnn.profile() as profile:
        y = mxdnn.compile(function)(x)
    assert_allclose(y, expected, atol=1e-4 * np.abs(expected).max())
    return [step.op for step in profile.steps if step.op not in ("reorder", "fold")]


def test_a_dense_block_shares_one_array(rng):
    weights = [mxdnn.array(rng.standard_normal((16, 16 * n, 3, 3), np.float32)) for n in (1, 2, 3)]

    def block(x):
        parts = [mxdnn.tanh(x)]
        for weight in weights:
            parts.append(mxdnn.convolution(mxdnn.concat(parts, axis=1), weight, pad=1))
        return mxdnn.concat(parts, axis=1)

    assert "concat" not in operators_of(block, image(rng))


@pytest.mark.parametrize("groups", [1, 16])
@pytest.mark.parametrize("activation", ["hard_swish", "relu"])
def test_a_scale_and_a_shift_after_an_activation_fuse(rng, groups, activation):
    weight = mxdnn.array(rng.standard_normal((16, 16 // groups, 3, 3), np.float32))

    def layer(x):
        y = mxdnn.activation(mxdnn.convolution(x, weight, groups=groups), activation)
        return -3 * (y * 0.5 + 2) + 1

    assert operators_of(layer, image(rng)) == ["convolution"]
    with mxdnn.options(own_kernels=False):
        assert operators_of(layer, image(rng)) == ["convolution"]


def test_a_scale_and_a_sum_after_a_transpose_fuse(rng):
    weight, gamma = (
        mxdnn.array(rng.standard_normal(s, np.float32)) for s in [(16, 16), (16, 1, 1)]
    )

    def block(x):
        y = mxdnn.fully_connected(x.transpose(0, 2, 3, 1), weight, flatten=False)
        return x + gamma * y.transpose(0, 3, 1, 2)

    assert operators_of(block, image(rng)) == ["fully_connected"]


def random_network(seed):
    """Dense with concatenations, of values that have other readers, views and sums."""
    rng, weights = np.random.default_rng(seed), {}
    choices = rng.integers(1000, size=(14, 5)).tolist()

    def convolution(number, x, filters, kernel, groups=1):
        shape = filters, x.shape[1] // groups, kernel, kernel
        if number not in weights:
            data = rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
            weights[number] = mxdnn.array(data)
        return mxdnn.convolution(x, weights[number], pad=kernel // 2, groups=groups)

    def network(x):
        values, results = [x], []
        for number, (kind, *picks, size) in enumerate(choices):
            a, b, c = (values[-1 - pick % min(len(values), 4)] for pick in picks)
            channels = a.shape[1]
            match kind % 11:
                case 0:
                    y = convolution(number, a, (8, 19, 32)[size % 3], 1 + size % 2 * 2)
                case 1:
                    y = mxdnn.relu(convolution(number, a, b.shape[1], 1 + size % 2 * 2) + b)
                case 2:
                    y = convolution(number, a, 24, 1) if size % 2 else a
                    y = convolution(-1 - number, y, y.shape[1], 3, y.shape[1])
                    y = convolution(100 + number, y, b.shape[1], 1) + b if size % 3 else y
                case 3:
                    y = mxdnn.pooling(a, ("max", "avg")[size % 2], kernel=3, stride=1, pad=1)
                case 4:
                    y = mxdnn.resize(a[:, :, ::2, ::2], scale=2)
                case 5:
                    y = mxdnn.tanh(a) * a[:, :1]
                case 6:
                    values.append(a[:, : channels // 2 + 1])
                    y = a[:, channels // 2 + 1 :] if channels > 2 else a
                case 7:
                    y = mxdnn.concat([a, a + 1], axis=(0, 2, 3)[size % 3])
                    results.append(y)
                    continue
                case _:
                    y = mxdnn.concat([c, b, a][: 1 + size % 3], axis=1)
            values.append(y)
        return (*results, values[-1], mxdnn.concat(values[-4::2], axis=1), values[len(values) // 2])

    return network


@pytest.mark.parametrize("seed", range(40))
def test_random_networks_of_concatenations(seed):
    shape = 1 + seed % 2, 16, 12, 10 + seed % 3 * 4
    x = mxdnn.array(np.random.default_rng(seed).standard_normal(shape, np.float32), layout="nhwc")
    network, before = random_network(seed), np.array(x)
    with mxdnn.options(backend="numpy"):
        expected = network(x)
    for y, wanted in zip(mxdnn.compile(network)(x), expected, strict=True):
        assert_allclose(y, wanted, atol=1e-4 * max(np.abs(wanted).max(), 1))
    assert_array_equal(x, before)

"""Convolutions around a depthwise one, run in strips, against the same graph run layer by layer."""

import corpus
import numpy as np
import pytest

import mxdnn
from mxdnn._kernels import depth_first, depthwise
from mxdnn._native.cpu_info import CPU


@pytest.fixture(autouse=True)
def two_threads():
    """How the images are cut depends on the number of threads."""
    before = mxdnn.get_num_threads()
    mxdnn.set_num_threads(2)
    yield
    mxdnn.set_num_threads(before)


@pytest.fixture
def small_caches(monkeypatch):
    monkeypatch.setattr(depthwise, "_FEWEST_LINES", 0)
    monkeypatch.setattr(depth_first, "_WORTH_TILING", 0)
    monkeypatch.setattr(depth_first, "_BYTES_IN_A_TILE", 20_000)


def inverted_residual(rng, channels, *, expands=3, projects=True, adds=False, **window):
    def layer(*shape):
        weight = rng.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        return mxdnn.array(weight), rng.standard_normal(shape[0], np.float32)

    wide, kernel, stem = channels * (expands or 1), window.pop("kernel", 3), window.pop("stem", 1)
    expand, project = layer(wide, channels, stem, stem), layer(channels, wide, 1, 1)
    depthwise = layer(wide, 1, kernel, kernel)

    def block(x):
        y = mxdnn.convolution(x, *expand, pad="same", activation="relu6") if expands else x
        y = mxdnn.convolution(y, *depthwise, groups=wide, activation="swish", **window)
        y = mxdnn.convolution(y, *project) if projects else y
        return y + x if adds else y

    block.weight = expand[0]
    return block


def run(model, x):
    with mxdnn.profile() as ran:
        y = model(x)
    return y, [step for step in ran.steps if step.impl.startswith("tiles") or "+" in step.impl]


@pytest.mark.parametrize("own_kernels", [True, False])
@pytest.mark.parametrize("seed", range(40))
def test_random_blocks(small_caches, seed, own_kernels):
    rng = np.random.default_rng(seed)
    adds = seed % 4 == 0
    window = {"pad": "same", "kernel": rng.choice([3, 5]), "stem": rng.choice([1, 3])}
    if not adds:
        window |= {"stride": rng.integers(1, 3, 2), "dilate": rng.integers(1, 3)}
        window |= {"pad": rng.integers(0, 3, (2, 2))}
    shape = rng.choice([2, 4, 6]), rng.choice([3, 8, 20]), *rng.integers(9, 40, 2)
    parts = {"expands": [3, 0, 2][seed % 3], "projects": adds or seed % 3 != 2}
    block = inverted_residual(rng, shape[1], adds=adds, **parts, **window)
    x = mxdnn.array(
        rng.standard_normal(shape, np.float32), layout=[None, "nhwc", "nChw8c"][seed % 3]
    )
    before = x.to_numpy()
    with mxdnn.options(own_kernels=own_kernels):
        y, tiles = run(mxdnn.compile(block), x)
    assert len(tiles) == 1
    corpus.assert_close(y, block(x))
    assert np.array_equal(x, before)


def test_only_large_values_are_worth_it_and_writes_are_followed(rng, normal):
    block = inverted_residual(rng, 16, expands=6, pad=1, adds=True)
    model, x = mxdnn.compile(block), normal(1, 16, 112, 112)
    assert not run(model, normal(1, 16, 7, 7))[1]
    (step,) = run(model, x)[1]
    assert step.node == "convolution0+convolution1+convolution2"
    block.weight *= 2
    corpus.assert_close(model(x), block(x))


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_low_precision_stays_narrow(small_caches, monkeypatch, rng, normal, precision):
    if precision == "bfloat16" and not CPU.multiplies_bfloat16:
        pytest.skip("the CPU lacks bfloat16")
    first, second = (inverted_residual(rng, 16, pad=1, adds=True) for _ in range(2))
    x = normal(2, 16, 21, 17)

    def made():
        if precision == "int8":
            return mxdnn.quantize(mxdnn.compile(lambda x: second(first(x))), [x])
        return mxdnn.compile(lambda x: second(first(x)), precision=precision)

    y, tiles = run(made(), x)
    assert len(tiles) == 2
    monkeypatch.setattr(depth_first, "_WORTH_TILING", 2**62)
    assert np.linalg.norm(y - made()(x)) < 1e-3 * np.linalg.norm(y)

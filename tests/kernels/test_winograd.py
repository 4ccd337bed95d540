"""Winograd's lowering, against the direct definition in float64."""

import itertools

import numpy as np
import pytest
from array_kinds import READABLE, WRITABLE, noise

import mxdnn
from mxdnn._kernels import winograd_cost
from mxdnn._native.cpu_info import CPU
from mxdnn._native.winograd import TILES

ERROR = 1e-5  # of the largest result, as the manual says


@pytest.fixture(params=TILES, ids=str)
def forced(request, monkeypatch):
    """Takes the rule away, so that small arrays reach the kernel."""
    mxdnn.clear_caches()
    free = winograd_cost.Estimate(request.param, 0)
    monkeypatch.setattr(winograd_cost, "for_floats", lambda *_, **__: free)
    yield
    mxdnn.clear_caches()


def kernels(function, *arrays, **options):
    with mxdnn.profile() as ran:
        result = function(*arrays, **options)
    return result, [step.impl for step in ran.steps if "convolution" in step.op]


def defined(function, *arrays, **options):
    with mxdnn.options(backend="numpy"):
        return np.asarray(function(*(np.array(a, np.float64) for a in arrays), **options))


def assert_close(got, expected):
    assert abs(np.asarray(got) - expected).max() <= ERROR * abs(expected).max()


def assert_winograd_is_right(function, *arrays, **options):
    result, (kernel,) = kernels(function, *arrays, **options)
    assert kernel.startswith("winograd")
    assert_close(result, defined(function, *arrays, **options))


@pytest.mark.parametrize("seed", range(16))
def test_any_size_channel_count_and_padding(forced, seed):
    rng = np.random.default_rng(seed)
    channels, filters = rng.choice([1, 3, 8, 15, 16, 17, 33, 64, 70, 130], 2)
    pad = rng.integers(0, 4, (2, 2))
    sizes = np.maximum(rng.integers(1, 24, 2), 3 - pad.sum(1))
    x = rng.standard_normal((rng.integers(1, 4), channels, *sizes), np.float32)
    weight = rng.standard_normal((filters, channels, 3, 3), np.float32)
    bias = [rng.standard_normal(filters, np.float32)] * (seed % 2)
    activation = [None, "relu", "relu6", "leaky_relu", "tanh"][seed % 5]
    x = x / np.float32(3 * channels**0.5)
    assert_winograd_is_right(mxdnn.convolution, x, weight, *bias, pad=pad, activation=activation)


@pytest.mark.parametrize(
    ("x", "kernel", "options"),
    [
        ((2, 19, 1001), (11,), {"dilate": 5, "pad": 25}),
        ((1, 32, 9, 13, 22), (3, 3, 3), {"pad": 1, "stride": (2, 1, 1)}),
        ((2, 40, 77, 1), (5, 1), {}),
        ((1, 8, 21, 50), (5, 7), {"dilate": (2, 3), "pad": [(0, 3), (9, 1)]}),
    ],
)
def test_larger_and_dilated_kernels_along_any_axes(forced, normal, x, kernel, options):
    assert_winograd_is_right(mxdnn.convolution, normal(*x), normal(33, x[1], *kernel), **options)


@pytest.mark.parametrize("pad", [0, 1, [(2, 0), (3, 1)]])
def test_deconvolution_at_stride_one(forced, normal, pad):
    arrays = normal(2, 18, 7, 9), normal(18, 35, 3, 3), normal(35)
    assert_winograd_is_right(mxdnn.deconvolution, *arrays, pad=pad)


@pytest.mark.parametrize(
    ("kind", "out_kind", "req"),
    list(zip(READABLE, itertools.cycle(list(WRITABLE)[::-1]), itertools.cycle(["write", "add"]))),
)
def test_every_kind_of_array(forced, normal, kind, out_kind, req):
    values = normal(2, 20, 3, 4), normal(20, 20, 3, 3), normal(20)
    inputs, start = [READABLE[kind](array) for array in values], noise((2, 20, 3, 4))
    out = WRITABLE[out_kind](start)
    around = np.array(out.whole)
    _, (kernel,) = kernels(
        mxdnn.convolution, *(a.array for a in inputs), pad=1, out=out.array, req=req
    )
    assert kernel.startswith("winograd")
    assert_close(out.array, defined(mxdnn.convolution, *values, pad=1) + start * (req == "add"))
    out.select(around)[...] = np.asarray(out.array)
    assert np.array_equal(out.whole, around)
    assert all(np.array_equal(held.array, array) for held, array in zip(inputs, values))


def test_in_place(forced, normal):
    values, weight = normal(1, 32, 20, 20), normal(32, 32, 3, 3)
    x = mxdnn.array(values, layout="nhwc")
    mxdnn.convolution(x, weight, pad=1, out=x, req="inplace")
    assert_close(x, defined(mxdnn.convolution, values, weight, pad=1))


@pytest.mark.parametrize("addend", ["input", "dead", "used later"])
def test_activations_on_both_sides_of_a_sum(forced, normal, addend):
    weight = normal(24, 24, 3, 3) / 15

    def block(x):
        s = x if addend == "input" else mxdnn.tanh(x)
        y = mxdnn.relu(mxdnn.convolution(x, weight, pad=1, activation="leaky_relu") + s)
        return y * s if addend == "used later" else y

    x = normal(2, 24, 9, 6)
    with mxdnn.profile() as ran:
        result = mxdnn.compile(block)(x)
    assert "add" not in [step.op for step in ran.steps]
    assert_close(result, defined(block, x))


def test_the_rule_chooses_it_for_real_layers_and_the_option_turns_it_off(normal):
    x, weight = normal(1, 128, 28, 28), mxdnn.array(normal(128, 128, 3, 3))
    assert_winograd_is_right(mxdnn.convolution, x, weight, pad=1)
    with mxdnn.options(winograd=False):
        assert "winograd" not in kernels(mxdnn.convolution, x, weight, pad=1)[1][0]
    with mxdnn.options(check=True):
        mxdnn.convolution(x, weight, pad=1)


@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        ((1, 3, 64, 64), (32, 3, 3, 3), {}),
        ((1, 16, 4, 4), (16, 16, 3, 3), {}),
        ((1, 64, 28, 28), (64, 64, 3, 3), {"stride": 2}),
        ((1, 64, 28, 28), (64, 64, 3, 1), {}),
        ((1, 64, 28, 28), (64, 32, 3, 3), {"groups": 2}),
    ],
)
def test_the_rule_leaves_other_layers_alone(normal, x, weight, options):
    _, (kernel,) = kernels(mxdnn.convolution, normal(*x), mxdnn.array(normal(*weight)), **options)
    assert "winograd" not in kernel


def test_the_same_call_gives_the_same_bits(normal):
    x, weight = normal(2, 64, 30, 30), mxdnn.array(normal(64, 64, 3, 3))
    first = mxdnn.convolution(x, weight, pad=1)
    mxdnn.clear_caches()
    assert np.array_equal(first, mxdnn.convolution(x, weight, pad=1))


def test_a_nan_spreads_no_further_than_its_tiles(forced, normal):
    x = normal(1, 16, 24, 24)
    x[0, 3, 10, 10] = np.nan
    spoilt = np.isnan(mxdnn.convolution(x, normal(16, 16, 3, 3), pad=1)).any(axis=(0, 1))
    assert spoilt[9:12, 9:12].all()
    spoilt[8:12, 8:12] = spoilt[9:12, 5:15] = False
    assert not spoilt.any()


@pytest.mark.parametrize(("limit", "name"), [("AVX2", "avx2"), ("SSE41", "portable")])
def test_narrower_instruction_sets(run_python, limit, name):
    script = "from mxdnn._native.cpu_info import CPU; print(CPU.kernel_variant)"
    assert run_python("-c", script, ONEDNN_MAX_CPU_ISA=limit).stdout.strip() in (name, "portable")
    chosen = "any_size or stride_one or both_sides"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA=limit)
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not CPU.int16_is_faster, reason="the CPU lacks fast int16")
@pytest.mark.parametrize(("channels", "taps", "length"), [(64, 11, 4096), (128, 7, 512)])
def test_int16_leaves_a_vocoders_layers_to_it(normal, channels, taps, length):
    weight = normal(channels, channels, taps)
    model = mxdnn.compile(lambda x: mxdnn.convolution(x, weight, pad=taps // 2), precision="int16")
    with mxdnn.profile() as ran:
        model(normal(1, channels, length))
    assert any(step.impl.startswith("winograd_1x") for step in ran.steps)

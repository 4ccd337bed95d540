"""mxdnn's own int8 and bfloat16 kernels within a model, against NumPy on the same roundings."""

import numpy as np
import pytest

import mxdnn
from mxdnn import convolution
from mxdnn._kernels import winograd_cost
from mxdnn._native import direct
from mxdnn._native.cpu_info import CPU

needs_avx2 = pytest.mark.skipif(CPU.kernel_variant == "portable", reason="the CPU lacks AVX2")
needs_vnni = pytest.mark.skipif(
    not direct.supports(np.dtype("u1")) or CPU.has_matrix_unit,
    reason="oneDNN's kernels run on this CPU",
)


@pytest.fixture
def forced(monkeypatch):
    """Takes the rule away, so that small arrays reach Winograd's kernel."""
    monkeypatch.setattr(winograd_cost, "for_int8", lambda *_: winograd_cost.Estimate((4, 4), 0))


def kernel_of(rng, shape, weight_shape, *, stays_int8=True, adds=False, after=None, **window):
    """Checks one layer, and names its kernel. Its input is of either sign, or of one."""
    x = rng.uniform(-rng.integers(2), 1, shape).astype("f")
    weight = rng.standard_normal(weight_shape, "f") / np.float32(np.prod(weight_shape[1:]) ** 0.5)
    bias = [rng.standard_normal(weight_shape[0], "f")] * int(rng.integers(2))
    addend = rng.standard_normal(convolution(x, weight, **window).shape, "f")

    def network(x, addend):
        y = convolution(x, weight, *bias, **window)
        y = y + addend if adds else y
        y = mxdnn.activation(y, after) if after else y
        return convolution(y, np.eye(y.shape[1], dtype="f")[..., None, None]) if stays_int8 else y

    model = mxdnn.quantize(mxdnn.compile(network), [(x, addend)])
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(model(x, addend))
    with mxdnn.profile() as ran:
        errors = abs(np.asarray(model(x, addend)) - expected)
    step = (max(expected.max(), 0) - min(expected.min(), 0)) / 255
    # Only a value that lies all but halfway between two steps may round the other way.
    assert errors.max() <= (1.01 * step if stays_int8 else 1e-3 * step)
    assert np.mean(errors > 1e-3 * step) < 0.005
    return next(step.impl for step in ran.steps if step.op == "convolution")


@needs_avx2
@pytest.mark.parametrize("seed", range(32))
def test_winograd_with_any_size_and_epilogue(forced, seed):
    rng = np.random.default_rng(seed)
    channels, filters = rng.choice([3, 16, 31, 32, 33, 70], 2)
    kernel = kernel_of(
        rng,
        (rng.integers(1, 3), channels, *rng.integers(5, 15, 2)),
        (filters, channels, 3, 3),
        pad=rng.integers(0, 4, (2, 2)),
        stays_int8=seed & 1,
        adds=seed & 2,
        activation=[None, "leaky_relu"][seed >> 2 & 1],
        after=[None, "relu", "relu6", "leaky_relu"][seed >> 3]
        if seed & 2 or not seed & 4
        else None,
    )
    assert kernel.startswith("winograd_4x4_int8")


@needs_vnni
@pytest.mark.parametrize("seed", range(24))
def test_dense_with_any_window(seed):
    rng = np.random.default_rng(seed)
    layers = (24, 1, 1), (21, 1, 1), (40, 1, 2), (3, 7, 2), (5, 3, 1), (20, 3, 2)
    channels, side, stride = layers[seed % 6]
    kernel = kernel_of(
        rng,
        (rng.integers(1, 3), channels, *rng.integers(7, 20, 2)),
        (rng.choice([8, 32, 45]), channels, side, side),
        stride=stride,
        pad=rng.integers(0, side // 2 + 1 + seed // 18, (2, 2)),
        adds=seed // 6 % 2,
        after="relu" if seed > 11 else None,
    )
    assert "mxdnn:dense" in kernel


@needs_vnni
@pytest.mark.parametrize("seed", range(12))
def test_depthwise_with_any_channels_and_padding(seed):
    rng = np.random.default_rng(seed)
    channels = rng.choice([5, 64, 100])
    kernel = kernel_of(
        rng,
        (rng.integers(1, 3), channels, *rng.integers(5, 15, 2)),
        (channels, 1, 3, 3),
        groups=channels,
        stride=rng.integers(1, 3, 2),
        pad=rng.integers(0, 4, (2, 2)),
        after="relu6" if seed % 2 else None,
    )
    assert "mxdnn:depthwise" in kernel


@needs_avx2
@pytest.mark.parametrize("pad", [0, 1, [(2, 0), (1, 2)]])
def test_winograd_deconvolves_at_stride_one(forced, normal, pad):
    x, weight = normal(2, 18, 7, 9), normal(18, 35, 3, 3)
    model = mxdnn.quantize(mxdnn.compile(lambda x: mxdnn.deconvolution(x, weight, pad=pad)), [x])
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(model(x))
    with mxdnn.profile() as ran:
        np.testing.assert_allclose(model(x), expected, atol=1e-5 * abs(expected).max())
    assert ran.steps[-1].impl.startswith("winograd_4x4_int8")


@needs_vnni
@pytest.mark.skipif(not CPU.multiplies_bfloat16, reason="the CPU lacks bfloat16")
@pytest.mark.parametrize("seed", range(32))
def test_dense_in_bfloat16(seed):
    rng = np.random.default_rng(seed)
    channels, side, stride = [(24, 1, 1), (21, 1, 1), (40, 1, 2), (3, 7, 2)][seed % 4]
    filters, stays_int8, adds = rng.choice([17, 32, 45, 80]), seed & 4, seed & 8
    x = rng.standard_normal((2, channels, *rng.integers(7, 20, 2)), "f")
    x[1, :, 3, 3] = np.nan if seed < 16 else 1
    weight = rng.standard_normal((filters, channels, side, side), "f") / np.float32(side)
    bias, window = rng.standard_normal(filters, "f"), {"stride": stride, "pad": side // 2}
    addend = rng.standard_normal(convolution(x, weight, **window).shape, "f")
    identity = np.eye(filters, dtype="f")[..., None, None]

    def network(x, addend):
        y = convolution(x, weight, bias, **window)
        y = y + addend if adds else y
        y = y if seed < 16 else mxdnn.activation(y, "relu6" if seed % 3 else "relu")
        return convolution(y, identity) if stays_int8 else y

    model = mxdnn.compile(network, precision="bfloat16")
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(model(x, addend))
    with mxdnn.profile() as ran:  # a NaN reaches just the results whose windows hold it
        np.testing.assert_allclose(model(x, addend), expected, 2**-7 if stays_int8 else 0, 1e-4)
    kernels = {step.impl for step in ran.steps if step.op == "convolution"}
    assert kernels == {"mxdnn:dense:avx512_bf16"}


@pytest.mark.parametrize(
    ("weight_shape", "options"),
    [
        ((16, 16, 3, 3), {"activation": "tanh"}),
        ((16, 16, 1, 1), {"activation": "leaky_relu"}),
        ((16, 16, 1, 1), {"stays_int8": False}),
        ((16, 16, 3, 3), {"dilate": 2, "stride": 2}),
        ((16, 8, 1, 1), {"groups": 2}),
        ((16, 1, 5, 5), {"groups": 16}),
        ((16, 1, 3, 3), {"groups": 16, "stride": 3}),
        ((16, 1, 3, 3), {"groups": 16, "adds": True}),
    ],
    ids=str,
)
def test_other_layers_are_left_to_onednn(forced, rng, weight_shape, options):
    kernel = kernel_of(rng, (2, 16, 9, 9), weight_shape, **options)
    assert not kernel.startswith(("mxdnn", "winograd"))


def test_two_filters_for_each_channel_take_no_direct_kernel(forced, rng):
    kernel = kernel_of(rng, (2, 16, 9, 9), (32, 1, 3, 3), groups=16)
    assert kernel not in ("mxdnn:dense", "mxdnn:depthwise")


@needs_vnni
def test_the_rule_chooses_winograd_for_real_layers_and_the_option_turns_it_off(rng):
    assert "winograd" in kernel_of(rng, (1, 64, 56, 56), (64, 64, 3, 3), pad=1)
    assert "winograd" not in kernel_of(rng, (1, 256, 7, 7), (256, 256, 3, 3), pad=1)
    with mxdnn.options(winograd=False):
        assert "winograd" not in kernel_of(rng, (1, 64, 56, 56), (64, 64, 3, 3), pad=1)


@pytest.mark.parametrize("limit", ["AVX2", "AVX512_CORE"])
def test_winograd_without_vnni(run_python, limit):
    done = run_python("-m", "pytest", "-q", __file__, "-k", "any_size", ONEDNN_MAX_CPU_ISA=limit)
    assert done.returncode == 0, done.stdout


@needs_vnni
def test_stored_bytes_keep_both_of_their_packed_forms(normal, tmp_path):
    weight, path = normal(512, 256, 3, 3), tmp_path / "int8.onnx"
    large, small = normal(1, 256, 24, 24), normal(1, 256, 3, 3)
    model = mxdnn.quantize(mxdnn.compile(lambda x: convolution(x, weight, pad=1)), [large])
    model.save(path, shapes={"x": (1, 256, None, None)})
    loaded = mxdnn.load(path)
    loaded(large), loaded(small)
    with mxdnn.profile() as ran:
        loaded(large), loaded(small)
    kernels = [step.impl for step in ran.steps]
    assert sum("winograd" in kernel for kernel in kernels) == 1  # with no transform of the filters

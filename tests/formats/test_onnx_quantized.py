"""QDQ files give the very bytes that ONNX defines, with or without VNNI."""

import numpy as np
import pytest
from checkpoints import shared
from numpy.testing import assert_allclose, assert_array_equal
from onnx_graphs import session, write

import mxdnn

ZERO_POINTS = np.uint8(0), np.uint8(7), np.uint8(128), np.int8(0), np.int8(-5)


def quantized(x, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(x / scale) + int(zero), limits.min, limits.max).astype(zero.dtype)


def dequantized(q, scale, zero):
    return (q.astype(np.float32) - int(zero)) * scale


def typed(dtype, shape):
    return f"{np.dtype(dtype).name.removesuffix('32')}[{','.join(map(str, shape))}]"


@pytest.mark.parametrize("zero", ZERO_POINTS, ids=repr)
@pytest.mark.parametrize("scale", np.float32([2, 0.1, 3, 0.0173, -0.5, -0.7]))
def test_quantizing_divides_then_rounds_then_shifts(tmp_path, rng, scale, zero):
    ties = (np.arange(-300, 300, dtype="f") + 0.5) * scale
    near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    x = np.concatenate([ties, *near, np.float32([np.inf, -np.inf, 3e9, -3e9])])
    x = rng.choice(x, 100_003)
    graph = f"""(float[N] x) => ({typed(zero.dtype, "N")} q, float[N] y) {{
        q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }}"""
    q, y = mxdnn.load(write(tmp_path, graph, s=scale, z=zero))(x)
    assert_array_equal(q, quantized(x, scale, zero))
    assert_array_equal(y, dequantized(quantized(x, scale, zero), scale, zero))


@pytest.mark.parametrize("after", ZERO_POINTS[1::3], ids=repr)
@pytest.mark.parametrize("before", ZERO_POINTS[1::3], ids=repr)
@pytest.mark.parametrize("scales", [(1, 2), (0.1, 0.2), (1, 6), (-0.3, 0.6), (0.5, -1)], ids=str)
def test_requantizing(tmp_path, scales, before, after):
    (s, t), q = np.float32(scales), np.arange(10_007).astype(before.dtype)
    graph = f"""({typed(before.dtype, "N")} q) => ({typed(after.dtype, "N")} y) {{
        x = DequantizeLinear(q, s, a)  y = QuantizeLinear(x, t, b) }}"""
    y = mxdnn.load(write(tmp_path, graph, s=s, t=t, a=before, b=after))(q)
    assert_array_equal(y, quantized(dequantized(q, s, before), t, after))


def assert_same_as_runtime(path, *inputs):
    model, judge = mxdnn.load(path), session(path)
    results = model(*inputs)
    expected = judge.run(None, dict(zip(model.inputs, inputs)))
    for got, wanted in zip(results if isinstance(results, tuple) else [results], expected):
        assert_array_equal(got, wanted)


def between_pairs(layer, shape):
    return f"""({typed("f", shape)} x) => (float[{",".join("?" * len(shape))}] y) {{
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  {layer}
        r = QuantizeLinear(e, t, u)  y = DequantizeLinear(r, t, u) }}"""


CONV = "k = DequantizeLinear(w, v) c = Conv<pads=[1,1,1,1]>(d, k)"
LAYERS = {
    "convolution": (f"{CONV} e = Identity(c)", (32, 32, 3, 3)),
    "relu": (f"{CONV} e = Relu(c)", (32, 32, 3, 3)),
    "leaky relu": (f"{CONV} e = LeakyRelu<alpha=0.125>(c)", (32, 32, 3, 3)),
    "residual": (f"{CONV} a = Add(c, d) e = Relu(a)", (32, 32, 3, 3)),
    "pointwise": ("k = DequantizeLinear(w, v) e = Conv(d, k)", (40, 32, 1, 1)),
    "depthwise": ("k = DequantizeLinear(w, v) e = Conv<group=32>(d, k)", (32, 1, 3, 3)),
    "product": ("k = DequantizeLinear(w, v) e = MatMul(d, k)", (29, 17)),
    "sum": ("f = Transpose<perm=[0,1,3,2]>(d) e = Add(d, f)", ()),
    "average": ("e = AveragePool<kernel_shape=[2,2]>(d)", ()),
    "maximum": ("e = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(d)", ()),
}


@pytest.mark.parametrize(
    ("s", "v", "t"),
    [(0.5, 0.25, 1), (1, 1, 6), (1, 1, 82), (-0.5, 0.25, 1), (0.5, -0.25, 2), (-1, -1, -2)],
)
@pytest.mark.parametrize("u", [np.uint8(7), np.int8(0)], ids=repr)
@pytest.mark.parametrize("name", LAYERS)
def test_ties_and_negative_scales_around_a_layer(tmp_path, rng, name, u, s, v, t):
    (layer, weights), shape = LAYERS[name], (1, 32, 29, 29)
    scales = dict(zip("svt", np.float32([s, v, t])))
    w = rng.integers(-2, 3, weights, np.int8)
    path = write(tmp_path, between_pairs(layer, shape), **scales, z=np.uint8(11), u=u, w=w)
    assert_same_as_runtime(path, rng.uniform(-8, 8, shape).astype("f"))


@pytest.mark.parametrize("name", [name for name, (_, weights) in LAYERS.items() if weights])
def test_weights_with_a_zero_point_around_a_layer(tmp_path, rng, name):
    (layer, weights), shape = LAYERS[name], (1, 32, 29, 29)
    graph = between_pairs(layer.replace("(w, v)", "(w, v, k0)"), shape)
    zeros = dict(zip(["z", "u", "k0"], np.uint8([11, 7, 200])))
    scales = dict(zip("svt", np.float32([0.5, 0.25, 6])))
    path = write(tmp_path, graph, **scales, **zeros, w=rng.integers(198, 203, weights, np.uint8))
    assert_same_as_runtime(path, rng.uniform(-8, 8, shape).astype("f"))


PRODUCTS = {
    "convolution": ((1, 64, 28, 28), (64, 64, 3, 3), "y = Conv(d, k)"),
    "strided": ((1, 3, 31, 31), (16, 3, 3, 3), "y = Conv<strides=[2,2]>(d, k)"),
    "grouped": ((1, 32, 9, 9), (32, 8, 3, 3), "y = Conv<group=4>(d, k)"),
    "depthwise": ((1, 35, 19, 19), (35, 1, 3, 3), "y = Conv<group=35>(d, k)"),
    "depthwise volume": ((1, 8, 5, 5, 5), (8, 1, 3, 3, 3), "y = Conv<group=8>(d, k)"),
    "deconvolution": ((1, 32, 9, 9), (32, 16, 2, 2), "y = ConvTranspose<strides=[2,2]>(d, k)"),
    "depthwise deconvolution": ((1, 16, 9, 9), (16, 1, 3, 3), "y = ConvTranspose<group=16>(d, k)"),
    "reshaped": ((1, 32, 4, 4), (16, 32), "r = Reshape(k, h) y = Conv(d, r)"),
    "transposed": ((5, 64), (17, 64), "r = Transpose(k) y = MatMul(d, r)"),
    "gemm": ((5, 64), (17, 64), "y = Gemm<transB=1>(d, k)"),
    "batched": ((2, 4, 32), (2, 32, 16), "y = MatMul(d, k)"),
}


@pytest.mark.parametrize("is_input", [False, True])
@pytest.mark.parametrize("name", PRODUCTS)
def test_no_product_saturates(tmp_path, rng, name, is_input):
    shape, weights, product = PRODUCTS[name]
    x, w = rng.integers(200, 256, shape).astype("f"), rng.integers(100, 128, weights, np.int8)
    w[::2] = ~w[::2]
    graph = f"""({typed("f", shape)} x {f", {typed('i1', weights)} w" * is_input})
        => (float[{",".join("?" * len(shape))}] y) {{
        q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  k = DequantizeLinear(w, s)
        {product} }}"""
    stored = {"s": np.float32(1), "h": [16, 32, 1, 1]} | ({} if is_input else {"w": w})
    assert_same_as_runtime(write(tmp_path, graph, **stored), x, *[w] * is_input)


@pytest.mark.parametrize(("weights", "axis"), [((64, 16), 1), ((2, 64, 16), 2)])
def test_weights_with_a_scale_for_each_filter_do_not_saturate(tmp_path, weights, axis):
    graph = f"""(float[2,4,64] x) => (float[2,4,16] y) {{ q = QuantizeLinear(x, s)
        d = DequantizeLinear(q, s)  k = DequantizeLinear<axis={axis}>(w, v)  y = MatMul(d, k) }}"""
    v, w = np.linspace(-1, 1, 16, dtype="f"), np.full(weights, 127, "i1")
    y = mxdnn.load(write(tmp_path, graph, s=np.float32(1), v=v, w=w))(np.full((2, 4, 64), 255, "f"))
    assert_allclose(y, np.broadcast_to(64 * 255 * 127 * v, y.shape), rtol=1e-5)


def test_stored_weights_keep_their_last_bit_and_do_not_saturate(tmp_path, rng):
    graph = """(uint8[9,64] q) => (float[9,16] y) {
        d = DequantizeLinear(q, s)  k = DequantizeLinear(w, v)  y = MatMul(d, k) }"""
    q, w = rng.integers(0, 256, (9, 64), np.uint8), rng.integers(-128, 128, (64, 16), np.int8)
    v = 2 ** np.arange(16, dtype="f")
    y = mxdnn.load(write(tmp_path, graph, s=np.float32(1), v=v, w=w))(q)
    assert_array_equal(y, q.astype(int) @ w * v)


def test_weights_that_outgrow_seven_bits_do_not_saturate(tmp_path):
    graph = """(float[4,64] x) => (float[4,16] y) { q = QuantizeLinear(x, s)
        d = DequantizeLinear(q, s)  k = DequantizeLinear(w, s)  y = MatMul(d, k) }"""
    model = mxdnn.load(write(tmp_path, graph, s=np.float32(1), w=np.full((64, 16), -64, "i1")))
    x = np.full((4, 64), 255, "f")
    assert_array_equal(model(x), 64 * 255 * -64)
    executor = model(mxdnn.variable("x")).bind({"x": x})
    assert_array_equal(executor.forward()[0], 64 * 255 * -64)
    model.params["w"][...] = 127
    assert_array_equal(model(x), 64 * 255 * 127)
    assert_array_equal(executor.forward()[0], 64 * 255 * 127)


def test_without_vnni(run_python):
    chosen = "saturate or around_a_layer"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("kind", ["photo", "noise"])
def test_retinaface(rng, kind):
    """Its scales are powers of two, so ties abound, and one wrong byte spreads."""
    path = shared("onnx", "retinaface_int8_qdq", "model.onnx")
    x = rng.uniform(-110, 140, (1, 3, 640, 640)).astype("f")
    if kind == "photo":
        photo = pytest.importorskip("skimage.data").astronaut()
        pixels = np.pad(photo, [(64, 64), (64, 64), (0, 0)], "reflect")[..., ::-1]
        x = np.ascontiguousarray((pixels - np.float32([104, 117, 123])).transpose(2, 0, 1)[None])
    model = mxdnn.load(path)
    expected = session(path).run(None, {model.inputs[0]: x})
    boxes, scores, landmarks = model(x)
    assert_array_equal(boxes, expected[0])
    assert_allclose(scores, expected[1], rtol=0, atol=1e-6)
    assert_array_equal(landmarks, expected[2])

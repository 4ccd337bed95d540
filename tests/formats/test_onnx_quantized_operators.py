"""The forms of quantised operators that whole files seldom reach, with ONNX Runtime as judge."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_graphs import session, write

import mxdnn

rng = np.random.default_rng(0)
f32, u8, i8 = np.float32, np.uint8, np.int8


def floats(*shape, low=-1.0, high=1.0):
    return rng.uniform(low, high, shape).astype("f")


def scales(*shape):
    return floats(*shape, low=0.004, high=0.008)


def integers(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def declared(name, array):
    return f"{'float' if array.dtype == 'f' else array.dtype.name}{list(array.shape) or ''} {name}"


def results(folder, body, inputs, stored, rank, dtype="float"):
    """mxdnn's result, which a saved and a pickled model give too, and ONNX Runtime's."""
    graph = f"""({", ".join(map(declared, inputs, inputs.values()))})
        => ({dtype}[{",".join("?" * rank)}] y) {{ {body} }}"""
    path = write(folder, graph, 21, **stored)
    model = mxdnn.load(path)
    y = np.asarray(model(**inputs))
    assert_array_equal(pickle.loads(pickle.dumps(model))(**inputs), y)
    model.save(folder / "saved.onnx")
    saved, expected = (session(each).run(None, inputs)[0] for each in (folder / "saved.onnx", path))
    assert y.dtype == saved.dtype == expected.dtype
    return y.astype(float), saved.astype(float), expected.astype(float)


@pytest.mark.parametrize("is_computed", [False, True], ids=["stored", "computed"])
@pytest.mark.parametrize("dtype", [u8, i8, np.uint16, np.int16])
@pytest.mark.parametrize(
    ("attributes", "shape"),
    [("axis=1", ()), ("axis=1", (5,)), ("axis=-1", (37,)), ("axis=2, block_size=16", (2, 5, 3))],
    ids=["tensor", "axis", "last", "blocks"],
)
def test_qdq(tmp_path, attributes, shape, dtype, is_computed):
    factors = {"s": np.asarray(scales(*shape)), "z": np.asarray(integers(dtype, *shape))}
    x = {"x": floats(2, 5, 37) * f32(np.iinfo(dtype).max / 100)}
    body = f"q = QuantizeLinear<{attributes}>(x, s, z)  y = DequantizeLinear<{attributes}>(q, s, z)"
    inputs, stored = (x | factors, {}) if is_computed else (x, factors)
    y, saved, expected = results(tmp_path, body, inputs, stored, 3)
    assert_array_equal(y, expected)
    assert_array_equal(saved, expected)


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [("axis=1", (4,)), ("axis=1, block_size=2", (2, 1)), ("axis=1, block_size=-1", (2, 3))],
)
def test_scales_that_do_not_fit(tmp_path, attributes, shape):
    graph = f"(int8[2,3] q) => (float[2,3] y) {{ y = DequantizeLinear<{attributes}>(q, s) }}"
    with pytest.raises(mxdnn.ShapeError, match="do not fit"):
        mxdnn.load(write(tmp_path, graph, 21, s=scales(*shape)))(integers(i8, 2, 3))


ON_BYTES = {
    "QLinearAdd(x, s, z, row, t, u, t, z)": 4,
    "QLinearMul(x, s, z, row, t, u, t)": 4,
    "QLinearWhere(mask, x, s, z, row, t, u, t, z)": 4,
    "QLinearConcat<axis=-1>(t, u, x, s, z, x, t, u)": 4,
    "QLinearSoftmax<axis=1, opset=13>(x, t, z, step, zero)": 4,
    "QLinearSoftmax<axis=3, opset=11>(x, t, z, step, zero)": 4,
    "QLinearGlobalAveragePool<channels_last=1>(x, t, z, s, u)": 4,
    "QLinearAveragePool<kernel_shape=[3,2], pads=[1,1,1,1], channels_last=1>(x, s, z, t, u)": 4,
    "QLinearConv<channels_last=1>(x, s, z, filters, each, zeros, wide, u, bias)": 4,
    "QGemm<alpha=0.5, transA=1>(square, s, z, matrix, each, zeros, bias, wide, u)": 2,
    "QGemm(square, s, z, matrix, each, zeros, by_row, wide, u)": 2,
    "QGemm(square, s, z, matrix, each, zeros, for_all, wide, u)": 2,
}


@pytest.mark.parametrize("call", ON_BYTES, ids=lambda call: call.partition("(")[0])
def test_operators_on_bytes(tmp_path, call):
    inputs = {"x": integers(u8, 2, 6, 5, 7), "square": integers(u8, 7, 7)}
    stored = {"s": f32(0.013), "t": f32(0.021), "wide": f32(0.04), "step": f32(1 / 256)}
    stored |= {"z": u8(117), "u": u8(131), "zero": u8(0), "each": scales(9), "zeros": i8([0] * 9)}
    stored |= {"row": integers(u8, 7), "mask": floats(5, 1) > 0, "matrix": integers(i8, 7, 9) // 2}
    stored |= {"filters": integers(i8, 9, 7, 2, 2) // 2, "bias": integers(i8, 9) * np.int32(50)}
    stored |= {"by_row": integers(i8, 7, 1) * np.int32(50), "for_all": np.int32(4000)}
    body = f"y = com.microsoft.{call}"
    y, saved, expected = results(tmp_path, body, inputs, stored, ON_BYTES[call], "uint8")
    for got in y, saved:
        assert abs(got - expected).max() <= 1
        assert (got != expected).mean() < 0.02


@pytest.mark.parametrize("columns", [(), (96,)], ids=str)
def test_attention(tmp_path, columns):
    body = """q, s, z = DynamicQuantizeLinear(x)
        y = com.microsoft.QAttention<num_heads=4>(q, w, bias, s, steps, mask, z, zeros)"""
    inputs = {"x": floats(2, 9, 32), "mask": np.int32([9, 4])}
    stored = {"w": integers(u8, 32, 96), "bias": floats(96), "steps": scales(*columns)}
    y, saved, expected = results(
        tmp_path, body, inputs, stored | {"zeros": integers(u8, *columns)}, 3
    )
    assert_allclose(y, expected, atol=1e-4)
    assert_allclose(saved, expected, atol=1e-4)
    model = mxdnn.load(tmp_path / "model.onnx")
    with mxdnn.profile() as profile:
        model(**inputs)
    assert any("integer_gemm" in step.impl for step in profile.steps)


def test_embeddings(tmp_path):
    body = """y, count = com.microsoft.QEmbedLayerNormalization(
        ids, kinds, words, places, segments, gamma, beta, kinds, s, t, s, t, s, z, u, z, u, z)"""
    inputs = {"ids": np.int32([[3, 1, 4, 1, 5]]), "kinds": np.int32([[1, 1, 1, 0, 0]])}
    stored = {name: integers(u8, 6, 16) for name in ("words", "places", "segments")}
    stored |= {"gamma": integers(u8, 16), "beta": integers(u8, 16)}
    stored |= {"s": f32(0.01), "t": f32(0.02), "z": u8(100), "u": u8(140)}
    y, saved, expected = results(tmp_path, body, inputs, stored, 3)
    assert_allclose(y, expected, atol=1e-4)
    assert_allclose(saved, expected, atol=1e-4)


@pytest.mark.parametrize("columns", [(), (32,)], ids=str)
@pytest.mark.parametrize(("length", "tolerance"), [(1, 1e-5), (6, 0.01)])
def test_lstm(tmp_path, columns, length, tolerance):
    """After the first step, ONNX Runtime's state has the errors of being rounded to a byte."""
    body = """y = com.microsoft.DynamicQuantizeLSTM<hidden_size=8, direction="bidirectional">(
        x, w, r, bias, , , , , s, z, t, z)"""
    stored = {"w": integers(i8, 2, 5, 32) // 2, "r": integers(i8, 2, 8, 32) // 2}
    stored |= {"s": scales(2, *columns), "t": scales(2, *columns), "bias": floats(2, 64)}
    stored["z"] = np.zeros((2, *columns), i8)
    y, saved, expected = results(tmp_path, body, {"x": floats(length, 3, 5)}, stored, 4)
    assert_allclose(y, expected, atol=tolerance)
    assert_allclose(saved, y, atol=1e-5)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_weights_of_a_few_bits(tmp_path, bits, has_zeros):
    attributes = f"K=70, N=11, block_size=32, bits={bits}"
    body = f"y = com.microsoft.MatMulNBits<{attributes}>(x, w, s{', z' * has_zeros})"
    stored = {"w": integers(u8, 11, 3, 4 * bits), "s": scales(11, 3)}
    stored["z"] = integers(u8, 11, -(-3 * bits // 8))
    y, saved, expected = results(tmp_path, body, {"x": floats(2, 3, 70)}, stored, 3)
    assert_allclose(y, expected, atol=1e-4)
    assert_allclose(saved, expected, atol=1e-4)

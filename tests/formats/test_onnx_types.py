"""Element types beyond NumPy's: weights of four bits load, and the others are refused by name."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_graphs import build, session

import mxdnn


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize(("code", "low"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_weights_of_four_bits(code, low, is_raw, rng, normal, tmp_path):
    graph = """(float[n, 33] x) => (float[n, 67] y) {
        w = DequantizeLinear<axis = 0, block_size = 16>(q, scale, zero)  y = MatMul(x, w) }"""
    proto = build(graph, 21, scale=normal(3, 67))
    for name, shape in {"q": (33, 67), "zero": (3, 67)}.items():
        tensor = helper.make_tensor(name, code, shape, rng.integers(low, low + 16, shape).ravel())
        raw = numpy_helper.from_array(numpy_helper.to_array(tensor), name)
        proto.graph.initializer.append(raw if is_raw else tensor)
    onnx.save(proto, path := tmp_path / "model.onnx")
    x = normal(2, 33)
    np.testing.assert_allclose(mxdnn.load(path)(x), session(path).run(None, {"x": x})[0], atol=1e-4)


def test_quantising_to_four_bits_is_refused(normal):
    graph = """(float[n] x) => (float[n] y) {
        q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero) }"""
    proto = build(graph, 21, scale=np.float32(0.1))
    proto.graph.initializer.append(helper.make_tensor("zero", TensorProto.INT4, (), [1]))
    with pytest.raises(mxdnn.UnsupportedError, match=r"'zero' of node 'q' has .* INT4"):
        mxdnn.load(proto)


@pytest.mark.parametrize("name", ["string", "float8e4m3fn", "int4", "complex64"])
def test_refused_by_name(name):
    with pytest.raises(mxdnn.UnsupportedError, match=f"input 'x' has .* {name.upper()}"):
        mxdnn.load(build(f"({name}[n] x) => ({name}[n] y) {{ y = Identity(x) }}", 21))

"""MatMulInteger, ConvInteger and DynamicQuantizeLinear give the very integers that ONNX defines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_graphs import session, write

import mxdnn

TYPES = pytest.mark.parametrize(
    "types", [("u1", "i1"), ("u1", "u1"), ("i1", "i1"), ("i1", "u1")], ids=str
)


def integers(rng, shape, dtype):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def declared(name, array):
    kind = "float" if array.dtype == "f" else array.dtype.name
    return f"{kind}{list(array.shape) or ''} {name}"


def run(folder, body, result, inputs, **stored):
    """The result, which saving does not change, and the kernels that gave it."""
    graph = f"({', '.join(map(declared, inputs, inputs.values()))}) => ({result}) {{ {body} }}"
    model = mxdnn.load(write(folder, graph, **stored))
    y = model(**inputs)
    with mxdnn.profile() as profile:
        model(**inputs)
    model.save(folder / "saved.onnx")
    assert_array_equal(mxdnn.load(folder / "saved.onnx")(**inputs), y)
    return np.asarray(y), [step.impl for step in profile.steps]


def of_rank(kind, ndim):
    return f"{kind}[{','.join('?' * ndim)}] y"


@TYPES
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((131,), (131, 33)),
        ((2, 67, 384), (384, 1531)),
        ((2, 3, 17, 30), (3, 30, 65)),
        ((9, 50), (2, 50, 7)),
    ],
    ids=str,
)
def test_matmul(tmp_path, rng, left, right, types):
    a, b = integers(rng, left, types[0]), integers(rng, right, types[1])
    za, zb = integers(rng, (), types[0]), integers(rng, right[-1], types[1])
    expected = ((a.astype(float) - za) @ (b.astype(float) - zb)).astype(np.int32)
    result = of_rank("int32", expected.ndim)
    y, kernels = run(
        tmp_path, "y = MatMulInteger(a, b, za, zb)", result, {"a": a, "za": za}, b=b, zb=zb
    )
    assert_array_equal(y, expected, strict=True)
    assert any("integer_gemm" in kernel for kernel in kernels)


def test_matmul_with_a_zero_point_for_each_row(tmp_path, rng):
    a, za, b = integers(rng, (5, 5), "u1"), integers(rng, 5, "u1"), integers(rng, (5, 3), "i1")
    y, _ = run(tmp_path, "y = MatMulInteger(a, b, za)", "int32[5,3] y", {"a": a, "za": za, "b": b})
    assert_array_equal(y, (a.astype(int) - za[:, None]) @ b)


@pytest.mark.parametrize("weight", [127, -128])
def test_sums_neither_saturate_nor_pass_through_floats(tmp_path, weight):
    a, b = np.full((3, 4001), 255, "u1"), np.full((4001, 40), weight, "i1")
    b[0] = 1
    y, _ = run(tmp_path, "y = MatMulInteger(a, b)", "int32[3,40] y", {"a": a}, b=b)
    assert_array_equal(y, 255 * (4000 * weight + 1))


CONVOLUTIONS = {
    "stem": ((1, 3, 113, 111), (24, 3, 7, 7), "pads=[3,3,3,3], strides=[2,2]"),
    "3x3": ((2, 65, 14, 15), (70, 65, 3, 3), "pads=[1,0,2,1]"),
    "pointwise": ((1, 96, 28, 28), (33, 96, 1, 1), "group=1"),
    "padded pointwise": ((1, 8, 5, 5), (8, 8, 1, 1), "pads=[0,0,1,1]"),
    "grouped": ((2, 12, 9, 9), (30, 4, 3, 2), "group=3, dilations=[2,3], pads=[2,2,2,2]"),
    "depthwise": ((1, 35, 19, 19), (35, 1, 3, 3), "group=35, pads=[1,1,1,1]"),
    "wide depthwise": ((1, 3, 20, 20), (3, 1, 17, 17), "group=3"),
    "line": ((2, 5, 40), (9, 5, 4), 'auto_pad="SAME_LOWER", strides=[3]'),
    "volume": ((1, 4, 5, 6, 7), (6, 4, 3, 2, 3), "pads=[1,1,1,1,1,1], strides=[2,1,2]"),
}


@TYPES
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(tmp_path, rng, name, types):
    """The judge takes the weights' high and low bits apart, so that its floats are exact."""
    shape, filters, attributes = CONVOLUTIONS[name]
    x, w = integers(rng, shape, types[0]), integers(rng, filters, types[1])
    zx, zw = integers(rng, (), types[0]), integers(rng, filters[0], types[1])
    data, weights = x.astype("f") - zx, (w.T.astype("f") - zw).T
    graph = f"""({declared("x", data)}, {declared("w", weights)}) => ({of_rank("float", x.ndim)})
        {{ y = Conv<{attributes}>(x, w) }}"""
    judge = session(write(tmp_path, graph))
    high, low = (judge.run(None, {"x": data, "w": part})[0] for part in np.divmod(weights, 16))
    body, result = f"y = ConvInteger<{attributes}>(x, w, zx, zw)", of_rank("int32", x.ndim)
    y, _ = run(tmp_path, body, result, {"x": x, "zx": zx}, w=w, zw=zw)
    assert_array_equal(y, 16 * high.astype(np.int32) + low.astype(np.int32), strict=True)


@pytest.mark.parametrize(("low", "high"), [(-3, 5), (1, 2), (-2, -1), (0, 0)])
def test_dynamic_quantization(tmp_path, rng, low, high):
    graph = """(float[N,M] x) => (uint8[N,M] q, float s, uint8 z)
        { q, s, z = DynamicQuantizeLinear(x) }"""
    path = write(tmp_path, graph)
    model, judge = mxdnn.load(path), session(path)
    for shape in (1, 1), (131, 1537):
        x = rng.uniform(low, high, shape).astype("f")
        for backend in "onednn", "numpy":
            with mxdnn.options(backend=backend):
                for got, wanted in zip(model(x), judge.run(None, {"x": x})):
                    assert_array_equal(np.asarray(got), wanted, strict=True)


DYNAMIC_LAYERS = {
    "spelled out": """q, s, z = DynamicQuantizeLinear(x)  t = Mul(s, scales)
        n = MatMulInteger(q, w, z, zeros)  f = Cast<to=1>(n)  m = Mul(f, t)  y = Add(bias, m)""",
    "to float": """q, s, z = DynamicQuantizeLinear(x)
        y = com.microsoft.MatMulIntegerToFloat(q, w, s, scales, z, zeros, bias)""",
    "whole": "y = com.microsoft.DynamicQuantizeMatMul(x, w, scales, zeros, bias)",
}


@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("name", DYNAMIC_LAYERS)
def test_a_dynamic_layer_is_one_product(tmp_path, rng, name, dtype):
    x = rng.standard_normal((2, 19, 100), np.float32)
    scales, bias = rng.uniform(0.01, 0.02, (2, 75)).astype("f")
    w, zeros = integers(rng, (100, 75), dtype) // 2, integers(rng, 75, dtype)
    stored = {"w": w, "zeros": zeros, "scales": scales, "bias": bias}
    y, kernels = run(tmp_path, DYNAMIC_LAYERS[name], "float[2,19,75] y", {"x": x}, **stored)
    for path in "model.onnx", "saved.onnx":
        assert_allclose(y, session(tmp_path / path).run(None, {"x": x})[0], rtol=1e-6, atol=1e-6)
    assert "integer_gemm" in kernels[-1]
    assert len(kernels) == 3  # quantising, the product of the scales, and the layer


@pytest.mark.parametrize("isa", ["AVX2", "SSE41"])
def test_without_vnni(run_python, isa):
    chosen = "saturate or (u1 and not i1 and (3x3 or 1531)) or whole"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA=isa)
    assert done.returncode == 0, done.stdout

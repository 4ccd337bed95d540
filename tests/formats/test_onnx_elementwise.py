"""Element-wise operators at the edges of their types, before and after saving."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.helper import np_dtype_to_tensor_dtype
from onnx_graphs import session, write

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning", "ignore::RuntimeWarning")
INTEGERS = ["int8", "uint8", "uint16", "int32", "uint32", "int64", "uint64"]


def edges(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, -7, -1, 0, 1, 5, 8, 31, 32, 63, 64, 100, high - 1, high]
    return np.array([value for value in values if low <= value <= high], dtype)


def spelled(dtype):
    return {"float32": "float", "float64": "double"}.get(str(dtype), str(dtype))


def results(folder, node, dtype, *inputs):
    """mxdnn's, then those of mxdnn and of ONNX Runtime on the saved file."""
    feed = dict(zip("abc", inputs))
    declared = ", ".join(f"{spelled(x.dtype)}[n] {name}" for name, x in feed.items())
    graph = f"({declared}) => ({spelled(dtype)}[n] y) {{ y = {node}({', '.join(feed)}) }}"
    model, saved = mxdnn.load(write(folder, graph, 28)), folder / "saved.onnx"
    model.save(saved)
    own = (np.asarray(each(*inputs)) for each in (model, mxdnn.load(saved)))
    return *own, *session(saved).run(None, feed)


BINARY = {
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    'BitShift<direction="LEFT">': np.left_shift,
    'BitShift<direction="RIGHT">': np.right_shift,
    "Max": np.maximum,
    "Less": np.less,
    "Equal": np.equal,
}


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("node", BINARY)
def test_pairs_of_integers(tmp_path, node, dtype):
    a, b = (each.ravel() for each in np.meshgrid(edges(dtype), edges(dtype)))
    expected = BINARY[node](a, b)
    for got in results(tmp_path, node, expected.dtype, a, b):
        assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
def test_selecting_among_any_type(tmp_path, dtype):
    a = np.array([True, True, False, False]) if dtype == "bool" else edges(dtype)
    condition = np.arange(len(a)) % 2 == 0
    for got in results(tmp_path, "Where", dtype, condition, a, a[::-1].copy()):
        assert_array_equal(got, np.where(condition, a, a[::-1]), strict=True)


def test_integer_division_rounds_towards_zero_and_never_traps(tmp_path):
    graph = "(int32[n] a, int32[n] b) => (int32[n] y, int32[n] z) { y = Div(a, b) z = Mod(a, b) }"
    y, z = mxdnn.load(write(tmp_path, graph))(np.int32([-7, 7, -(2**31)]), np.int32([2, 0, -1]))
    assert (y.tolist(), z.tolist()) == ([-3, 0, -(2**31)], [1, 0, 0])


@pytest.mark.parametrize(("floats", "integers"), [("f4", "i4"), ("f4", "u4"), ("f8", "i8")])
def test_the_bits_of_floats(tmp_path, floats, integers):
    info = np.finfo(floats)
    powers = np.ldexp(np.ones((), floats), np.arange(info.minexp + 1, info.maxexp, 7, np.int32))
    sizes = [0, 0.1, info.max, info.tiny, np.inf, *powers, *np.nextafter(powers, 0)]
    x = np.array([*sizes, *np.negative(sizes), np.nan], floats)
    for source, target in (x, x.view(integers)), (x.view(integers), x):
        node = f"BitCast<to={np_dtype_to_tensor_dtype(target.dtype)}>"
        for got in results(tmp_path, node, target.dtype, source):
            assert_array_equal(got, target, strict=True)
            assert_array_equal(np.signbit(got[:-1]), np.signbit(target[:-1]))


FUNCTIONS = {
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "IsInf": np.isinf,
    "IsInf<detect_negative=0>": np.isposinf,
    "IsInf<detect_positive=0>": np.isneginf,
    "IsInf<detect_positive=0, detect_negative=0>": lambda x: np.zeros(x.shape, bool),
}


@pytest.mark.parametrize("node", FUNCTIONS)
def test_floats_near_zero_and_beyond_the_range(tmp_path, node):
    x = np.float32([0, 1e-20, -1e-6, 0.01, -0.5, -1, -2, 30, 200, np.inf, -np.inf, np.nan])
    expected = FUNCTIONS[node](x)
    for got in results(tmp_path, node, expected.dtype, x):
        assert_allclose(got, expected, 1e-6, strict=True)


def test_a_function_with_where_and_clip_is_saved(tmp_path, normal):
    def function(x, low):
        return np.where((x != low) & ~(x > 1), np.clip(x, low, 0.5), np.sin(x))

    x, low = normal(3, 5), normal(5)
    compiled = mxdnn.compile(function)
    compiled(x, low)
    compiled.save(tmp_path / "saved.onnx")
    (got,) = session(tmp_path / "saved.onnx").run(None, {"x": x, "low": low})
    assert_allclose(got, function(x, low), 1e-6)

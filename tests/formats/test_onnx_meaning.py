"""Corners in which an ONNX file could be given another meaning than its own."""

import pickle

import numpy as np
import onnx
import pytest
from onnx_graphs import assert_matches_runtime, build, write

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
VECTOR = "(float[n] x) => (float[] y)"


@pytest.fixture
def load(tmp_path):
    def load(graph, opset=17, custom_ops=None, **tensors):
        return mxdnn.load(write(tmp_path, graph, opset, **tensors), custom_ops=custom_ops)

    return load


@pytest.mark.parametrize(
    "cast",
    [
        "h = Cast<to = 10>(x)",
        "h = CastLike(x, half)",
        "g = Neg(half) h = CastLike(x, g)",
        "c = Less(half, half) g = Where(c, half, half) h = CastLike(x, g)",
    ],
)
def test_a_cast_to_float16_rounds(cast, load, normal):
    x = np.append(300 * normal(10_007), np.float32([3e-10, 3e-6, 2e5, 2049, 2051, -65520]))
    model = load(f"{VECTOR} {{ {cast} y = Cast<to = 1>(h) }}", half=np.float16(1))
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
        for each in (model, pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(each(x), expected, strict=True)


def test_a_cast_like_a_widened_float16_does_not_round(load):
    model = load(f"{VECTOR} {{ f = Cast<to = 1>(half) y = CastLike(x, f) }}", half=np.float16(1))
    assert model(np.float32([2049])).item() == 2049


def test_cast_like_reads_only_a_type(load):
    graph = "(float[1, 2] x) => (float[] y) { c = CastLike(v, x) y = Pad(x, p, c) }"
    assert load(graph, v=7, p=[0, 1, 0, 0])([[1.0, 2.0]]).tolist() == [[7, 1, 2]]


@pytest.mark.parametrize(
    ("sixth", "is_meant"),
    [
        (np.float32(1 / 6), True),
        (np.float32(0.1666667), True),
        (np.float16(1 / 6), True),
        (np.float32(0.1666), False),
        (np.float32(np.float16(1 / 6)), False),
        (np.nextafter(np.float16(1 / 6), np.float16(1)), False),
    ],
)
def test_hard_swish_needs_a_sixth(sixth, is_meant, load):
    kind, number = ("float16" if sixth.itemsize == 2 else "float"), type(sixth)
    graph = f"""({kind}[n] x) => (float[] y) {{
        a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c)
        s = Mul(m, k) y = Cast<to = 1>(s) }}"""
    model = load(graph, three=number(3), zero=number(0), six=number(6), k=sixth)
    assert model([100.0]).item() == pytest.approx(100 if is_meant else 600 * float(sixth), rel=3e-7)


@pytest.mark.parametrize(
    ("root", "half", "is_meant"),
    [(2**0.5, 0.5, True), (1.414, 0.5, False), (2**0.5, 0.5002, False)],
)
def test_gelu_needs_its_own_numbers(root, half, is_meant, tmp_path, normal):
    graph = f"""{VECTOR} {{
        d = Div(x, root) e = Erf(d) g = Add(e, one) m = Mul(x, g) y = Mul(m, half) }}"""
    path = write(tmp_path, graph, root=np.float32(root), one=np.float32(1), half=np.float32(half))
    steps = assert_matches_runtime(path, normal(100))
    assert [step.op for step in steps] == ["activation" if is_meant else "elementwise"]


def function(text, opset=17):
    return f'<domain: "acme", opset_import: ["" : {opset}, "acme" : 1]> {text}'


LEAKY = function("Leaky <a: float = 0.5> (p) => (q) { q = LeakyRelu<alpha: float = @a>(p) }")


@pytest.mark.parametrize(
    ("call", "slope"),
    [
        ("Leaky", 0.5),
        ("Leaky<a = 0.25>", 0.25),
        ("Passing", 0.5),
        ("Passing<b = 2.0>", 2),
        ("Overriding", 4),
        ("Bare", 0.01),
    ],
)
def test_attributes_of_functions(call, slope, load):
    others = [
        "Passing <b> (p) => (q) { q = acme.Leaky<a: float = @b>(p) }",
        "Overriding <a: float = 4.0> (p) => (q) { q = acme.Leaky<a: float = @a>(p) }",
        "Bare <a> (p) => (q) { q = LeakyRelu<alpha: float = @a>(p) }",
    ]
    model = load(f"{VECTOR} {{ y = acme.{call}(x) }} {LEAKY} {' '.join(map(function, others))}")
    assert model([-1.0, 2.0]).tolist() == pytest.approx([-slope, 2])


def test_a_function_follows_its_own_opset(load):
    old = function("Old (p) => (q) { q = Softmax(p) }", 11)
    model = load(
        f"(float[1,2,4] x) => (float[] y, float[] z) {{ y = acme.Old(x) z = Softmax(x) }} {old}"
    )
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert [y.max() for y in each(np.zeros((1, 2, 4)))] == [1 / 8, 1 / 4]


def test_calls_keep_their_names_apart(load):
    body = function("""F (x, flag, low) => (y, spare) {
        c = Constant<value_float = 1.0>()
        spare = Add(x, c)
        t = If(flag) <then_branch = a () => (float[] r) { r = Mul(spare, spare) },
                      else_branch = b () => (float[] r) { r = Neg(spare) }>
        y = Clip(t, low) }""")
    graph = f"{VECTOR} {{ spare__2 = acme.F(x, yes) y = acme.F(spare__2, no, c) }} {body}"
    model = load(graph, yes=True, no=False, c=np.float32(-12))
    assert model([1.0, 3.0]).tolist() == [-5, -12]
    assert "spare__1" in model.internals


class Limit(mxdnn.CustomOp):
    def __init__(self, attributes):
        pass

    def infer(self, x, low, high):
        assert low is None
        return x

    def forward(self, x, low, high):
        return np.clip(x, low, high)

    def backward(self, out_grads, inputs, outputs):
        x, _, high = inputs
        return out_grads[0] * (x < high), None, None


def test_an_omitted_input_of_a_custom_operator_is_none(load):
    graph = f"{VECTOR} {{ y = acme.Limit(x, , high) }}"
    model, x = load(graph, custom_ops={"Limit": Limit}, high=np.float32(1)), np.float32([-5, 5])
    assert model(x).tolist() == pickle.loads(pickle.dumps(model))(x).tolist() == [-5, 1]
    executor = model.symbol.bind({"x": x}, {"x": "write"})
    executor.forward(training=True)
    executor.backward(np.float32([2, 3]))
    assert executor.grads["x"].tolist() == [2, 0]


@pytest.mark.parametrize(("names", "part"), [(["h", "", ""], [1, 2]), (["", "h", ""], [3, 4])])
def test_unnamed_outputs_count_as_parts_and_fill_no_omitted_input(names, part, tmp_path):
    model = build(f"{VECTOR} {{ h, i, j = Split(x) y = Clip(h, , top) }}", top=np.float32(9))
    model.graph.node[0].output[:] = names
    onnx.save(model, tmp_path / "model.onnx")
    assert mxdnn.load(tmp_path / "model.onnx")(np.arange(1, 7)).tolist() == part


@pytest.mark.parametrize(
    ("kind", "node", "opset", "x", "expected"),
    [
        ("float", "Celu<alpha = -1.0>", 17, [-1, 1, 200], [1 - np.e, 1, 200]),
        ("double", "ReduceLogSumExp", 17, [1e300, 1], [1e300]),
        ("double", "ReduceLogSumExp", 17, [-1e300, -1e300], [-1e300]),
        ("float", "Clip<min = 0.0>", 9, [np.inf, -1], [np.finfo(np.float32).max, 0]),
        ("float", "LpNormalization", 17, [3e-30, -4e-30], [0.6, -0.8]),
        ("float", "LpNormalization", 17, [3e30, -4e30], [0.6, -0.8]),
        ("float", "LpNormalization<p = 1>", 17, [3e38, 1e38], [0.75, 0.25]),
        ("float", "LpNormalization", 17, [np.inf, 1], [np.nan, 0]),
        ("float", "LpNormalization", 17, [0, 0], [0, 0]),
    ],
)
def test_extreme_numbers(kind, node, opset, x, expected, load):
    model = load(f"({kind}[n] x) => ({kind}[] y) {{ y = {node}(x) }}", opset)
    np.testing.assert_allclose(model(x), expected, rtol=1e-6)

"""Shapes and attributes that a model computes from its inputs' values, against ONNX Runtime."""

import numpy as np
import pytest
from control_graphs import assert_equal_results, assert_serves, write_model
from onnx_graphs import session

import mxdnn
from mxdnn._formats.onnx.network import OnnxNetwork

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

STORED = {"zero": [0], "one": [1], "rest": [-1], "far": [2**63 - 1], "pair": [0, 1]}
SIZES = {
    "Reshape(x, v)": [[6, 4], [0, -1], [-1, 0], [-1, 3], [1, 24]],
    "Reshape<allowzero = 1>(x, v)": [[6, 4], [-1, 2]],
    "Tile(x, v)": [[1, 2], [3, 1], [0, 2]],
    "Pad(x, v, , pair)": [[1, 2, 3, 4], [0, 0, 0, 0], [-1, 2, 0, -3]],
    'Pad<mode = "reflect">(x, v)': [[1, 2, 3, 4], [0, 0, 0, 0]],
    "Slice(x, v, far, one)": [[0], [2], [-2], [99], [-(2**63)]],
    "Slice(x, far, v, one, rest)": [[0], [-99], [-(2**63)], [5]],
    "Resize(x, , , v)": [[4, 12], [3, 5]],
    "ConstantOfShape(v)": [[2, 3], [0, 1]],
    "TopK(x, v)": [[1], [6], [3]],
    "Split<axis = 1>(x, v)": [[1, 5], [6, 0], [3, 3]],
}
ATTRIBUTES = {
    "ReduceSum<keepdims = 0>(x, v)": [[0], [1], [-1]],
    "ReduceMean(x, v)": [[0], [1]],
    "Unsqueeze(x, v)": [[0, 1], [3, 1], [-1, 0]],
    "Slice(x, one, far, v)": [[0], [1]],
    "Slice(x, one, far, one, v)": [[1], [2]],
    "Resize(x, , v)": np.float32([[1, 2], [0.5, 1.5]]),
    "CumSum(x, v)": [[0], [1]],
}


@pytest.fixture
def imports(monkeypatch):
    """An entry for each time that a model is imported."""
    seen, trace = [], OnnxNetwork.trace
    monkeypatch.setattr(OnnxNetwork, "trace", lambda *given: seen.append(1) or trace(*given))
    return seen


@pytest.mark.parametrize("node", [*SIZES, *ATTRIBUTES])
def test_an_input_is_computed(node, tmp_path, normal, imports):
    values = np.asarray((SIZES | ATTRIBUTES)[node])
    kind = "float" if values.dtype.kind == "f" else "int64"
    results = "t, unused" if node.startswith(("TopK", "Split")) else "t"
    rank = {"Unsqueeze": 4, "ReduceSum": 1}.get(node.split("(")[0].split("<")[0], 2)
    axes = ", ".join(f"m{axis}" for axis in range(rank))
    graph = f"""(float[h, w] a, {kind}[1, {values.shape[1]}] given) =>
        (float[{axes}] y, int64[{rank}] shape) {{
        x = Abs(a)  v = Squeeze(given, zero)  {results} = {node}  y = Exp(t)  shape = Shape(t) }}"""
    path = write_model(tmp_path, graph, 18, **STORED)
    calls = [(normal(4, 6), row[None]) for row in values]
    assert_serves(path, *calls, is_one_graph=node in SIZES)
    imports.clear()
    model = mxdnn.load(path)
    for call in calls:
        model(*call)
    assert len(imports) == 1


def test_a_length_from_the_data_feeds_layers(tmp_path, normal):
    """As a speech model's durations do. The known entries of the shape stay known."""
    graph = """(float[n, 4] x) => (float[n, 3, t] y, float[t] times) {
        a = Abs(x)  total = ReduceSum<keepdims = 0>(a)  c = Ceil(total)  length = Cast<to = 7>(c)
        times = Range(start, c, half)
        l = Unsqueeze(length, zero)  s = Shape(x)  target = Concat<axis = 0>(s, l)
        u = Unsqueeze(x, two)  e = Expand(u, target)  y = Conv<pads = [1, 1]>(e, w) }"""
    stored = {"start": np.float32(0), "half": np.float32(0.5), "two": [2], "w": normal(3, 4, 3)}
    model = assert_serves(
        write_model(tmp_path, graph, **stored, **STORED), normal(1, 4), normal(5, 4)
    )
    assert list(model.params) == ["w"]


@pytest.mark.parametrize("step", [-2, -1, 1])
def test_a_slice_between_the_extremes_of_int64(step, tmp_path, normal):
    graph = """(float[n] x, int64[1] start, int64[1] end) => (float[m] y) {
        y = Slice(x, start, end, zero, step) }"""
    ends = [-(2**63), 1 - 2**63, -(2**31) - 1, -2, 0, 3, 2**31 + 1, 2**63 - 2]
    calls = [(normal(5), [start], [end]) for start in (*ends, 2**63 - 1) for end in ends]
    assert_serves(write_model(tmp_path, graph, step=[step], **STORED), *calls)


@pytest.mark.parametrize("kind", ["int64", "int32", "float"])
def test_range(kind, tmp_path):
    graph = f"({kind} a, {kind} b, {kind} c) => ({kind}[n] y) {{ y = Range(a, b, c) }}"
    rows = np.array([(0, 5, 1), (3, -4, -2), (2, 2, 1), (5, 1, 3), (-7, 8.5, 2.5)])
    rows = np.vstack([rows, (0.1, 0.4, 0.1)]) if kind == "float" else rows
    calls = map(tuple, rows.astype(kind.replace("float", "float32")))
    model = assert_serves(write_model(tmp_path, graph), *calls)
    if kind != "float":
        with pytest.raises(mxdnn.ShapeError, match="divided by zero"):
            model(0, 5, 0)


@pytest.mark.parametrize(
    ("node", "values"),
    [
        ("y = Reshape(x, v)", [5, 5]),
        ("y = Reshape(x, v)", [-1, -1]),
        ("y = Reshape(x, v)", [-2, 6]),
        ("y = Expand(x, v)", [-3, 6]),
        ("y = Expand(x, v)", [5, 6]),
        ("y = ConstantOfShape(v)", [-1, 2]),
        ("y = ConstantOfShape(v)", [2**30, 2**30]),
        ("y = Tile(x, v)", [2**20, 2**20]),
        ("y = Tile(x, v)", [-1, 1]),
        ("y = Pad(x, v, , zero)", [2**40, 0]),
        ("y, z = Split(x, v)", [1, 1]),
        ("s = Tile(x, v)  y = Gather(s, beyond)", [1, 1]),
        ("a, b = Split<num_outputs = 2>(v)  r = Range(a, b, one)  y = Cast<to = 1>(r)", [0, 2**40]),
        ("y = ReduceSum(x, v)", [0, 7]),
    ],
)
def test_values_that_do_not_fit_are_refused(node, values, tmp_path, normal):
    graph = f"(float[h, w] x, int64[2] v) => (float[] y) {{ {node} }}"
    model = mxdnn.load(write_model(tmp_path, graph, 18, beyond=[0, 4], **STORED))
    with pytest.raises(mxdnn.Error, match="node '"):
        model(normal(4, 6), values)


def test_a_rank_that_depends_on_the_data(tmp_path, normal):
    graph = """(float[n] x) => (float[] y, int64 rank) {
        r = Relu(x)  found = NonZero(r)  s = Squeeze(found)  y = Gather(x, s)
        shape = Shape(y)  rank = Size(shape) }"""
    calls = np.float32([[1, -2, 3], [-1, 2, -3], [-1, -2, -3]])
    assert_serves(write_model(tmp_path, graph), *calls, is_one_graph=False)


def test_a_deferred_part_follows_its_parameters_and_precision(tmp_path, normal):
    graph = """(float[2, 8, 8] x, int64[1] axis) => (float[a, b] y) {
        s = ReduceSum<keepdims = 0>(x, axis)  y = MatMul(s, w) }"""
    path, x = write_model(tmp_path, graph, w=normal(8, 5)), normal(2, 8, 8)
    model = mxdnn.load(path)
    (expected,) = session(path).run(None, {"x": x, "axis": np.array([1])})
    quantized = mxdnn.quantize(model, [(x, [1])])
    assert 0 < abs(quantized(x, [1]) - expected).max() < 0.05 * abs(expected).max()
    assert_equal_results(model(x, [1]), [expected])
    assert_equal_results(mxdnn.compile(lambda x: model(x, np.array([1])))(x), [expected])
    model.params["w"] *= 2
    assert_equal_results(model(x, [1]), [2 * expected])
    model.save(saved := tmp_path / "saved.onnx")
    assert_equal_results(mxdnn.load(saved)(x, [1]), [2 * expected])
    with pytest.raises(mxdnn.UnsupportedError, match="values of 'axis'"):
        mxdnn.compile(model)(x, [1])


@pytest.mark.parametrize("axis", ["", "<axis = 0>", "<axis = -1>"])
def test_compress(axis, tmp_path, normal, rng):
    graph = f"""(float[h, w] x, bool[k] keep) => (float[{"a, b" if axis else "a"}] y) {{
        y = Compress{axis}(x, keep) }}"""
    calls = [
        (normal(5, 6), rng.random(count) < share) for count in (3, 5, 40) for share in (0, 0.6)
    ]
    assert_serves(write_model(tmp_path, graph), *calls)


@pytest.mark.parametrize(
    "options", ["sorted = 0", "sorted = 1", "axis = 1, sorted = 0", "axis = 0"]
)
def test_unique(options, tmp_path, rng):
    shape = "a, b" if "axis" in options else "a"
    graph = f"""(float[h, w] x) => (float[{shape}] y, int64[c] first, int64[d] which, int64[e] n) {{
        y, first, which, n = Unique<{options}>(x) }}"""
    calls = (rng.integers(-1, 2, shape).astype(np.float32) for shape in [(2, 30), (30, 2), (1, 1)])
    assert_serves(write_model(tmp_path, graph), *calls)

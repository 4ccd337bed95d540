"""ONNX's gathers, scatters and orderings with free sizes: loaded, saved and pickled."""

import pickle

import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx.reference import ReferenceEvaluator
from onnx_graphs import assert_matches_runtime, session, write
from saving import interface, listed, run_saved

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

CONSTANTS = {"one": np.int64(1), "two": np.int64([2]), "off_on": np.float32([-1, 7])}
INDICES = {
    "i": ("int32[n, k]", lambda rng, n, m: rng.integers(-m, m, (n, n + 2), np.int32)),
    "e": ("int64[n, k, 2]", lambda rng, n, m: rng.integers(-m, m, (n, n + 2, 2))),
    "c": ("int64[n, 2]", lambda rng, n, m: rng.integers(-2, 2, (n, 2))),
    "d": ("int64[n, 1]", lambda rng, n, m: rng.permutation(n)[:, None]),
    "s": ("int64[n]", lambda rng, n, m: rng.integers(1, m - 1, n)),
}
"""For an `x` of shape (n, m, 3), an input's declaration and a way to draw it."""

_ELEMENTS = 'u = GatherElements<axis = 1>(x, e)  v = Cos(u)  y = ScatterElements<axis = 1, reduction = "{}">(x, e, v)'  # fmt: skip  # noqa: E501
_ND = 'u = GatherND(x, c)  v = Cos(u)  y = ScatterND<reduction = "{}">(x, c, v)'
CASES = {
    "Gather": (13, "i", "y = Gather<axis = -2>(x, i)"),
    "GatherElements": (11, "e", "y = GatherElements<axis = 1>(x, e)"),
    "GatherND": (11, "c", "y = GatherND(x, c)"),
    "GatherND in batches": (12, "c", "y = GatherND<batch_dims = 1>(x, c)"),
    "Scatter": (9, "e", "u = Cast<to = 1>(e)  y = Scatter<axis = 1>(x, e, u)"),
    "ScatterND": (11, "d", "u = Neg(x)  y = ScatterND(x, d, u)"),
    **{
        f"{kind} {reduction}": (29 if reduction == "mean" else 18, key, nodes.format(reduction))
        for kind, key, nodes in [("ScatterElements", "e", _ELEMENTS), ("ScatterND", "c", _ND)]
        for reduction in ("add", "mul", "max", "min", "mean")
    },
    "TensorScatter": (24, "s", "u, j = TopK<axis = 1>(x, two)  y = TensorScatter(x, u, s)"),
    "circular": (24, "s", 'u = Neg(x)  y = TensorScatter<mode = "circular">(x, u, s)'),
    "ReverseSequence": (10, "s", "y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, s)"),
    "time first": (10, "s", "t = Transpose<perm = [1, 0, 2]>(x)  y = ReverseSequence(t, s)"),
    "OneHot": (11, "e", "y = OneHot<axis = 1>(e, two, off_on)"),
    "OneHot by a size": (15, "e", "m = Shape<start = 1, end = 2>(x)  y = OneHot(e, m, off_on)"),
    "Trilu": (14, "", "t = Transpose(x)  y = Trilu<upper = 0>(t, one)"),
    "Hardmax": (13, "", "y = Hardmax<axis = 1>(x)"),
    "Hardmax, flattening": (11, "", "y = Hardmax(x)"),
    "CumSum": (11, "", "y = CumSum<exclusive = 1, reverse = 1>(x, one)"),
    "CumProd": (26, "", "y = CumProd<exclusive = 1, reverse = 1>(x, one)"),
    "LogCumSumExp": (29, "", "y = LogCumSumExp<axis = 1>(x)"),
    "TopK by attribute": (9, "", "y, j = TopK<k = 2>(x)"),
    "TopK's ties": (11, "", "r = Round(x)  v, y = TopK<axis = 1, largest = 0>(r, two)"),
    "TopK by a size": (15, "", "m = Shape<start = 1, end = 2>(x)  y, j = TopK<axis = 1>(x, m)"),
    "ArgMax": (12, "", "r = Round(x)  y = ArgMax<axis = 1, select_last_index = 1>(r)"),
}


def write_case(folder, opset, key, nodes):
    inputs = ", ".join(["float[n, m, 3] x", *(f"{INDICES[k][0]} {k}" for k in key)])
    used = {name: value for name, value in CONSTANTS.items() if name in nodes}
    return write(folder, f"({inputs}) => (y) {{ {nodes} }}", opset, **used)


def judge(path, opset):
    """ONNX Runtime does not know the newest opsets yet."""
    return session(path) if opset <= 24 else ReferenceEvaluator(onnx.load(path))


@pytest.mark.parametrize("name", CASES)
def test_one_graph_serves_all_sizes_and_saves(name, tmp_path, rng, normal, imports):
    opset, key, nodes = CASES[name]
    source, saved = write_case(tmp_path, opset, key, nodes), tmp_path / "saved.onnx"
    model = mxdnn.load(source)
    feeds = [
        {"x": normal(n, m, 3)} | {k: INDICES[k][1](rng, n, m) for k in key}
        for n, m in [(2, 3), (5, 37)]
    ]
    results = [model(**feed) for feed in feeds]
    assert len(imports) == 1
    model.save(saved)
    assert interface(saved)["x"][:2] == ("n", "m")
    copies = mxdnn.load(saved), pickle.loads(pickle.dumps(model))
    for feed, y in zip(feeds, results):
        (expected,) = judge(source, opset).run(None, feed)
        for got in (y, *run_saved(saved, *feed.values()), *(copy(**feed) for copy in copies)):
            assert got.dtype == expected.dtype
            assert_close(got, expected)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize(
    ("key", "node"),
    [
        ("i", "Gather<axis = 1>(x, i)"),
        ("e", "GatherElements<axis = 1>(x, e)"),
        ("c", "GatherND(x, c)"),
        ("e", "ScatterElements<axis = 1>(x, e, f)"),
    ],
)
def test_an_index_out_of_range_names_its_node(key, node, backend, tmp_path, rng, normal):
    path = write_case(tmp_path, 17, key, f"f = Cast<to = 1>({key})  [lookup] y = {node}")
    model, x, good = mxdnn.load(path), normal(4, 6, 3), INDICES[key][1](rng, 4, 6)
    good %= 2
    bad = good.copy()
    bad.flat[-1] = 6
    with mxdnn.options(backend=backend):
        with pytest.raises(IndexError, match=r"'lookup': index 6 is out .* axis 1 with size 6$"):
            model(x, bad)
        assert_close(model(x, good), *session(path).run(None, {"x": x, key: good}))


def test_equal_layers_each_name_their_own_node(tmp_path, normal):
    graph = """(float[5, 3] x, int64[2] i, int64[2] j) => (a, b) {
        [first] a = Gather(x, i)  [second] b = Gather(x, j) }"""
    with pytest.raises(IndexError, match="take 'second': index -9 is"):
        mxdnn.load(write(tmp_path, graph))(normal(5, 3), np.array([0, 1]), np.array([0, -9]))


def test_k_may_be_computed_from_data(tmp_path, normal):
    graph = """(float[n] x) => (y, i) { p = Greater(x, zero)  c = Cast<to = 7>(p)
        k = ReduceSum(c)  y, i = TopK(x, k) }"""
    path = write(tmp_path, graph, zero=np.float32(0))
    model = mxdnn.load(path)
    for x in (normal(9), normal(9), -abs(normal(9)), normal(40)):
        for got, expected in zip(listed(model(x)), session(path).run(None, {"x": x}), strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


def test_a_quantised_table_is_not_dequantised_whole(tmp_path, rng):
    graph = "(int64[n] i) => (y) { t = DequantizeLinear(table, scale)  y = Gather(t, i) }"
    table = rng.integers(-128, 128, (50, 8), np.int8)
    model = mxdnn.load(write(tmp_path, graph, table=table, scale=np.float32(0.5)))
    with mxdnn.profile() as ran:
        assert_close(model(np.array([3, -1])), table[[3, -1]] * 0.5)
    assert [step.op for step in ran.steps if step.op != "reorder"][-3:] == [
        "take",
        "take",
        "dequantize",
    ]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Gather(x, x)", "indices has dtype float32, expected integers"),
        ("GatherElements(x, i)", r"indices has shape \(2, 4\), which does not fit"),
        ("GatherND(x, i)", "last axis cannot hold coordinates"),
        ("ScatterND(x, d, x)", r"updates has shape \(2, 3\), expected \(3,\)"),
        ('ScatterND<reduction = "sum">(x, d, x)', "reduction='sum' is not supported"),
        ("CumSum(x, i)", "axis has 8 elements, expected one"),
        ("OneHot(i, d, x)", "depth=0, expected an integer of at least 1"),
        ("ReverseSequence(x, d)", r"sequence_lens has shape \(1,\), expected \(3,\)"),
        ("Trilu(d)", "expected matrices"),
    ],
)
def test_malformed_nodes_are_refused(node, message, tmp_path, normal):
    constants = {"i": np.zeros((2, 4), np.int64), "d": np.int64([0])}
    path = write(tmp_path, f"(float[2, 3] x) => (y) {{ y = {node} }}", **constants)
    with pytest.raises(mxdnn.Error, match=message):
        mxdnn.load(path)(normal(2, 3))


@pytest.mark.parametrize("kind", ["Max", "Min", "Mean", "Sum", "Prod", "LogSumExp"])
def test_reducing_a_selection_that_turns_out_empty(kind, tmp_path, normal):
    graph = f"""(float[n] x) => (y) {{ positive = Greater(x, zero)  kept = Compress(x, positive)
        y = Reduce{kind}(kept) }}"""
    path = write(tmp_path, graph, zero=np.float32(0))
    assert_matches_runtime(path, normal(9), -abs(normal(9)), normal(0), normal(9))


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, 2**40])
def test_a_backward_slice_to_the_largest_integer(end, tmp_path, normal):
    graph = "(float[n] x) => (y) { y = Slice(x, back, end, back, back) }"
    assert_matches_runtime(write(tmp_path, graph, back=[-1], end=[end]), normal(5))


def test_a_saved_running_log_sum_keeps_infinities(tmp_path):
    x = np.float32([[-np.inf, -np.inf, 1000, 1000, np.inf, np.inf, -np.inf, np.nan, np.inf]]).T
    source = write(tmp_path, "(float[n, 1] x) => (y) { y = LogCumSumExp(x) }", 29)
    mxdnn.load(source).save(tmp_path / "saved.onnx")
    with np.errstate(invalid="ignore"):
        assert_close(*run_saved(tmp_path / "saved.onnx", x), np.logaddexp.accumulate(x))
    assert run_saved(tmp_path / "saved.onnx", x[:0])[0].shape == (0, 1)

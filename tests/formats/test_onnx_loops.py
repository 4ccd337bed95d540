"""Loop, Scan and sequences, against ONNX Runtime."""

import signal

import numpy as np
import pytest
from control_graphs import assert_equal_results, assert_serves, write_model
from onnx_graphs import session

import mxdnn
from mxdnn._runtime.stages import Stage

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

STORED = {"zero": [0], "one": [1], "first": 0, "last": -1, "two": 2, "ten": np.float32(10)}


def body(carried, results, nodes, suffix=""):
    """A Loop's attribute. Its condition is `more`, which is left true unless the nodes make it."""
    i, holds, more = (name + suffix for name in ("i", "holds", "more"))
    nodes += "" if f"{more} =" in nodes else f"  {more} = Identity({holds})"
    inputs = ", ".join([f"int64 {i}", f"bool {holds}", *filter(None, [carried])])
    return f"<body = step ({inputs}) => ({more}, {results}) {{ {nodes} }}>"


@pytest.fixture
def serves(tmp_path):
    def check(graph, *calls, is_one_graph=True, opset=17, **stored):
        path = write_model(tmp_path, graph, opset, **STORED, **stored)
        return assert_serves(path, *calls, is_one_graph=is_one_graph)

    return check


def test_a_recurrence_with_weights_and_captures(serves, normal):
    step = body(
        "float[b, 8] h",
        "next, out",
        "row = Gather(e, i)  p = MatMul(h, w)  s = Add(p, row)  next = Tanh(s)  out = Neg(next)",
    )
    graph = f"""(float[t, b, 8] x, float[b, 8] h0) => (float[b, 8] y, float[t, b, 8] all) {{
        e = Relu(x)  s0 = Shape(x)  n = Gather(s0, first)  y, all = Loop{step}(n, , h0) }}"""
    calls = [(normal(t, b, 8), normal(b, 8)) for t, b in [(1, 1), (7, 3), (40, 2)]]
    model = serves(graph, *calls, w=normal(8, 8) / 4)
    state = mxdnn.array(normal(3, 8))
    y, stacked = model(normal(0, 3, 8), state)
    assert stacked.shape == (0, 0, 8)  # as in ONNX Runtime, since no iteration has told the batch
    y += 1
    np.testing.assert_array_equal(y, state + 1)
    model.params["w"] *= 0
    np.testing.assert_allclose(model(*calls[1])[0], np.tanh(calls[1][0][-1].clip(0)), atol=1e-6)
    assert_equal_results(mxdnn.compile(model)(*calls[2]), list(map(np.asarray, model(*calls[2]))))


def test_it_ends_by_count_or_by_condition(serves):
    nodes = "next = Add(v, v)  top = ReduceMax<keepdims = 0>(next)  more = Less(top, ten)"
    step = body("float[n] v", "next, at", f"{nodes}  at = Identity(i)")
    graph = f"""(float[n] x, int64 limit, bool go) => (float[n] y, int64[k] steps) {{
        y, steps = Loop{step}(limit, go, x) }}"""
    x = np.float32([0.1, 1])
    serves(graph, (x, 9, True), (x, 2, True), (x, 0, True), (x, -3, True), (x, 9, False))
    graph = f"""(float[n] x) => (float[n] y) {{
        y = Loop{body("float[n] v", "next", nodes)}(, , x) }}"""
    serves(graph, x, 100 * x)


def test_carried_values_that_grow_and_swap(serves, normal):
    nodes = """c = Concat<axis = 0>(b, x)  n = Size(a)  f = Cast<to = 1>(n)  d = Add(a, f)
        r = ReduceSum<keepdims = 0>(c, zero)"""
    step = body("float[p, 3] a, float[q, 3] b", "c, d, r", nodes)
    graph = f"""(float[n, 3] x, int64 trips) => (float[k, 3] y, float[m, 3] z, float[t, 3] sums) {{
        y, z, sums = Loop{step}(trips, , x, start) }}"""
    serves(graph, *((normal(n, 3), n + 1) for n in (1, 2, 5)), start=normal(1, 3))


def test_a_carried_value_whose_rank_grows(serves, normal):
    step = body("float[] v", "next", "next = Unsqueeze(v, zero)")
    graph = f"""(float[n] x, int64 trips) => (float[] y) {{
        z = Loop{step}(trips, , x)  y = Exp(z) }}"""
    serves(graph, *((normal(3), trips) for trips in (0, 1, 4)), is_one_graph=False)


def test_nested_loops_and_branches_with_computed_slices(serves, normal):
    choice = """then_branch = a () => (p) { p = Add(w, part) },
        else_branch = b () => (q) { q = Mul(w, total) }"""
    inner = body(
        "float w",
        "chosen",
        f"""stop = Unsqueeze(i2, zero)  head = Slice(x, zero, stop)
        part = ReduceSum<keepdims = 0>(head)  odd = Mod(i2, two)  c = Cast<to = 9>(odd)
        chosen = If<{choice}>(c)""",
        "2",
    )
    outer = body("float v", "next, copy", f"next = Loop{inner}(i, , v)  copy = Identity(v)")
    graph = f"""(float[n] x, float start, int64 trips) => (float y, float[t] all) {{
        total = ReduceMean<keepdims = 0>(x)  y, all = Loop{outer}(trips, , start) }}"""
    serves(graph, *((normal(n), np.float32(1), n) for n in (1, 3, 6)))


def test_a_size_from_outside_that_only_the_body_uses(serves, normal):
    step = body("", "ones", "ones = ConstantOfShape(count)")
    graph = f"""(float[n] x) => (float[2, k] y) {{
        r = Relu(x)  found = NonZero(r)  count = Shape<start = 1>(found)
        y = Loop{step}(two, yes) }}"""
    serves(graph, normal(9), normal(30), yes=True)


def test_a_moving_window_takes_one_plan(serves, normal, monkeypatch):
    nodes = "a = Unsqueeze(i, zero)  b = Add(a, one)  r = Slice(x, a, b)  next = Add(v, r)"
    graph = f"""(float[n, 3] x, float[1, 3] start, int64 trips) => (float[1, 3] y) {{
        y = Loop{body("float[1, 3] v", "next", nodes)}(trips, , start) }}"""
    model, x = serves(graph, (normal(5, 3), normal(1, 3), 4)), normal(50, 3)
    model(x, x[:1], 2)
    monkeypatch.setattr(Stage, "bind", None)
    np.testing.assert_allclose(model(x, x[:1], 50)[0], x[0] + x.sum(0), 1e-4)


def test_scan_outputs_must_keep_their_shape(tmp_path):
    step = body("", "r", "r = Range(first, i, two)")
    path = write_model(tmp_path, f"(int64 n) => (int64[] y) {{ y = Loop{step}(n, ) }}", **STORED)
    with pytest.raises(mxdnn.ShapeError, match=r"scan output has the shapes \[\(0,\), \(1,\)\]"):
        mxdnn.load(path)(3)


def test_a_loop_that_never_ends_can_be_interrupted(tmp_path):
    step = body("float[n] v", "next", "next = Neg(v)")
    graph = f"(float[n] x, int64 trips) => (float[n] y) {{ y = Loop{step}(trips, , x) }}"
    model = mxdnn.load(write_model(tmp_path, graph))
    model([1], 1)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            model([1], 2**62)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert model([1], 3).item() == -1


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (f"Loop{body('float v', 'u', 'u = Neg(nothing)')}(two, , x)", "nothing defines it"),
        (f"Loop{body('float v', 'u', 'u = Neg(t)  t = Neg(u)')}(two, , x)", "its body.*cycle"),
        (f"Loop{body('float v', 'u', 'u = Neg(v)  u = Abs(v)')}(two, , x)", "defined twice"),
        (f"Loop{body('float v', 'u', 'u = Neg(y)')}(two, , x)", "cycle"),
        (f"Loop{body('', 'u', 'u = Neg(x)')}(two, , x)", "has 2 inputs .* expected 3"),
        (f"Loop{body('float v', 'u, v', 'u = Neg(v)')}(two, , x)", "3 outputs, expected 3 and 2"),
        (f"Loop{body('float v, float w', 'u', 'u = Neg(v)')}(two, , x, x)", "fewer values"),
        (f"Loop{body('float v', 'u', 'u = Cast<to = 7>(v)')}(two, , x)", "float32 .* int64"),
        (f"Loop{body('float v', 'u', 'u = Neg(v)  more = Neg(v)')}(two, , x)", "type float32"),
        (f"Loop{body('float v', 'u', 'u = Neg(v)')}(x, , x)", "trip count has type float32"),
        (f"Loop{body('float v', 'u', 'u = Neg(v)')}(two, , , x)", "inputs"),
        (f"Loop{body('', 'u', 'u = SequenceEmpty()')}(two, )", "scan output is a sequence"),
        ("Loop<body = 3>(two, , x)", "not a graph"),
        ("Loop(two, , x)", "body"),
        ("If<then_branch = a () => (x), else_branch = b () => (x, x) {}>(x)", "2 outputs"),
        ("Scan<num_scan_inputs = 2, body = a (float v) => (u) { u = Neg(v) }>(x)", "num_scan"),
        ("SequenceAt(x, first)", "expected a sequence"),
    ],
)
def test_a_malformed_subgraph(node, message, tmp_path):
    graph = f"(float x) => (float y) {{ y = {node.replace('(x),', '(x) {},')} }}"
    with pytest.raises(mxdnn.ModelError, match=message):
        mxdnn.load(write_model(tmp_path, graph, **STORED))(1)


@pytest.mark.parametrize(
    "options",
    [
        "scan_input_axes = [0, 0]",
        "scan_input_directions = [1, 0], scan_output_directions = [1]",
        "scan_input_axes = [-1, 1], scan_output_axes = [-1]",
    ],
)
def test_scan(options, serves, normal):
    graph = f"""(float[n] start, float[n, n] x) => (float[n] y, float[n, n] all) {{
        e = Exp(x)
        y, all = Scan<num_scan_inputs = 2, {options}, body = step (float[n] s, float[n] a,
            float[n] b) => (next, out) {{ p = Mul(s, a)  next = Add(p, b)  out = Sub(s, start) }}
        >(start, x, e) }}"""
    serves(graph, *((normal(n), normal(n, n)) for n in (1, 4)))


def test_scan_of_opset_8(tmp_path, normal):
    graph = """(int64[b] lengths, float[b, 2] start, float[b, t, 2] x) =>
        (float[b, 2] y, float[b, t, 2] all) {
        y, all = Scan<num_scan_inputs = 1, directions = [1], body = step (float[2] s, float[2] a) =>
            (next, out) { next = Add(s, a)  out = Neg(next) }>(lengths, start, x) }"""
    assert_serves(
        write_model(tmp_path, graph, 8), (np.array([4, 2, 1]), normal(3, 2), normal(3, 4, 2))
    )


def test_a_sequence_of_fixed_length_leaves_no_trace(serves, normal):
    graph = """(float[n, 3] x) => (float[m, 4] y, int64 length) {
        a = SplitToSequence<axis = 1, keepdims = 0>(x)  p = SequenceAt(a, last)  q = Exp(p)
        b = SequenceInsert(a, q, last)  c = SequenceErase(b, first)  d = SequenceInsert(c, q)
        length = SequenceLength(d)  y = ConcatFromSequence<axis = -1, new_axis = 1>(d) }"""
    nodes = serves(graph, normal(2, 3), normal(5, 3))._network.declared_graph().nodes
    assert all(node.op.is_pure for node in nodes if node.op)


@pytest.mark.parametrize("split", ["", ", two", ", sizes"])
def test_sequences_of_computed_length(split, serves, normal):
    graph = f"""(float[n, 3] x, int64 at, int64[2] sizes) =>
        (float[m, 3] y, float[k, 3] p, int64 c) {{
        a = SplitToSequence(x{split})  p = SequenceAt(a, at)  q = Exp(p)
        b = SequenceInsert(a, q, at)  d = SequenceErase(b)  c = SequenceLength(d)
        y = ConcatFromSequence<axis = 0>(d) }}"""
    model = serves(graph, (normal(5, 3), 1, [2, 3]), (normal(8, 3), -2, [7, 1]))
    with pytest.raises(IndexError, match="position 9 is out of bounds"):
        model(normal(5, 3), 9, [2, 3])


def test_sequences_as_pytorch_writes_unbind_and_repeat_interleave(serves, normal):
    graph = """(float[n, 3] x, int64[k] counts) => (float[3] row, float[m, 3] part, int64 c) {
        rows = SplitToSequence<keepdims = 0>(x, single)  row = SequenceAt(rows, last)
        parts = SplitToSequence(x, counts)  part = SequenceAt(parts, last)
        c = SequenceLength(parts) }"""
    model = serves(graph, (normal(5, 3), [2, 0, 3]), (normal(300, 3), [1] * 300), single=1)
    with pytest.raises(mxdnn.ShapeError, match="does not fit"):
        model(normal(5, 3), [6, -1])


@pytest.mark.parametrize("is_deferred", [False, True])
def test_a_sequence_grows_in_a_loop(is_deferred, serves, normal):
    nodes = f"""end = Unsqueeze(i, zero)  head = Slice(x, zero, end)  n = SequenceLength(s)
        f = Cast<to = 1>(n)  sum = ReduceSum(head, {"axis" if is_deferred else "one"})
        item = Add(sum, f)  next = SequenceInsert(s, item)"""
    graph = f"""(float[n, 3] x, int64 trips, int64[1] axis) => (float[m, 1] y, float[k, 1] z) {{
        empty = SequenceEmpty()  all = Loop{body("seq(float[]) s", "next", nodes)}(trips, , empty)
        y = ConcatFromSequence<axis = 0>(all)  z = SequenceAt(all, last) }}"""
    calls = [(normal(n, 3), n, [1]) for n in (2, 5)]
    model = serves(graph, *calls, is_one_graph=not is_deferred)
    with pytest.raises(mxdnn.Error):
        model(normal(2, 3), 0, [1])


def test_a_deferred_node_takes_and_gives_sequences(serves, normal):
    graph = """(float[n, 3] x, int64[1] axis) => (float[m, 3] y) {
        rows = SplitToSequence(x)  s = ReduceMax<keepdims = 0>(x, axis)
        at = ArgMax<keepdims = 0>(s)
        fewer = SequenceErase(rows, at)  y = ConcatFromSequence<axis = 0>(fewer) }"""
    calls = (normal(4, 3), [0]), (normal(6, 3), [1])
    serves(graph, *calls, opset=18, is_one_graph=False)


def test_an_optional_from_a_branch(serves, normal):
    graph = """(float[n] x, bool flag) => (float[n] y) {
        maybe = If<then_branch = a () => (p) { e = Exp(x)  p = Optional(e) },
                   else_branch = b () => (q) { q = Optional<type = float[]>() }>(flag)
        has = OptionalHasElement(maybe)
        y = If<then_branch = c () => (r) { r = OptionalGetElement(maybe) },
               else_branch = d () => (s) { s = Neg(x) }>(has) }"""
    serves(graph, (normal(3), True), (normal(4), False))


def test_a_sequence_is_no_output_and_no_tensor(tmp_path):
    for nodes, error in (
        ("y = SequenceConstruct(x)", "not a tensor"),
        (
            "s = SequenceConstruct(x)  y = Neg(s)",
            "expected a tensor",
        ),
    ):
        with pytest.raises(mxdnn.Error, match=error):
            mxdnn.load(write_model(tmp_path, f"(float[n] x) => (float[] y) {{ {nodes} }}"))([1])


def test_an_output_declared_a_sequence_is_refused_on_loading(tmp_path):
    graph = "(float[n] x) => (float[n] y, seq(float[1]) s) { y = Neg(x)  s = SplitToSequence(x) }"
    path = write_model(tmp_path, graph)
    with pytest.raises(mxdnn.UnsupportedError, match="output 's' is not a tensor"):
        mxdnn.load(path)
    assert mxdnn.load(path, outputs="y")([1]).tolist() == [-1]


def test_a_loop_in_int8(tmp_path, normal):
    step = body("float[4, 16] h", "next", "p = MatMul(h, w)  next = Tanh(p)")
    graph = f"(float[4, 16] x) => (float[4, 16] y) {{ y = Loop{step}(two, , x) }}"
    path, x = write_model(tmp_path, graph, w=normal(16, 16) / 4, **STORED), normal(4, 16)
    model, (expected,) = mxdnn.quantize(mxdnn.load(path), [x]), session(path).run(None, {"x": x})
    model.save(saved := tmp_path / "saved.onnx")
    for y in (model(x), *session(saved).run(None, {"x": x})):
        assert 1e-4 < abs(y - expected).max() < 0.1

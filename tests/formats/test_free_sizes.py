"""A loaded model is imported once, and that one graph is right at every size."""

import warnings

import checkpoints
import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx_graphs import assert_matches_runtime, write
from saving import assert_saves

import mxdnn
from mxdnn._formats.onnx.importers import IMPORTERS
from mxdnn._formats.onnx.operators import INDEX
from mxdnn._ir.dim import evaluate
from mxdnn._ir.fresh import revealed_in
from mxdnn._ir.graph import named_sizes
from mxdnn._ir.guards import Guards, guarding
from mxdnn._ir.symbol import lift, placeholder, spec_of

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")


def predicted_shapes(model, arrays):
    """The outputs' shapes, from a graph with every axis free. None is one that needs running.

    The short inputs after the first, which may decide shapes, are constants.
    """
    ports = model._network.inputs = [port._replace(shape=None) for port in model._network.inputs]
    specs = [port.freed(spec_of(x)) for port, x in zip(ports, arrays)]
    sizes = named_sizes(specs, [x.shape for x in arrays])
    symbols = [
        lift(x) if x.size < 9 and position else placeholder(spec)
        for position, (spec, x) in enumerate(zip(specs, arrays))
    ]
    with guarding(Guards(sizes)) as guards:
        outputs = model._network.graph(dict(zip(ports, symbols))).outputs
    if revealed_in(size for y in outputs for size in y.shape) or not guards.assumptions_hold(sizes):
        return None
    return [tuple(evaluate(size, sizes) for size in y.shape) for y in outputs]


def test_every_node_case_has_its_shape_as_an_expression(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    checked = assumed = 0
    INDEX.load_all()
    for case in cases:
        kinds = {node.op_type for node in case.model.graph.node} if case.model else {"If"}
        if not kinds <= {*IMPORTERS, "Constant"} - {"If", "NonZero", "Compress", "Unique"}:
            continue
        ((inputs, outputs),) = case.data_sets
        if any(x is None or isinstance(x, list) for x in (*inputs, *outputs)):
            continue
        arrays = [
            onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
            for x in (*inputs, *outputs)
        ]
        onnx.save(case.model, tmp_path / "case.onnx")
        try:
            shapes = predicted_shapes(mxdnn.load(tmp_path / "case.onnx"), arrays[: len(inputs)])
        except mxdnn.UnsupportedError:
            continue
        if shapes is not None:
            assert shapes == [y.shape for y in arrays[len(inputs) :]], case.name
        checked, assumed = checked + 1, assumed + (shapes is None)
    assert checked > 800
    assert assumed < 0.05 * checked


@pytest.mark.parametrize(
    "name", ["made-deconv-crop", "made-depthwise", "made-pixel-shuffle", "made-residual"]
)
def test_a_checkpoint_is_imported_once(name, imports, normal):
    model = mxdnn.load(checkpoints.symbol_of(name))
    (x,) = checkpoints.case_of(name)[0].values()
    images = [normal(n, x.shape[1], h, w) for n, h, w in ((1, 40, 33), (3, 21, 64), (2, 57, 57))]
    results = [model(image) for image in images]
    assert len(imports) == 1
    for image, result in zip(images, results):
        traced = mxdnn.compile(model)(image)  # at this size alone
        checkpoints.assert_matches([result], [np.asarray(traced)])


SIZED = {
    "positions": "n = Shape<start = 2, end = 3>(x)  p = Slice(table, zeros, n)  y = Add(x, p)",
    "range": """s = Shape(x)  w = Gather(s, three)  r = Range(one, w, two)  f = Cast<to = 1>(r)
        e = Slice(x, ones, far, threes, twos)  y = Mul(e, f)""",
    "half as floats": """s = Shape<start = 2>(x)  f = Cast<to = 1>(s)  m = Mul(f, ratio)
        l = Floor(m)  i = Cast<to = 7>(l)  y = Slice(x, zero_pair, i, sides)""",
    "to a multiple": """s = Shape<start = 2>(x)  g = Neg(s)  m = Mod(g, fours)
        p = Concat<axis = 0>(zero_pair, zero_pair, zero_pair, m)  y = Pad(x, p)""",
    "pad or crop": """s = Shape<start = 2>(x)  m = Sub(nines, s)
        p = Concat<axis = 0>(zero_pair, zero_pair, zero_pair, m)  y = Pad(x, p)""",
    "expand": """s = Shape(x)  e = Equal(s, minus)  t = Where(e, ones, s)  y = Expand(ratio, t)""",
    "tokens": """n = Shape<end = 2>(x)  t = Concat<axis = 0>(n, minus)  r = Reshape(x, t)
        u = Softmax(r)  s = Shape(x)  y = Reshape(u, s)""",
    "centre": """s = Shape<start = 2>(x)  d = Sub(s, fours)  a = Div(d, twos)  b = Add(a, fours)
        y = Slice(x, a, b, sides)""",
}


@pytest.mark.parametrize("name", SIZED)
def test_shape_arithmetic_is_imported_once(name, imports, tmp_path, normal):
    constants = {"one": 1, "two": 2, "three": 3, "ratio": np.float32(0.7), "far": [2**62]}
    constants |= {"zeros": [0], "ones": [1], "twos": [2], "threes": [3], "fours": [4]}
    constants |= {"nines": [9], "minus": [-1], "zero_pair": [0, 0], "sides": [2, 3]}
    graph = f"(float[n, 3, h, w] x) => (float[a, b, c, d] y) {{ {SIZED[name]} }}"
    path = write(tmp_path, graph, table=normal(64, 1), **constants)
    shapes = (1, 3, 10, 12), (2, 3, 3, 5), (1, 3, 31, 8), (4, 3, 16, 2)
    assert_matches_runtime(path, *(normal(*shape) for shape in shapes))
    assert len(imports) == 1
    mxdnn.load(path).save(tmp_path / "saved.onnx")
    assert len(imports) == 2
    assert_saves(path, *(normal(*shape) for shape in shapes))


def test_a_choice_by_size_gets_a_graph_for_each_outcome(imports, tmp_path, normal):
    path = write(tmp_path, "(float[n, m] x) => (float[k] y) { y = Squeeze(x) }")
    model = mxdnn.load(path)
    shapes = (3, 1), (4, 5), (7, 1), (2, 9), (3, 1)
    assert [model(normal(*shape)).shape for shape in shapes] == [(3,), (4, 5), (7,), (2, 9), (3,)]
    assert len(imports) == 2


def test_a_sum_that_broadcasts_at_some_sizes_only(imports, tmp_path, normal):
    graph = """(float[n, 8, h, w] x, float[m, 8, h, w] s) => (float[k, 8, h, w] y) {
        c = Conv(x, f)  a = Add(c, s)  y = Relu(a) }"""
    f = normal(8, 8, 1, 1)
    model = mxdnn.load(write(tmp_path, graph, f=f))
    for n, m in ((3, 3), (1, 3), (3, 1)):
        x, s = normal(n, 8, 5, 5), normal(m, 8, 5, 5)
        expected = np.maximum(np.einsum("oi,nihw->nohw", f[..., 0, 0], x) + s, 0)
        np.testing.assert_allclose(model(x, s), expected, atol=1e-5, strict=True)
    assert len(imports) == 1
    with pytest.raises(mxdnn.ShapeError, match=r"\(2, 8, 5, 5\) and \(3, 8, 5, 5\)"):
        model(normal(2, 8, 5, 5), normal(3, 8, 5, 5))
    calls = ((normal(n, 8, 5, 4), normal(m, 8, 5, 4)) for n, m in ((3, 3), (1, 3), (3, 1)))
    assert_saves(tmp_path / "model.onnx", *calls)

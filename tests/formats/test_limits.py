"""Small files that declare enormous sizes or counts."""

import numpy as np
import pytest
from checkpoints import write_symbol
from onnx_graphs import write

import mxdnn

IMAGE = np.ones((1, 1, 4, 4), np.float32)
HEAD = "(float[n, c, h, w] x) => (float[] y)"
VAST, LONG = np.array([1, 1, 60_000, 60_000]), 2**30
CHAIN = " ".join(f"c{n + 1} = Neg(c{n})" for n in range(20))
FAR = np.array([0, 0, 30_000, 30_000] * 2)


@pytest.mark.parametrize(
    ("nodes", "tensors"),
    [
        ("c = ConstantOfShape(s) y = ReduceSum(c)", {"s": VAST}),
        ("c = ConstantOfShape(s) y = ReduceMax<axes = [0]>(c)", {"s": [0, LONG, 16]}),
        ("c = ConstantOfShape<value = int64[1] {1}>(s) y = Reshape(x, c)", {"s": [2**27]}),
        ("c = ConstantOfShape(s) p = MatMul(c, c) y = ReduceSum(p)", {"s": [16_000, 16_000]}),
        ("a = ConstantOfShape(s) b = Transpose(a) y = Add(a, b)", {"s": [60_000, 1]}),
        (f"c0 = ConstantOfShape(s) {CHAIN} y = ReduceSum(c20)", {"s": [2**28]}),
        ("y = Expand(x, s)", {"s": [LONG, 1, 4, 4]}),
        ("y = Tile(x, s)", {"s": VAST}),
        ("c = Expand(x, s) y = LRN<size = 1000001>(c)", {"s": [1, 2**20, 4, 4]}),
        ("y = Range(a, b, c)", {"a": 0, "b": 2**40, "c": 1}),
        *((f'y = Pad<mode = "{m}">(x, p)', {"p": FAR}) for m in ("constant", "edge", "wrap")),
        *((f'y = Resize<mode = "{m}">(x, , , s)', {"s": VAST}) for m in ("nearest", "cubic")),
        ("y = Conv<pads = [30000, 30000, 30000, 30000]>(x, w)", {"w": IMAGE}),
        ("y = ConvTranspose<strides = [30000, 30000]>(x, w)", {"w": IMAGE}),
        ("y = MaxPool<kernel_shape = [8000, 8000], pads = [7999, 7999, 7999, 7999]>(x)", {}),
        (f'y = AveragePool<kernel_shape = [{LONG}, 1], auto_pad = "SAME_UPPER">(x)', {}),
    ],
)
def test_onnx_sizes(nodes, tensors, tmp_path):
    model = mxdnn.load(write(tmp_path, f"{HEAD} {{ {nodes} }}", **tensors))
    with pytest.raises(mxdnn.UnsupportedError, match=r"^node .*(limit|too long)"):
        model(IMAGE)


def test_groups_are_checked_before_they_are_made(tmp_path):
    graph = f"{HEAD} {{ y = GroupNormalization<num_groups = {2**40}>(x, g, g) }}"
    with pytest.raises(mxdnn.ParameterError, match="num_groups"):
        mxdnn.load(write(tmp_path, graph, 21, g=np.float32([1])))(IMAGE)


def test_the_limit_grows_with_the_input(tmp_path):
    symbol = mxdnn.load(write(tmp_path, f"{HEAD} {{ y = Expand(x, s) }}", s=[1, 1000, 1, 1])).symbol
    assert symbol.infer_shape(x=(8, 1, 4000, 4000)) == (8, 1000, 4000, 4000)


def test_every_position_may_meet_every_other(tmp_path):
    graph = "(float[n, 3] x) => (float[n, n] y) { t = Transpose(x) y = MatMul(x, t) }"
    assert mxdnn.load(write(tmp_path, graph)).symbol.infer_shape(x=(22_000, 3)) == (22_000, 22_000)


def nested(depth, body, last="q = Neg(p)"):
    bodies = [last, *(body.replace("F", f"acme.F{n}") for n in range(depth))]
    header = '<domain: "acme", opset_import: ["" : 17, "acme" : 1]>'
    functions = (f"{header} F{n} (p) => (q) {{ {text} }}" for n, text in enumerate(bodies))
    return f"{HEAD} {{ y = acme.F{depth}(x) }} {' '.join(functions)}"


TWICE = "h = F(p) q = F(h)"
TABLE = f"c = Constant<value_floats = [{', '.join(['1.0'] * 20_000)}]>() q = Neg(p)"


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (nested(40, TWICE), "65,536 more nodes"),
        (nested(12, TWICE, TABLE), "16 MiB"),
        (nested(300, "q = F(p)"), "100 deep"),
        (nested(0, "", "q = acme.F0(p)"), "call themselves"),
    ],
    ids=["doubling", "copied constants", "deep", "recursive"],
)
def test_onnx_functions(graph, cause, tmp_path):
    with pytest.raises(mxdnn.ModelError, match=cause):
        mxdnn.load(write(tmp_path, graph))


def test_modest_nesting_runs(tmp_path):
    np.testing.assert_array_equal(mxdnn.load(write(tmp_path, nested(5, TWICE)))(IMAGE), IMAGE)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Pad", {"mode": "edge", "pad_width": "(0, 0, 0, 0, 30000, 30000, 30000, 30000)"}),
        ("tile", {"reps": "(1, 1, 20000, 20000)"}),
        ("broadcast_to", {"shape": "(30000, 30000, 4, 4)"}),
        ("UpSampling", {"scale": "20000", "sample_type": "nearest"}),
        ("_contrib_BilinearResize2D", {"height": "32000", "width": "32000"}),
        ("_contrib_AdaptiveAvgPooling2D", {"output_size": "(32000, 32000)"}),
        ("Pooling", {"kernel": "(8000, 8000)", "pad": "(7999, 7999)"}),
        ("Pooling", {"kernel": f"({LONG}, 1)", "stride": f"({LONG}, 1)", "pad": f"({LONG}, 0)"}),
        ("Pooling_v1", {"kernel": "(1, 1)", "stride": "(9999, 9999)", "pad": "(30000, 30000)"}),
    ],
)
def test_mxnet_sizes(op, attributes, tmp_path):
    model = mxdnn.load(write_symbol(tmp_path / "net.json", "data", (op, "vast", [0], attributes)))
    with pytest.raises(mxdnn.UnsupportedError, match=r"^node 'vast'.* limit"):
        model(IMAGE)


def test_mxnet_outputs_add_up(tmp_path):
    splits = [("split", f"s{n}", [n], {"num_outputs": "65536"}) for n in range(2000)]
    with pytest.raises(mxdnn.ModelError, match="262,144"):
        mxdnn.load(write_symbol(tmp_path / "net.json", "data", *splits))

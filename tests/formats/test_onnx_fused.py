"""ONNX Runtime's own operators, node by node and as its optimiser writes them, against it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from corpus import assert_close
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx_graphs import session, write

import mxdnn

RNG = np.random.default_rng(0)


def f(*shape):
    return RNG.standard_normal(shape, np.float32)


def i(high, *shape, low=0, dtype=np.int32):
    return RNG.integers(low, high, shape, dtype)


def case(kind, *inputs, outputs="y", **attributes):
    """In `outputs`, a dash stands for one that is left out."""
    return pytest.param(kind, inputs, outputs, attributes, id=kind)


X, QKV, HEADS = f(2, 5, 12), (f(12, 36) / 3, f(36)), {"num_heads": 3}
CONV = f(1, 4, 6, 6), f(8, 2, 3, 3), f(8)
GEMM = f(3, 4), f(4, 5)
EMBEDDINGS = f(9, 12), f(7, 12)
RAW_MASK = np.int32([[1, 1, 0, 1, 0, 1, 1], [1, 0, 1, 1, 1, 0, 0]])
CASES = [
    case("FusedConv", *CONV, group=2, activation="Relu", pads=[1, 0, 1, 0], strides=[2, 1]),
    case("FusedConv", *CONV, f(1, 8, 4, 4), group=2, activation="Tanh"),
    case("FusedConv", *CONV[:2], group=2, activation="Clip", activation_params=[-1.0, 2.0]),
    case("FusedConv", *CONV, group=2, activation="LeakyRelu", activation_params=[0.3]),
    case("FusedConv", *CONV, group=2, activation="HardSigmoid", activation_params=[0.1, 0.4]),
    case("FusedGemm", f(3, 4), f(5, 4), f(5), transB=1, activation="Sigmoid"),
    case("FusedGemm", f(4, 3), f(4, 5), transA=1, activation="Elu", activation_alpha=0.5),
    *(
        case("FusedGemm", *GEMM, activation=name, **{f"activation_{k}": n for k, n in each.items()})
        for name, each in {
            "Softplus": {},
            "Softsign": {},
            "ThresholdedRelu": {"alpha": 0.5},
            "Selu": {"alpha": 1.5, "gamma": 2.0},
            "ScaledTanh": {"alpha": 1.5, "beta": 0.5},
            "ParametricSoftplus": {"alpha": 1.5, "beta": 0.5},
        }.items()
    ),
    case("FusedConv", *CONV, group=2, activation="HardSwish"),
    case("FusedMatMul", f(2, 4, 3), f(5, 4), transA=1, transB=1, alpha=0.5),
    case("FusedMatMul", f(5, 2, 3, 4), f(6, 2, 3, 4), transBatchA=1, transBatchB=1, transB=1),
    case("FusedMatMul", f(4), f(4, 3), transA=1),
    case("Gelu", X),
    case("BiasGelu", X, f(12)),
    case("FastGelu", X),
    case("FastGelu", X, f(12)),
    case("QuickGelu", X),
    case("QuickGelu", X, alpha=-0.5),
    case("SimplifiedLayerNormalization", X, f(12), epsilon=0.1),
    case("SkipLayerNormalization", X, f(2, 5, 12), f(12)),
    case("SkipLayerNormalization", X, f(5, 12), *f(3, 12), outputs="y--s", epsilon=0.1),
    case("SkipSimplifiedLayerNormalization", X, f(2, 5, 12), *f(2, 12), outputs="y--s"),
    case(
        "EmbedLayerNormalization",
        *(i(9, 2, 5), i(2, 2, 5), *EMBEDDINGS, f(2, 12), *f(2, 12), RAW_MASK[:, :5]),
        outputs="yms",
    ),
    case(
        "EmbedLayerNormalization",
        *(i(9, 2, 5), None, *EMBEDDINGS, None, *f(2, 12), None, i(7, 1, 5)),
        outputs="ym",
    ),
    case("Attention", X, *QKV, **HEADS),
    case("Attention", X, *QKV, np.int32([3, 5]), **HEADS, scale=0.2),
    case("Attention", X, *QKV, np.int32([4, 5, 1, 2]), **HEADS),
    case("Attention", X, *QKV, RAW_MASK[:, :5], None, f(1, 3, 5, 5), **HEADS, unidirectional=1),
    case("Attention", X, *QKV, i(2, 2, 5, 5), **HEADS, mask_filter_value=-3.0),
    case("Attention", X, *QKV, RAW_MASK, f(2, 2, 3, 2, 4), outputs="yp", **HEADS, unidirectional=1),
    case("Attention", X, f(12, 27) / 3, f(27), **HEADS, qkv_hidden_sizes=[6, 6, 15]),
    case("MultiHeadAttention", X, f(2, 7, 12), f(2, 7, 6), f(30), RAW_MASK, **HEADS),
    case("MultiHeadAttention", X, *f(2, 2, 3, 7, 4), f(36), None, f(2, 1, 5, 7), **HEADS),
    case("MultiHeadAttention", X, *f(2, 2, 5, 12), None, np.int32([2, 5]), **HEADS, scale=0.1),
    case("MultiHeadAttention", X, *f(2, 2, 5, 12), **HEADS, unidirectional=1),
    case("MultiHeadAttention", X[:, :1], *f(2, 2, 7, 12), **HEADS, unidirectional=1),
    case(
        "MultiHeadAttention",
        *(X, *f(2, 2, 5, 12), f(36), RAW_MASK, None, *f(2, 2, 3, 2, 4)),
        outputs="ykv",
        unidirectional=1,
        **HEADS,
    ),
    case("RotaryEmbedding", X, np.int64([2]), *f(2, 9, 2)),
    case("RotaryEmbedding", f(2, 3, 5, 4), i(9, 2, 5, dtype=np.int64), *f(2, 9, 2), interleaved=1),
    case("RotaryEmbedding", X, np.int64([0]), *f(2, 9, 2), num_heads=2, rotary_embedding_dim=4),
]


def one_node(path, kind, inputs, outputs, attributes):
    """Gives the feed of the file, whose inputs are the first array and those of integers."""
    names = ["" if x is None else f"x{n}" for n, x in enumerate(inputs)]
    arrays = {name: x for name, x in zip(names, inputs) if name}
    feed = {name: x for name, x in arrays.items() if name == "x0" or x.dtype.kind == "i"}
    domain = "" if kind.startswith("Simplified") else "com.microsoft"
    results = [name.strip("-") for name in outputs]
    graph = helper.make_graph(
        [helper.make_node(kind, names, results, domain=domain, **attributes)],
        "graph",
        [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * (x.ndim - 1) + [x.shape[-1]],
            )
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [onnx.numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feed],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return feed


def assert_matches(path, feed):
    """Also after saving, which leaves only standard operators."""
    model, expected = mxdnn.load(path), session(path).run(None, feed)
    results, saved = model(**feed), path.with_name("saved.onnx")
    model.save(saved)
    assert {node.domain for node in onnx.load(saved).graph.node} == {""}
    for got in results if isinstance(results, tuple) else [results], session(saved).run(None, feed):
        for y, wanted in zip(got, expected, strict=True):
            assert y.dtype == wanted.dtype
            assert_close(y, wanted)


@pytest.mark.parametrize(("kind", "inputs", "outputs", "attributes"), CASES)
def test_node(kind, inputs, outputs, attributes, tmp_path):
    path = tmp_path / "node.onnx"
    assert_matches(path, one_node(path, kind, inputs, outputs, attributes))


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "attributes"),
    [
        case("Attention", X, *QKV, **HEADS, do_rotary=1),
        case("MultiHeadAttention", f(2, 5, 3, 3, 4), **HEADS),
        case("MultiHeadAttention", X, *f(2, 2, 7, 12), **HEADS, unidirectional=1),
        case("FusedGemm", f(3, 4), f(4, 5), activation="Cube"),
    ],
)
def test_other_forms_are_refused(kind, inputs, outputs, attributes, tmp_path):
    feed = one_node(tmp_path / "node.onnx", kind, inputs, outputs, attributes)
    with pytest.raises(mxdnn.UnsupportedError, match="not supported"):
        mxdnn.load(tmp_path / "node.onnx")(**feed)


NETWORK = """(float[n, 4, 6, 6] x) => (float[n, 5] y) {
    a = Conv<group = 2>(x, filters, bias)  b = Relu(a)  c = Reshape(b, rows)
    d = MatMul(c, weight)  e = Add(d, shift)  g = Div(e, root)  h = Erf(g)  j = Add(h, one)
    k = Mul(e, j)  l = Mul(k, half)  m = Add(l, c)  o = LayerNormalization(m, shift, shift)
    p = Transpose<perm = [0, 2, 1]>(o)  q = MatMul(o, p)  r = Mul(q, half)  s = Sigmoid(r)
    t = Mul(r, s)  u = Flatten(t)  v = Gemm(u, last)  y = Tanh(v) }"""


def test_a_file_that_the_optimiser_wrote(tmp_path):
    numbers = {name: np.float32(n) for name, n in {"root": 2**0.5, "one": 1, "half": 0.5}.items()}
    weights = {"filters": CONV[1], "bias": CONV[2], "weight": f(16, 16), "shift": f(16) / 4}
    source = write(tmp_path, NETWORK, rows=[0, 8, 16], last=f(64, 5) / 8, **numbers, **weights)
    options, path = onnxruntime.SessionOptions(), tmp_path / "optimised.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    kinds = {node.op_type for node in onnx.load(path).graph.node}
    assert kinds >= {"FusedConv", "BiasGelu", "FusedMatMul", "QuickGelu", "FusedGemm"}
    assert_matches(path, {"x": f(3, 4, 6, 6)})


def test_standard_attention_keeps_its_cache_and_mask_free(tmp_path, imports):
    graph = """(float[b, n, 32] q, float[b, n, 16] k, float[b, 2, p, 8] past, bool[b, 1, n, t] mask)
        => (float[b, n, 32] y, float[b, 2, u, 8] keys, float[b, 2, u, 8] values) {
        y, keys, values = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1>(
            q, k, k, mask, past, past) }"""
    path, saved = write(tmp_path, graph, 23), tmp_path / "saved.onnx"
    model, judge = mxdnn.load(path), ReferenceEvaluator(str(path))
    feeds = [
        {"q": f(b, n, 32), "k": f(b, n, 16), "past": f(b, 2, p, 8), "mask": f(b, 1, n, t) > -1}
        for b, n, p, t in [(2, 3, 4, 7), (1, 1, 9, 10), (3, 5, 2, 6)]
    ]
    for feed in feeds:
        assert_close(model(**feed)[0], judge.run(None, feed)[0])
    assert len(imports) == 1
    model.save(saved)
    for feed in feeds:
        assert_close(session(saved).run(None, feed)[0], judge.run(None, feed)[0])

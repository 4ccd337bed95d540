"""Attention becomes one node in each spelling, on projections that are one product."""

from collections import Counter

import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import session, write

import mxdnn
from mxdnn._ir.dispatch import apply
from mxdnn._ir.graph import Graph
from mxdnn._ir.symbol import placeholder, spec_of
from mxdnn._ops.broadcast import Broadcast
from mxdnn._ops.elementwise import elementwise
from mxdnn._passes.pipeline import optimize

B, H, L, S, D = 2, 4, 5, 7, 8
LOWEST = np.finfo(np.float32).min
softmax = mxdnn.softmax


def where(condition, a, b):
    return elementwise(
        "where", condition, *(x if hasattr(x, "T") else np.float32(x) for x in (a, b))
    )


def swapped(x):
    return x.transpose(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)


def folded(x):
    return x.reshape(B * H, *x.shape[2:])


def guarded(weights, value=0):
    return where(elementwise("isnan", weights), value, weights)


def repeated(x):
    return apply(Broadcast((B, 2, 2, S, D)), x[:, :2, None]).reshape(B, H, S, D)


def refolded(q, k, v, mask):
    scores = (folded(q) * 0.3 @ swapped(folded(k))).reshape(B, H, L, S) + mask
    return (softmax(folded(scores)) @ folded(v)).reshape(B, H, L, D)


SPELLINGS = {
    "plain": lambda q, k, v, m, s: softmax(q @ swapped(k)) @ v,
    "divided": lambda q, k, v, m, s: softmax(q @ swapped(k) / 8**0.5 + m) @ v,
    "split scale": lambda q, k, v, m, s: softmax(m + (q * 0.6) @ (0.6 * swapped(k)), 3) @ v,
    "scaled keys": lambda q, k, v, m, s: softmax(q @ swapped(k / -2)) @ v,
    "guarded": lambda q, k, v, m, s: guarded(softmax(q @ swapped(k) + where(s, 0, -np.inf))) @ v,
    "unguarded": lambda q, k, v, m, s: softmax(q @ swapped(k) + where(s, 0, -np.inf)) @ v,
    "two sums": lambda q, k, v, m, s: softmax(q @ swapped(k) * 0.5 + m + m[0, 0, 0]) @ v,
    "filled": lambda q, k, v, m, s: softmax(where(s, q @ swapped(k), LOWEST)) @ v,
    "filled if true": lambda q, k, v, m, s: softmax(where(s, -np.inf, q @ swapped(k) / 3)) @ v,
    "filled mildly": lambda q, k, v, m, s: softmax(where(s, q @ swapped(k), -1e4)) @ v,
    "filled and added": lambda q, k, v, m, s: softmax(where(s, q @ swapped(k), LOWEST) + m) @ v,
    "added and filled": lambda q, k, v, m, s: softmax(where(s, q @ swapped(k) + m, LOWEST)) @ v,
    "two steps": lambda q, k, v, m, s: softmax(q @ swapped(folded(k)).reshape(B, H, D, S)) @ v,
    "folded": lambda q, k, v, m, s: softmax(folded(q) @ swapped(folded(k)) + m[0]) @ folded(v),
    "refolded": lambda q, k, v, m, s: refolded(q, k, v, m),
    "one head": lambda q, k, v, m, s: softmax(q[:, 0] @ swapped(k[:, 0]) + m[:, 0]) @ v[:, 0],
    "matrices": lambda q, k, v, m, s: softmax(q[0, 0] @ k[0, 0].T) @ v[0, 0],
    "grouped": lambda q, k, v, m, s: softmax(q @ swapped(repeated(k))) @ repeated(v),
    "grouped keys": lambda q, k, v, m, s: softmax(q @ swapped(repeated(k))) @ v,
    "one query": lambda q, k, v, m, s: softmax(q[:1, :1, :1] @ swapped(k[:, :1]) + m) @ v,
    "one key": lambda q, k, v, m, s: softmax(q @ swapped(k[:, :, :1]) + m) @ v[0],
}
LOOKALIKES = {
    "over queries": lambda q, k, v, m, s: softmax(q @ swapped(k), 2) @ v,
    "logarithm": lambda q, k, v, m, s: mxdnn.log_softmax(q @ swapped(k)) @ v,
    "filled with zero": lambda q, k, v, m, s: softmax(where(s, q @ swapped(k), 0)) @ v,
    "mild and added": lambda q, k, v, m, s: softmax(where(s, q @ swapped(k), -1e4) + m) @ v,
    "guarded by one": lambda q, k, v, m, s: (
        guarded(softmax(where(s, q @ swapped(k), -np.inf)), 1) @ v
    ),
    "weights read": lambda q, k, v, m, s: (p := softmax(q @ swapped(k))) @ v + p[..., :1],
    "a vector": lambda q, k, v, m, s: softmax(q @ swapped(k)) @ v[0, 0, :, 0],
    "regrouped": lambda q, k, v, m, s: (
        softmax(folded((folded(q) @ swapped(folded(k))).reshape(B, H, S, L) + m[0, 0].T))
        @ folded(q)
    ),
}


def optimized(function, *arrays):
    inputs = tuple(placeholder(spec_of(x)) for x in arrays)
    return optimize(Graph(inputs, (function(*inputs),)))


def counts(graph):
    return Counter(getattr(node.op, "head", node.op).name for node in graph.nodes if node.op)


def assert_as_written(function, *arrays):
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(function(*map(mxdnn.array, arrays)))
    np.testing.assert_allclose(mxdnn.compile(function)(*arrays), expected, 1e-4, 2e-5)


@pytest.fixture
def arrays(normal, rng):
    """One row of the condition is all false, and one all true."""
    sees = rng.random((B, 1, L, S)) < 0.6
    sees[0, 0, 1], sees[1, 0, 2] = False, True
    return normal(B, H, L, D), *normal(2, B, H, S, D), normal(B, 1, L, S), sees


@pytest.mark.parametrize("name", [*SPELLINGS, *LOOKALIKES])
def test_one_node_where_the_result_is_the_same(name, arrays):
    function = (SPELLINGS | LOOKALIKES)[name]
    found = counts(optimized(function, *arrays))
    assert (found["attention"], found["matmul"]) == ((1, 0) if name in SPELLINGS else (0, 2))
    assert_as_written(function, *arrays)


@pytest.mark.parametrize("name", ["plain", "guarded", "filled", "filled mildly"])
def test_no_keys_give_zeros(name, arrays):
    q, k, v, mask, sees = arrays
    y = mxdnn.compile(SPELLINGS[name])(q, k[:, :, :0], v[:, :, :0], mask[..., :0], sees[..., :0])
    np.testing.assert_array_equal(y, np.zeros_like(q), strict=True)


@pytest.mark.parametrize("name", ["split scale", "two steps", "refolded"])
def test_nothing_is_left_around_the_node(name, arrays):
    assert counts(optimized(SPELLINGS[name], *arrays)) == {"attention": 1}


def test_repeated_heads_are_read_once(arrays):
    (y,) = optimized(SPELLINGS["grouped"], *arrays).outputs
    assert [x.shape[1] for x in y._node.inputs] == [4, 2, 2]


@pytest.mark.parametrize(
    ("sources", "is_k_read", "products"),
    [("xxx", False, 1), ("xxy", False, 2), ("yxx", False, 2), ("xxx", True, 3)],
)
def test_projections_of_one_input_are_one_product(sources, is_k_read, products, normal):
    weights, bias = [normal(n * D, 12) / 3 for n in (4, 2, 2)], normal(2 * D)

    def layer(x, y):
        inputs = [{"x": x, "y": y}[name] for name in sources]
        q, k, v = (
            mxdnn.fully_connected(*operands, flatten=False)
            .reshape(B, L, -1, D)
            .transpose(0, 2, 1, 3)
            for operands in zip(inputs, weights, (None, None, bias))
        )
        result = mxdnn.attention(q, k, v)
        return result + k[:, :1] if is_k_read else result

    arrays = normal(2, B, L, 12)
    assert counts(optimized(layer, *arrays))["fully_connected"] == products
    assert_as_written(layer, *arrays)


def test_quantised_projections_stay_in_int8(normal, steps_of):
    weights, x = normal(3, 32, 32) / 6, normal(B, L, 32)

    def layer(x):
        projections = (mxdnn.fully_connected(x, weight, flatten=False) for weight in weights)
        return mxdnn.attention(*(y.reshape(B, L, H, D).transpose(0, 2, 1, 3) for y in projections))

    model = mxdnn.quantize(mxdnn.compile(layer), [x])
    assert [step.op for step in steps_of(model, x)].count("fully_connected") == 3
    assert_close(model(x), layer(x), 0.1)


def test_a_layer_between_reshapes_takes_its_epilogue(normal):
    weight, x = normal(6, 8), normal(2, 3, 8)

    def layer(x, shape=(2, 3, 6)):
        return mxdnn.relu(mxdnn.fully_connected(x.reshape(-1, 8), weight).reshape(shape))

    assert counts(optimized(layer, x)) == {"fully_connected": 1}
    assert_as_written(layer, x)
    assert_as_written(lambda x: layer(x, (3, 2, 6)), x)
    assert_as_written(lambda x: layer(x, (4, 9)), x)


BLOCK = """(float[b, n, 16] x, float[c, 1, 1, m] mask) => (float[b, n, 16] y) {
    q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
    s0 = MatMul(q, k)  s1 = Div(s0, root)  s = Add(s1, mask)  p = Softmax(s)
    y0 = MatMul(p, v)  y1 = Transpose<perm = [0, 2, 1, 3]>(y0)  y = Reshape(y1, whole) }"""


def test_free_sizes_that_broadcast_share_one_graph(tmp_path, normal, imports):
    stored = {"heads": [0, 0, 2, 8], "whole": [0, 0, 16], "root": np.float32(8**0.5)}
    path = write(tmp_path, BLOCK, **stored, **dict(zip(("wq", "wk", "wv"), normal(3, 16, 16) / 4)))
    model = mxdnn.load(path)
    for b, n, c, m in [(2, 5, 2, 5), (3, 9, 1, 9), (1, 4, 3, 4), (2, 6, 2, 1)]:
        feed = {"x": normal(b, n, 16), "mask": normal(c, 1, 1, m)}
        assert_close(model(**feed), session(path).run(None, feed)[0])
    (graph,) = imports
    found = counts(optimize(graph))
    assert (found["attention"], found["fully_connected"]) == (1, 1)

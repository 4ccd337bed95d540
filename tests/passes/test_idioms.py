"""Operators that are spelled out become one node, from whichever front end."""

import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import assert_matches_runtime, write

import mxdnn
from mxdnn._ir.op import FLOAT32, Spec
from mxdnn._ir.symbol import placeholder
from mxdnn._ir.walk import ordered
from mxdnn._passes.pipeline import simplify

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

X = placeholder(Spec((3, 4, 5), FLOAT32), "x")
GAMMA, BETA = np.random.default_rng(0).uniform(0.5, 1.5, (2, 5)).astype("f")


def relu6(x):
    return mxdnn.activation(x, "relu6")


def clip(x):
    return mxdnn.activation(x, "clip", alpha=0, beta=6)


def norm(x, axis=-1, other=None, square=np.square):
    centred = x - x.mean(axis, keepdims=True)
    return centred / np.sqrt(square(centred).mean(other or axis, keepdims=True) + 1e-3)


def with_reciprocal(x):
    centred = x - x.mean(2, keepdims=True)
    return BETA + GAMMA * centred * (1 / np.sqrt(1e-3 + (centred**2).mean(-1, keepdims=True)))


def gelu(x, inner):
    return 0.5 * x * (1 + np.tanh(inner))


def by_group(x, back=(3, 4, 5)):
    rows = mxdnn.instance_norm(x.reshape(3, 2, -1), GAMMA[:2], BETA[:2])
    return rows.reshape(back) * GAMMA[:4, None] + BETA[:4, None]


IDIOMS = {
    "gelu_tanh": [
        lambda x: gelu(x, 0.7978846 * (x + 0.044715 * x**3.0)),
        lambda x: gelu(x, 0.7978846 * (x + 0.044715 * x * x * x)),
        lambda x: gelu(x, x * 0.7978846 * (1 + 0.044715 * x * x)),
    ],
    "rms_norm": [
        lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-3),
        lambda x: GAMMA * (x * (1 / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-3))),
        lambda x: GAMMA * x / np.sqrt((x**2).mean(2, keepdims=True) + 1e-3),
    ],
    "hard_swish": [
        lambda x: x * clip(x + 3) / 6,
        lambda x: relu6(3 + x) / 6 * x,
        lambda x: x * (1 / 6) * relu6(x + 3),
        lambda x: x * mxdnn.activation(x, "hard_sigmoid", alpha=0.1666667),
    ],
    "hard_sigmoid": [lambda x: relu6(x + 3) / 6],
    "swish": [lambda x: mxdnn.sigmoid(x) * x, lambda x: x * mxdnn.sigmoid(1.702 * x)],
    "mish": [lambda x: x * np.tanh(mxdnn.activation(x, "softrelu"))],
    "layer_norm": [
        norm,
        lambda x: norm(x) * GAMMA + BETA,
        lambda x: norm(x, (1, 2)),
        lambda x: norm(x, square=lambda d: d * d) * GAMMA[None],
        lambda x: norm(x, square=lambda d: d**2.0),
        with_reciprocal,
    ],
}
LOOKALIKES = [
    lambda x: x * clip(x + 3) / 6.001,
    lambda x: x * clip(x + 2) / 6,
    lambda x: x * mxdnn.activation(x, "hard_sigmoid"),
    lambda x: x * mxdnn.sigmoid(x + 1),
    lambda x: x * relu6(x + 3) / mxdnn.array(np.float32(6)),
    lambda x: x * (gate := mxdnn.sigmoid(x)) + gate,
    lambda x: norm(x, 1),
    lambda x: gelu(x, 0.8 * (x + 0.044715 * x**3.0)),
    lambda x: x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-3),
    lambda x: by_group(x, (5, 4, 3)),
    lambda x: norm(x, square=np.abs),
]


def operators(*outputs):
    return [getattr(node.op, "kind", node.op.name) for node in ordered(outputs) if node.op]


def simplified(function):
    return operators(*simplify([function(X)]))


def assert_right(function, x):
    with mxdnn.options(backend="numpy"):
        expected = function(mxdnn.array(x))
    assert_close(mxdnn.compile(function)(x), expected)


@pytest.mark.parametrize(("name", "function"), [(n, f) for n in IDIOMS for f in IDIOMS[n]])
def test_an_idiom_is_one_node(name, function, normal):
    assert simplified(function) == [name]
    assert_right(function, 3 * normal(3, 4, 5))


@pytest.mark.parametrize("function", LOOKALIKES)
def test_a_lookalike_is_left_alone(function, normal):
    assert simplified(function) == operators(function(X))
    assert_right(function, 3 * normal(3, 4, 5))


def test_a_variance_over_other_axes_makes_no_layer_norm(normal):
    assert simplified(lambda x: norm(x, 2, (1, 2))) == ["mean", "subtract", "rms_norm"]
    assert_right(lambda x: norm(x, 2, (1, 2)), normal(3, 4, 5))


def test_an_instance_norm_of_groups_is_a_group_norm(normal):
    (y,) = simplify([by_group(X)])
    assert (y._node.op.name, y._node.inputs[0]) == ("group_norm", X)
    assert_right(by_group, normal(3, 4, 5))


def test_only_vectors_over_the_same_axes_join_a_layer_norm():
    assert simplified(lambda x: norm(x) * np.ones((4, 1), "f")) == ["layer_norm", "multiply"]
    assert simplified(lambda x: norm(x) * GAMMA[None, None, None]) == ["layer_norm", "multiply"]
    assert simplified(lambda x: norm(x) * x) == ["layer_norm", "multiply"]
    assert simplified(lambda x: norm(x) * GAMMA + x) == ["layer_norm", "add"]


def test_a_number_that_can_be_written_is_followed():
    six, x = mxdnn.array(np.float32(6)), np.float32([4, 8])
    model = mxdnn.compile(lambda x: x * relu6(x + 3) / six)
    assert model(x).tolist() == [4, 8]
    six[...] = 3
    assert model(x).tolist() == [8, 16]


BLOCK = """(float[n, t, 5] x) => (float[n, t, 5] y) {
    m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean<axes = [-1]>(p)
    e = Add(v, eps)  s = Sqrt(e)  q = Div(d, s)  g = Mul(q, gamma)  h = Add(g, beta)
    a = Div(h, root)  b = Erf(a)  c = Add(b, one)  k = Mul(h, c)  y = Mul(k, half) }"""


@pytest.fixture
def block(tmp_path):
    numbers = {"two": 2, "eps": 1e-12, "root": 2**0.5, "one": 1, "half": 0.5}
    numbers = {name: np.float32(value) for name, value in numbers.items()}
    return write(tmp_path, BLOCK, 11, gamma=GAMMA, beta=BETA, **numbers)


def test_a_transformers_block_with_free_sizes(block, normal, imports):
    assert_matches_runtime(block, normal(2, 7, 5), normal(1, 1, 5), normal(3, 33, 5))
    (graph,) = imports
    assert operators(*simplify(graph.outputs)) == ["layer_norm", "gelu"]


def test_gradients_go_through_a_models_whole_activations(block, normal, steps_of):
    model, x = mxdnn.load(block), normal(2, 3, 5)
    step = mxdnn.value_and_grad(lambda x: model(x).sum())
    assert "numpy" not in {each.impl for each in steps_of(step, x)}
    direction, h = normal(2, 3, 5), 1e-2
    ahead, behind = (np.sum(np.array(model(x + d * direction)), dtype=float) for d in (h, -h))
    slope = np.vdot(np.array(step(x)[1]), direction)
    assert slope == pytest.approx((ahead - behind) / (2 * h), rel=1e-2)

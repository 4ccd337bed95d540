"""The random operators: their distributions, their seeds, and that no call repeats another."""

import pickle

import numpy as np
import onnx
import pytest
from onnx_graphs import session, write

import mxdnn
from mxdnn._ops.random import set_default_seed

X = np.zeros((200, 500), np.float32)
NODES = {
    "RandomNormal": "RandomNormal<shape = [3, 40], {}>()",
    "RandomNormalLike": "RandomNormalLike<{}>(x)",
    "RandomUniform": "RandomUniform<shape = [3, 40], {}>()",
    "RandomUniformLike": "RandomUniformLike<{}>(stored)",
    "Multinomial": "Multinomial<sample_size = 40, {}>(stored)",
}


@pytest.fixture
def load(tmp_path):
    def run(body, **constants):
        graph = f"(float[n, m] x) => (float[a, b] y) {{ {body} }}".replace(", >", ">")
        return mxdnn.load(write(tmp_path, graph.replace("<>", ""), **constants))

    return run


def drawing(load, kind, options):
    node = NODES[kind].format(options)
    return load(f"r = {node}  f = Cast<to = 1>(r)  y = Add(f, f)", stored=np.float32([[1, 2, 3]]))


@pytest.mark.parametrize("kind", NODES)
def test_each_call_draws_anew(kind, load, tmp_path):
    model = drawing(load, kind, "")
    model.save(tmp_path / "saved.onnx")
    assert kind in {
        node.op_type.removesuffix("Like") + "Like" * kind.endswith("Like")
        for node in onnx.load(tmp_path / "saved.onnx").graph.node
    }
    copies = mxdnn.load(tmp_path / "saved.onnx"), pickle.loads(pickle.dumps(model))
    with mxdnn.options(check=True):
        results = [each(X[:9]) for each in (model, mxdnn.compile(model), *copies) for _ in range(3)]
    results += session(tmp_path / "saved.onnx").run(None, {"x": X[:9]})
    assert len({y.shape for y in results}) == 1
    assert len({np.asarray(y).tobytes() for y in results}) == len(results)


@pytest.mark.parametrize("kind", NODES)
def test_a_seed_gives_one_sequence_at_any_sizes(kind, load, tmp_path):
    def sequence(model):
        return [tuple(np.asarray(model(X[:n])).flat[:40]) for n in (1, 2, 1, 3)]

    model = drawing(load, kind, "seed = 5.0")
    model.save(tmp_path / "saved.onnx")
    first = sequence(model)
    assert len(set(first)) == len(first)
    assert sequence(drawing(load, kind, "seed = 5.0")) == first
    assert sequence(mxdnn.load(tmp_path / "saved.onnx")) == first
    assert sequence(drawing(load, kind, "seed = 6.0")) != first


def test_a_default_seed_repeats_a_run_and_keeps_nodes_apart(load):
    body = "a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b)"
    set_default_seed(3)
    try:
        first, second = (np.asarray(load(body)(X)) for _ in range(2))
    finally:
        set_default_seed(None)
    np.testing.assert_array_equal(first, second)
    assert first.var() == pytest.approx(2, 0.05)


def test_a_function_that_calls_such_a_model_pickles(load):
    model = drawing(load, "RandomNormalLike", "seed = 1.0")
    function = mxdnn.compile(lambda x: model(x) + 1)
    first = function(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(function))(X), first)


def test_equal_nodes_are_independent(load):
    y = np.asarray(load("a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b)")(X))
    assert y.var() == pytest.approx(2, 0.05)


def test_normal(load):
    y = np.asarray(load("y = RandomNormalLike<mean = 3.0, scale = 2.0, seed = 0.0>(x)")(X))
    assert y.dtype == np.float32
    np.testing.assert_allclose(np.quantile(y, [0.0228, 0.5, 0.8413]), [-1, 3, 5], atol=0.06)


def test_uniform_never_reaches_its_high_end(load):
    body = "r = RandomUniformLike<low = -1.0, high = 3.0, dtype = 10, seed = 0.0>(x)"
    y = np.asarray(load(f"{body}  y = Cast<to = 1>(r)")(X))
    assert -1 <= y.min() < y.max() < 3
    np.testing.assert_allclose(np.quantile(y, [0.25, 0.5]), [0, 1], atol=0.03)


def test_bernoulli(load):
    p = np.float32([[0], [0.2], [1]]).repeat(20_000, 1)
    y = np.asarray(load("y = Bernoulli<seed = 0.0>(x)")(p))
    np.testing.assert_allclose(y.mean(1), [0, 0.2, 1], rtol=0.05)


def test_multinomial(load):
    model = load("r = Multinomial<sample_size = 20000, seed = 0.0>(x)  y = Cast<to = 1>(r)")
    logits = np.float32([[-np.inf, 0, np.log(3), -np.inf], [900, 900, 900, 900]])
    shares = [np.bincount(row, minlength=4) / 20_000 for row in np.asarray(model(logits), int)]
    np.testing.assert_allclose(shares, [[0, 0.25, 0.75, 0], [0.25] * 4], rtol=0.05)


def test_dropout_in_training_has_the_gradient_of_its_own_mask(load):
    model = load("y = Dropout(x, ratio, trains)", ratio=np.float32(0.75), trains=True)
    y, pullback = mxdnn.vjp(model, X + 1)
    assert set(np.unique(y)) == {0, 4}
    assert np.mean(y) == pytest.approx(1, 0.05)
    np.testing.assert_array_equal(pullback(X + 1)[0], y)

"""The optimisers, against the algorithms of PyTorch's documentation written out in float64."""

import copy
import pickle

import numpy as np
import pytest

import mxdnn
from mxdnn.optim import SGD, AdamW


def sgd(p, gradients, rates, momentum=0.0, weight_decay=0.0):
    buffer = None
    for g, lr in zip(gradients, rates):
        g = g + weight_decay * p
        buffer = g if buffer is None else momentum * buffer + g
        p = p - lr * buffer
    return p


def adamw(p, gradients, rates, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
    m = v = 0
    for t, (g, lr) in enumerate(zip(gradients, rates), 1):
        p = p - lr * weight_decay * p
        m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g**2
        p = p - lr * m / (1 - betas[0] ** t) / (np.sqrt(v / (1 - betas[1] ** t)) + eps)
    return p


CASES = [
    (SGD, sgd, {}),
    (SGD, sgd, {"momentum": 0.9, "weight_decay": 0.1}),
    (AdamW, adamw, {}),
    (AdamW, adamw, {"betas": (0.5, 0.8), "eps": 0.1, "weight_decay": 0.3}),
]


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize(("kind", "formula", "settings"), CASES)
def test_steps_follow_the_formulas(kind, formula, settings, backend, normal):
    whole = mxdnn.array(normal(6, 8))
    untouched = whole[:, 1::2].to_numpy()
    params = [
        *(mxdnn.array(normal(2, 19, 3, 3), layout=tag) for tag in ("nchw", "nhwc", "nChw16c")),
        *(mxdnn.array(normal(301, 331)), mxdnn.array(2.0, "float32"), mxdnn.zeros((0, 3))),
        *(whole[:, ::2], mxdnn.asarray(normal(5)), mxdnn.array(normal(7), "float64")),
    ]
    starts, rates = [np.array(p, np.float64) for p in params], [0.1, 0.05, 0, 0.2]
    steps = [[np.asarray(normal(*p.shape), np.float64) for p in params] for _ in rates]
    optimizer = kind(params, 1.0, **settings)
    for optimizer.lr, gradients in zip(rates, steps):
        with mxdnn.options(backend=backend):
            optimizer.step(gradients)
    for param, start, gradients in zip(params, starts, zip(*steps)):
        np.testing.assert_allclose(param, formula(start, gradients, rates, **settings), atol=3e-6)
    assert np.array_equal(whole[:, 1::2], untouched)


def test_the_update_is_one_native_step_and_packed_weights_follow_it(normal):
    w, x = mxdnn.array(normal(32, 32, 3, 3)), normal(1, 32, 16, 16)
    model = mxdnn.compile(lambda x: mxdnn.convolution(x, w))
    before, optimizer = model(x).to_numpy(), SGD(model.params, 0.5)
    gradients = {"param0": w.copy()}
    with mxdnn.profile() as ran:
        optimizer.step(gradients)
    assert [(step.op, step.impl) for step in ran.steps] == [("sgd", "mxdnn:optimizer")]
    np.testing.assert_allclose(model(x), before / 2, atol=1e-4)


def test_a_gradient_may_be_another_parameter():
    a, b = mxdnn.array([1.0], "float32"), mxdnn.array([4.0], "float32")
    SGD([a, b], 0.5).step([b, a])
    assert (a.item(), b.item()) == (-1, 3.5)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({}, r"no gradient for the parameters \['b'\]"),
        ({"b": [1, 1], "c": [1]}, r"no parameter for the gradients \['c'\]"),
        ({"b": [1]}, r"gradients\['b'\] has shape \(1,\), expected \(2,\)"),
        ({"b": None}, r"gradients\['b'\]: got None"),
        ({"b": [1j, 1]}, "expected reals"),
        ({"b": [1, np.nan]}, r"gradients\['b'\] holds a NaN"),
        ({"b": [-np.inf, 1]}, "or an infinity"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bad_gradient_changes_nothing(dtype, bad, message):
    optimizer = AdamW({"a": mxdnn.zeros(3), "b": mxdnn.zeros(2, dtype)})
    before = pickle.dumps(optimizer)
    with pytest.raises(mxdnn.Error, match=f"AdamW.step: .*{message}"):
        optimizer.step({"a": np.ones(3), **bad})
    assert pickle.dumps(optimizer) == before


def test_bad_arguments_are_refused():
    w = mxdnn.zeros((2, 2))
    for call, message in [
        (lambda: SGD([], 0.1), "empty"),
        (lambda: SGD(w, 0.1), "expected a list or a mapping"),
        (lambda: SGD([np.ones(2)], 0.1), "mxdnn.array"),
        (lambda: SGD([mxdnn.zeros(2, "int8")], 0.1), "expected floats"),
        (lambda: SGD([w, w.T], 0.1), "share elements"),
        (lambda: SGD([w[0], w[1]], -1), "lr=-1"),
        (lambda: AdamW([w], betas=(0.9, 1)), "betas"),
        (lambda: AdamW([w]).step({0: w}), "expected a list"),
        (lambda: mxdnn.compile(lambda x: SGD([w], 1).step([w]))(w), "outside compiled"),
    ]:
        with pytest.raises(mxdnn.Error, match=message):
            call()


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), copy.deepcopy])
@pytest.mark.parametrize(("kind", "_", "settings"), CASES[1::2])
@pytest.mark.parametrize("layout", ["ab", "AB8b8a"])
def test_training_resumes_from_a_model_and_its_optimiser(layout, kind, _, settings, clone, normal):
    w, x = mxdnn.array(normal(3, 4), layout=layout), normal(5, 3)

    def train(model, optimizer):
        step = mxdnn.value_and_grad(lambda _: mxdnn.cross_entropy(model(x), [0, 1, 2, 3, 0]))
        for _ in range(2):
            optimizer.step(step(optimizer.params)[1])
        return model(x)

    model = mxdnn.compile(lambda x: x @ w)
    model(x)
    optimizer = kind(model.params, 0.1, **settings)
    halfway = train(model, optimizer)
    optimizer.lr = 0.2
    restored, apart = clone((model, optimizer)), copy.copy(model)
    assert np.array_equal(train(*restored), train(model, optimizer))
    assert np.array_equal(apart(x), halfway)
    assert not np.allclose(model(x), halfway)


def test_the_first_format_opens_and_a_later_one_is_refused():
    state = {
        "kind": "SGD",
        "params": [mxdnn.zeros(1)],
        "settings": {"lr": 0.5, "momentum": 0.5, "weight_decay": 0.0},
        "steps": 1,
        "moments": [[np.float32([4])]],
    }
    optimizer = mxdnn._unpickle_optimizer(1, state)
    optimizer.step([[1]])
    assert optimizer.params[0].item() == -1.5
    with pytest.raises(mxdnn.UnsupportedError, match="upgrade"):
        mxdnn._unpickle_optimizer(2, state)

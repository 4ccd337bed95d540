"""The gradients of a model's own parameters, and `has_aux`."""

import copy
import pickle

import checkpoints
import numpy as np
import pytest
from onnx_graphs import write

import mxdnn

GRAPH = """(float[n, 3] x) => (float[n, 4] y) {
    h = MatMul(x, w)  z = BatchNormalization(h, gamma, beta, mean, var)  y = Tanh(z) }"""


def formula(x, w, gamma, beta, mean, var):
    return np.tanh((x @ w - mean) / np.sqrt(var + 1e-5) * gamma + beta)


def differences(function, array):
    result = np.empty(array.shape)
    for index in np.ndindex(array.shape):
        step = np.zeros(array.shape)
        step[index] = 1e-6
        result[index] = (function(array + step) - function(array - step)) / 2e-6
    return result


@pytest.fixture
def weights(normal):
    vectors = dict(zip(("gamma", "beta", "mean"), normal(3, 4)))
    return {"w": normal(3, 4), **vectors, "var": abs(normal(4)) + 1}


@pytest.fixture
def model(tmp_path, weights):
    return mxdnn.load(write(tmp_path, GRAPH, **weights))


def by_value_and_grad(model, params, x):
    return mxdnn.value_and_grad(lambda _, x: model(x).sum())(params, x)[1]


def by_vjp(model, params, x):
    y, pullback = mxdnn.vjp(lambda _, x: model(x), params, x)
    return pullback(np.ones(y.shape, np.float32))[0]


def in_a_compiled_step(model, params, x):
    step = mxdnn.compile(lambda x: list(by_value_and_grad(model, params, x).values()))
    return dict(zip(params, step(x)))


def through_a_compiled_model(model, params, x):
    return by_value_and_grad(mxdnn.compile(lambda x: model(x)), params, x)


@pytest.mark.parametrize("names", [["w"], ["beta", "var"], ["w", "gamma", "beta", "mean", "var"]])
@pytest.mark.parametrize(
    "way", [by_value_and_grad, by_vjp, in_a_compiled_step, through_a_compiled_model]
)
def test_any_subset_gets_its_true_gradients(way, names, model, weights, normal):
    x = normal(5, 3)
    gradients = way(model, {name: model.params[name] for name in names}, x)
    for name in names:
        expected = differences(
            lambda a, n=name: formula(x, **weights | {n: a}).sum(), weights[name]
        )
        np.testing.assert_allclose(gradients[name], expected, atol=1e-4)
    np.testing.assert_allclose(model(x), formula(x, **weights), atol=1e-5)


def test_a_parameter_that_is_also_used_directly_gets_the_sum(model, weights, normal):
    x, w = normal(5, 3), model.params["w"]
    _, gradient = mxdnn.value_and_grad(lambda w: model(x).sum() + (w * w).sum())(w)
    np.testing.assert_allclose(gradient, by_vjp(model, w, x) + 2 * weights["w"], atol=1e-5)


def test_an_array_that_a_plain_function_closes_over_stays_a_constant(normal):
    w = mxdnn.array(normal(3))
    assert np.array_equal(mxdnn.value_and_grad(lambda p: (p * w).sum())(w)[1], w)


def test_a_model_whose_parameters_are_not_passed_still_gives_arrays(model, normal):
    x = normal(5, 3)
    for teacher in model, mxdnn.compile(lambda x: model(x)):
        step = mxdnn.value_and_grad(lambda p, teacher: (p * np.sort(teacher(x))).sum())
        np.testing.assert_allclose(step(normal(5, 4), teacher)[1], np.sort(model(x)), atol=1e-6)


def test_steps_share_one_plan(model, normal, programs):
    for _ in range(3):
        by_value_and_grad(model, model.params, normal(5, 3))
    assert len(programs) == 1


VIEWS = {
    "itself": lambda w: w,
    "transposed": lambda w: w.T,
    "reshaped": lambda w: w.reshape(2, 8),
    "sliced": lambda w: w[1:, ::-2],
}


@pytest.mark.parametrize("passed", VIEWS)
@pytest.mark.parametrize("used", VIEWS)
def test_a_compiled_model_may_use_any_view_of_a_parameter(used, passed, normal):
    values = normal(4, 4)
    w, x = mxdnn.array(values), normal(*VIEWS[used](values).shape)
    model = mxdnn.compile(lambda x: x * VIEWS[used](w))
    expected = differences(lambda w: (x * VIEWS[used](w)).sum(), values)
    value, gradient = mxdnn.value_and_grad(lambda _: model(x).sum())(VIEWS[passed](w))
    np.testing.assert_allclose(value, (x * VIEWS[used](values)).sum(), atol=1e-5)
    np.testing.assert_allclose(gradient, VIEWS[passed](expected), atol=1e-5)
    assert len(model.params) == 1


def test_copied_arrays_and_pickled_models_have_gradients(normal):
    w, x = normal(3, 4), normal(5, 3)
    model = mxdnn.compile(lambda x: x @ w)
    model(x)
    for each in model, pickle.loads(pickle.dumps(model)):
        gradients = by_value_and_grad(each, each.params, x)
        np.testing.assert_allclose(gradients["param0"], x.T @ np.ones((5, 4)), atol=1e-5)


def test_what_leads_to_a_compiled_models_input_is_not_its_parameter(normal):
    model, scale = mxdnn.compile(mxdnn.tanh), normal(3)
    mxdnn.vjp(lambda x: model(x * scale), normal(3))
    assert not model.params


@pytest.mark.parametrize("name", ["made-residual", "made-gluon-export"])
def test_a_checkpoints_gradients_predict_what_a_write_does(name, normal):
    model = checkpoints.load_quietly(checkpoints.symbol_of(name), checkpoints.params_of(name))
    inputs, (y,) = checkpoints.case_of(name)
    dy = normal(*y.shape)
    (gradients,) = mxdnn.vjp(lambda _: model(**inputs), model.params)[1](dy)
    nudges = {key: 1e-4 * normal(*a.shape) * a.to_numpy() for key, a in model.params.items()}
    values = []
    for scale in 1, -2:
        for key, nudge in nudges.items():
            model.params[key] += scale * nudge
        values.append(np.vdot(model(**inputs), dy.astype(np.float64)))
    terms = np.array([np.vdot(gradients[key], nudge) for key, nudge in nudges.items()])
    assert abs((values[0] - values[1]) / 2 - terms.sum()) < 0.02 * np.linalg.norm(terms)


def test_a_gradient_that_cannot_be_had_raises(model, normal):
    x, w = normal(5, 3), mxdnn.array(normal(3))
    with pytest.raises(mxdnn.ParameterError, match="not copies"):
        by_value_and_grad(model, {name: a.copy() for name, a in model.params.items()}, x)
    with pytest.raises(mxdnn.ParameterError, match="passed twice"):
        by_value_and_grad(model, [model.params["w"]] * 2, x)
    doubling = mxdnn.compile(lambda x: x * (w * 2))
    doubling(x)
    with pytest.raises(mxdnn.UnsupportedError, match="with no symbol"):
        by_value_and_grad(doubling, w, x)
    with pytest.raises(mxdnn.UnsupportedError, match=r"makes 'param0'.* anew"):
        by_value_and_grad(doubling, doubling.params, x)
    with pytest.raises(mxdnn.UnsupportedError, match="one within the other"):
        mxdnn.vjp(lambda _: by_value_and_grad(model, model.params, x), model.params)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_aux_comes_back_in_its_form_and_adds_no_gradient(is_compiled, normal):
    def loss(w, x):
        return (w * x).sum(), {"best": (w * x).argmax(), "more": [w * w, "text", 3, None]}

    def step(w, x):
        (value, aux), gradient = mxdnn.value_and_grad(loss, has_aux=True)(w, x)
        assert aux["more"][1:] == ["text", 3, None]
        return value, aux["best"], aux["more"][0], gradient

    w, x = normal(2, 5)
    results = (mxdnn.compile(step) if is_compiled else step)(w, x)
    for result, expected in zip(results, [w @ x, np.argmax(w * x), w * w, x], strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_a_result_of_the_wrong_form_is_explained(normal):
    with pytest.raises(mxdnn.ParameterError, match=r"expected \(loss, aux\)"):
        mxdnn.value_and_grad(mxdnn.sum, has_aux=True)(normal(2))
    with pytest.raises(mxdnn.ShapeError, match="has_aux=True"):
        mxdnn.value_and_grad(lambda w: (w.sum(), w))(normal(2))


BRANCH = """y = If(go) <then_branch = a () => (float[n, 3] p) { p = Mul(h, inner) },
                        else_branch = b () => (float[n, 3] q) { q = Neg(h) }>"""
CONTROL_FLOW = {
    "if": BRANCH,
    "loop": """y = Loop(trips, go, h) <body = c (int64 i, bool on, float[n, 3] v)
        => (bool still, float[n, 3] u) { still = Identity(on)  u = Mul(v, inner) }>""",
    "nested": f"""y = Loop(trips, go, h) <body = c (int64 i, bool on, float[n, 3] v)
        => (bool still, float[n, 3] u) {{ still = Identity(on)  u{BRANCH[1:]} }}>""",
}


@pytest.mark.parametrize("way", [by_value_and_grad, through_a_compiled_model])
@pytest.mark.parametrize("kind", CONTROL_FLOW)
def test_a_parameter_within_control_flow_raises_and_one_after_it_does_not(
    kind, way, tmp_path, normal
):
    graph = f"""(float[n, 3] x) => (float[n, 3] z) {{
        h = Abs(x)  total = ReduceSum<keepdims = 0>(h)  go = Cast<to = 9>(total)
        {CONTROL_FLOW[kind]}  z = Mul(y, head) }}"""
    x, inner = normal(5, 3), normal(3)
    model = mxdnn.load(write(tmp_path, graph, inner=inner, head=normal(3), trips=np.int64(1)))
    with pytest.raises(mxdnn.UnsupportedError, match="within an If or a Loop"):
        way(model, model.params, x)
    gradient = way(model, model.params["head"], x)
    np.testing.assert_allclose(gradient, (abs(x) * inner).sum(0), atol=1e-5)


@pytest.mark.parametrize("layout", ["ab", "ba"])
@pytest.mark.parametrize("used", VIEWS)
@pytest.mark.parametrize("takes_params", [False, True])
def test_a_checkpoint_goes_on_training_through_views(takes_params, used, layout, normal):
    w = mxdnn.array(normal(4, 4), layout=layout)
    x = normal(*VIEWS[used](w).shape)
    model = mxdnn.compile(lambda x: (x * VIEWS[used](w)) ** 2)
    model(x)
    original = model, mxdnn.optim.SGD(model.params if takes_params else [w], 0.1, momentum=0.9)
    before, restored = model(x), pickle.loads(pickle.dumps(original))
    for each, optimizer in (original, restored) * 2:
        optimizer.step(by_value_and_grad(each, optimizer.params, x))
    assert not np.allclose(model(x), before)
    np.testing.assert_allclose(restored[0](x), model(x), atol=1e-5)


def test_tied_weights_stay_tied_in_a_copy(normal):
    w, x = mxdnn.array(normal(3, 4)), normal(5, 3)
    model = mxdnn.compile(lambda x: x @ w @ w.T)
    expected = 4 * np.asarray(model(x))
    for copied in pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model):
        copied.params["param0"] *= 2
        np.testing.assert_allclose(copied(x), expected, atol=1e-4)


def test_many_wrong_names_get_a_short_message(model):
    with pytest.raises(mxdnn.ParameterError, match=r"'n11', and 288 more\] by name"):
        model({f"n{number}": 0 for number in range(300)})

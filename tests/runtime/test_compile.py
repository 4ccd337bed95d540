from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from corpus import assert_close

import mxdnn
from mxdnn._native.buffer import held_bytes
from mxdnn._runtime.runner import PLAN_LIMIT

NAMES = ["weight", "gamma", "beta", "mean", "var"]


@pytest.fixture
def arrays(normal):
    return dict(zip(NAMES, [normal(16, 16, 3, 3) / 12, *normal(3, 16), abs(normal(16)) + 0.5]))


def block(arrays):
    weight, *vectors = arrays.values()
    return lambda x: mxdnn.relu(
        0.5 * mxdnn.batch_norm(mxdnn.convolution(x, weight, pad=1), *vectors)
    )


def test_each_signature_is_traced_and_planned_once(normal, programs):
    traced = []

    @mxdnn.compile
    def model(x):
        traced.append(x.shape)
        return x.reshape(len(x), -1) * 2

    for shape in [(2, 3, 4), (5, 1)] * 3:
        x = normal(*shape)
        assert_close(model(x), 2 * x.reshape(len(x), -1))
    assert traced == [(2, 3, 4), (5, 1)]
    assert len(programs) == 2


def test_plans_are_cached_within_bounds(normal):
    model = mxdnn.compile(mxdnn.relu)
    for size in range(3 * PLAN_LIMIT):
        assert model(normal(size)).shape == (size,)
    assert len(model._runner._plans) <= PLAN_LIMIT
    assert len(model._runner.signatures) <= PLAN_LIMIT


def test_inputs_are_matched_as_the_function_takes_them(normal):
    a, b, c = normal(3, 2)
    model = mxdnn.compile(lambda x, y, *more, scale=2: scale * mxdnn.add_n(x, -y, *more))
    assert model.inputs == ["x", "y"]
    assert_close(model(y=a, x=b), 2 * (b - a))
    assert_close(model(a, b, c, scale=3.0), 3 * (a - b + c))
    with pytest.raises(mxdnn.ParameterError, match="'y'"):
        model(a)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_images_are_cast_to_float32(dtype):
    y = mxdnn.compile(lambda x: x * 2)(np.array([200, 3], dtype))
    np.testing.assert_array_equal(y, np.float32([400, 6]), strict=True)


def test_every_output_is_an_array_of_its_own(normal):
    x, weight = normal(3), mxdnn.zeros(3)
    model = mxdnn.compile(lambda x: (x, y := x + 1, y, y[::-1], weight))
    expected, first = [x.copy(), x + 1, x + 1, x[::-1] + 1, np.zeros(3)], model(x)
    for position, output in enumerate(model(x)):
        assert_close(output, expected[position])
        output[...] = np.nan
    model(-x)
    assert_close(first, expected)
    assert_close(model(x), expected)


def test_numpy_arrays_are_copied_once_for_every_size(arrays, normal):
    model, original = mxdnn.compile(block(arrays)), block({n: a.copy() for n, a in arrays.items()})
    for size in (5, 5, 7):
        x = normal(1, 16, size, size)
        assert_close(model(x), original(x))
        for array in arrays.values():
            array *= 2


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("through", [lambda a: a, lambda a: a[3:], np.asarray])
def test_writes_reach_folded_parameters(name, through, arrays, normal, programs):
    arrays[name] = mxdnn.array(arrays[name])
    model, x = mxdnn.compile(block(arrays)), normal(1, 16, 5, 5)
    model(x)
    target = through(arrays[name])
    for _ in range(2):
        target *= 2
        assert_close(model(x), block(arrays)(x))
    assert len(programs) == 1


def test_params_can_be_written_by_name(normal):
    weight, x = normal(3, 2), normal(4, 3)
    model = mxdnn.compile(lambda x: x @ weight + 1)
    model(x)
    (name,) = model.params
    model.params[name] = 2 * weight
    assert_close(model(x), 2 * x @ weight + 1)
    assert_close(model(x[:1]), 2 * x[:1] @ weight + 1)
    assert_close(model.symbol.bind({"x": x}).forward()[0], 2 * x @ weight + 1)


@pytest.mark.parametrize(
    "derive",
    [lambda w: w * 2, lambda w: w.T, np.tanh, np.sin, lambda w: w / w.max(), lambda w: w * w[0, 0]],
)
def test_writes_reach_what_the_function_computes_eagerly(derive, normal):
    weight, x = mxdnn.array(normal(3, 3)), normal(2, 3)
    model = mxdnn.compile(lambda x: x @ derive(weight))
    for _ in range(3):
        assert_close(model(x), x @ derive(weight.to_numpy()))
        weight += 1


def test_constants_are_folded_once_and_shared_across_sizes(arrays, normal):
    model = mxdnn.compile(block(arrays))
    images = [normal(batch, 16, 6, 6) for batch in range(2, 10)]
    mxdnn.clear_caches()
    model(images[0])
    for_one = held_bytes()[1]
    for x in images:
        model(x)
    with mxdnn.profile() as ran:
        for x in images:
            model(x)
    assert {step.op for step in ran.steps} <= {"convolution", "reorder"}
    assert 0 < held_bytes()[1] <= 2 * for_one


def test_a_model_runs_on_several_threads(arrays, normal):
    model = mxdnn.compile(block(arrays))
    images = [normal(1, 16, 6, 4 + n % 3) for n in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(images, pool.map(model, images)):
            assert_close(y, block(arrays)(x))


def test_models_nest(normal):
    inner, x = mxdnn.compile(lambda x: (x + 1, 2 * x)), normal(3)
    with pytest.raises(mxdnn.ParameterError, match="has 2 outputs"):
        inner.symbol.bind({"x": x})
    assert_close(mxdnn.compile(lambda x: mxdnn.multiply(*inner(x)))(x), (x + 1) * 2 * x)
    assert_close(inner.symbol.bind({"x": x}).forward(), [x + 1, 2 * x])
    assert_close(inner(mxdnn.variable("y"))[1].bind({"y": x}).forward(), [2 * x])


def test_a_compiled_batch_norm_trains(normal):
    x, ones, mean, var = normal(8, 3), np.ones(3, np.float32), mxdnn.zeros(3), mxdnn.zeros(3)
    model = mxdnn.compile(
        lambda x: mxdnn.batch_norm(x, ones, ones, mean, var, momentum=0.5, training=True)
    )
    model(x)
    model(x)
    assert_close([mean, var], [0.75 * x.mean(0), 0.75 * x.var(0)])


def test_each_backend_takes_its_own_path(arrays, normal, steps_of):
    model, x = mxdnn.compile(block(arrays)), normal(1, 16, 5, 5)
    for backend in ("auto", "numpy", "onednn", "auto"):
        with mxdnn.options(backend=backend):
            (step,) = (step for step in steps_of(model, x) if step.op != "reorder")
            assert (step.impl == "numpy") == (backend == "numpy")
            assert_close(model(x), block(arrays)(x))


def test_nodes_return_to_onednn_after_a_fallback(arrays, normal, steps_of):
    def function(x):
        return block(arrays)(mxdnn.lrn(block(arrays)(x), size=2))

    model, x = mxdnn.compile(function), mxdnn.array(normal(1, 16, 5, 5), layout="nChw8c")
    steps = [step for step in steps_of(model, x) if step.op != "reorder"]
    layers = [step for step in steps if step.op != "activation"]  # oneDNN's relu would drop a NaN
    assert [step.impl == "numpy" for step in layers] == [False, True, False]
    assert [step for step in steps if step.reason] == [layers[1]]
    assert_close(model(x), function(x))
    with mxdnn.options(backend="onednn"), pytest.raises(mxdnn.UnsupportedError, match="'lrn0'"):
        model(x)


def test_check_mode_covers_both_passes_and_names_the_node(arrays, normal, steps_of):
    model, x = mxdnn.compile(lambda x: block(arrays)(mxdnn.softmax(x))), normal(1, 16, 5, 5)
    with mxdnn.options(check=True):
        for function in (model, mxdnn.vjp(model, x)[1]):
            assert sum(step.op == "check" for step in steps_of(function, x)) >= 2
        x[0, 0, 0, 0] = np.nan
        with pytest.raises(mxdnn.CheckError, match=r"softmax0.*NaN"):
            model(x)


def test_a_weight_that_is_folded_twice_is_kept_twice(arrays, normal, steps_of):
    first, second = block(arrays), block(arrays | {"gamma": normal(16)})
    model, x = mxdnn.compile(lambda x: second(first(x))), normal(1, 16, 5, 5)
    assert_close(model(x), second(first(x)))
    assert {step.op for step in steps_of(model, x)} <= {"convolution", "reorder"}

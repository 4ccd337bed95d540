import itertools

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

x, w, b = map(mxdnn.variable, "xwb")
CONVOLUTION = mxdnn.convolution(x, w, b, pad=1)


@pytest.fixture
def args(normal):
    return {"x": normal(2, 16, 5, 5), "w": normal(20, 16, 3, 3), "b": normal(20)}


def convolved(args):
    with mxdnn.options(backend="numpy"):
        return mxdnn.convolution(args["x"], args["w"], args["b"], pad=1)


def reference_gradients(args, dy):
    with mxdnn.options(backend="numpy"):
        _, pullback = mxdnn.vjp(lambda *a: mxdnn.convolution(*a, pad=1), *args.values())
        return {name: gradient.to_numpy() for name, gradient in zip(args, pullback(dy))}


def test_numpy_arrays_are_copied(args, normal):
    shift = normal(20, 1, 1)
    executor, expected = (CONVOLUTION + shift).bind(args), convolved(args) + shift
    for array in (*args.values(), shift):
        array[...] = 0
    assert_close(executor.forward()[0], expected)


@pytest.mark.parametrize("wrap", [mxdnn.array, mxdnn.asarray])
@pytest.mark.parametrize("name", "xwb")
@pytest.mark.parametrize("through", [lambda a: a, lambda a: a[1:], np.asarray])
def test_writes_to_layout_arrays_are_followed(args, wrap, name, through):
    args[name] = wrap(args[name])
    executor = CONVOLUTION.bind(args)
    executor.forward()
    target = through(args[name])
    for _ in range(2):
        target *= 2
        assert_close(executor.forward()[0], convolved(args))


def test_bound_arrays_can_be_written_by_name(args):
    executor = CONVOLUTION.bind(args)
    executor.forward()
    executor.args["w"] *= 2
    executor.args["b"] = np.zeros(20)
    assert_close(executor.forward()[0], convolved(args | {"w": 2 * args["w"], "b": 0 * args["b"]}))
    with pytest.raises(mxdnn.ShapeError, match="'b' has shape"):
        executor.args["b"] = np.zeros(3)


def test_forward_takes_new_inputs_of_any_shape(args, normal, programs):
    executor = CONVOLUTION.bind({"w": args["w"], "b": args["b"]}, {"x": "write"})
    for shape in [(1, 16, 4, 4), (3, 16, 7, 2)] * 3:
        args["x"] = normal(*shape)
        assert_close(executor.forward(x=args["x"])[0], convolved(args))
        assert executor.grads["x"].shape == shape
    assert len(programs) == 2
    assert_close(executor.forward()[0], convolved(args))


def test_a_new_input_leaves_the_bound_array_alone(normal):
    bound = mxdnn.zeros(3)
    mxdnn.relu(x).bind({"x": bound}).forward(x=normal(3))
    assert not bound.any()


def test_a_refused_input_is_not_kept(args, normal):
    executor = CONVOLUTION.bind(args)
    with pytest.raises(mxdnn.ShapeError, match="node 'convolution0'"):
        executor.forward(x=normal(1, 3, 5, 5))
    assert_close(executor.forward()[0], convolved(args))


@pytest.mark.parametrize("grad_req", ["null", "write"])
def test_statistics_are_updated_once_and_only_in_training(grad_req, normal):
    data, gamma, beta = normal(4, 3, 5, 5), normal(3), normal(3)
    mean, var = mxdnn.zeros(3), mxdnn.array(np.ones(3, np.float32))
    y = mxdnn.batch_norm(x, w, b, mxdnn.variable("mean"), var, momentum=0.75, training=True)
    executor = y.bind({"x": data, "w": gamma, "b": beta, "mean": mean}, grad_req)
    expected = [np.zeros(3, np.float32), np.ones(3, np.float32)]
    for training in (False, True, True, False):
        wanted = mxdnn.batch_norm(data, gamma, beta, *expected, momentum=0.75, training=training)
        assert_close(executor.forward(training=training)[0], wanted)
        for _ in range(2 * (grad_req == "write")):
            executor.backward()
        assert_close([mean, var], expected)
    assert_close(mean, (1 - 0.75**2) * data.mean((0, 2, 3)))


def test_statistics_cannot_be_computed_values(normal):
    y = mxdnn.batch_norm(x, w, w, 2 * w, w, training=True)
    with pytest.raises(mxdnn.ParameterError, match=r"node 'batch_norm0'.*in place"):
        y.bind({"x": normal(2, 3), "w": normal(3)}).forward(training=True)


@pytest.mark.parametrize("requests", list(itertools.product(["null", "write", "add"], repeat=3)))
def test_each_gradient_follows_its_own_request(requests, args, normal):
    requests, dy = dict(zip(args, requests)), normal(2, 20, 5, 5)
    executor = CONVOLUTION.bind(args, requests)
    assert list(executor.grads) == [name for name in args if requests[name] != "null"]
    for name, gradient in executor.grads.items():
        gradient[...] = 7 if requests[name] == "add" else np.nan
    executor.forward(training=True)
    executor.backward([dy])
    executor.backward(dy)
    expected = reference_gradients(args, dy)
    for name, gradient in executor.grads.items():
        assert_close(
            gradient, 7 + 2 * expected[name] if requests[name] == "add" else expected[name]
        )
    for name, array in args.items():
        np.testing.assert_array_equal(executor.args[name], array)


@pytest.mark.parametrize("training", [False, True])
def test_out_grads_default_to_ones(training, args):
    executor = CONVOLUTION.bind(args, "write")
    executor.forward(training)
    executor.backward()
    for name, expected in reference_gradients(args, np.ones((2, 20, 5, 5))).items():
        assert_close(executor.grads[name], expected)


def test_out_grads_may_be_plain_numbers():
    for symbol, out_grads in [(3 * x, [2, 2]), (3 * x, [[2, 2]]), (3 * x.sum(), [2])]:
        executor = symbol.bind({"x": mxdnn.zeros(2)}, "write")
        executor.forward()
        executor.backward(out_grads)
        assert executor.grads["x"].tolist() == [6, 6]


def test_a_variable_used_twice_sums_its_gradients(normal):
    data = normal(3, 3)
    executor = (x * mxdnn.variable("x") + x.T).bind({"x": data}, "write")
    executor.forward(training=True)
    executor.backward()
    assert_close(executor.grads["x"], 2 * data + 1)


@pytest.mark.parametrize("layout", [None, "nhwc", "nChw8c", "nChw16c"])
def test_two_backward_passes_after_one_max_pool_agree(layout, rng, normal):
    data, dy = rng.permutation(720).reshape(1, 20, 6, 6).astype(np.float32), normal(1, 20, 3, 3)
    executor = mxdnn.pooling(x, kernel=2, stride=2).bind(
        {"x": mxdnn.array(data, layout=layout)}, "write"
    )
    (y,) = executor.forward(training=True)
    cells = np.ones((2, 2), np.float32)
    for _ in range(2):
        executor.backward(dy)
        assert_close(executor.grads["x"], (data == np.kron(y, cells)) * np.kron(dy, cells))


@pytest.mark.parametrize("symbol", [x, x[0], mxdnn.relu(x), mxdnn.softmax(x).reshape(-1), w + w])
@pytest.mark.parametrize("training", [False, True])
def test_outputs_belong_to_the_caller(symbol, training, normal):
    first, second = normal(2, 4, 8)
    name = symbol.inputs[0]
    executor = symbol.bind({name: first}, "write")
    (y,) = executor.forward(training)
    kept, dy = y.to_numpy(), normal(*y.shape)
    executor.backward(dy)
    gradient = executor.grads[name].to_numpy()

    (scribbled,) = executor.forward(training)
    scribbled[...] = -5
    executor.backward(dy)
    np.testing.assert_array_equal(executor.grads[name], gradient)
    np.testing.assert_array_equal(executor.forward(training)[0], kept)
    executor.forward(training, **{name: second})
    np.testing.assert_array_equal(y, kept)


def test_an_empty_batch_gives_zero_weight_gradients(normal):
    args = {"x": normal(0, 3, 5, 5), "w": normal(4, 3, 3, 3), "b": normal(4)}
    executor = mxdnn.pooling(mxdnn.relu(CONVOLUTION), kernel=2).bind(args, "write")
    for gradient in executor.grads.values():
        gradient[...] = np.nan
    assert executor.forward(training=True)[0].shape == (0, 4, 4, 4)
    executor.backward()
    for name, array in args.items():
        np.testing.assert_array_equal(executor.grads[name], np.zeros_like(array), strict=True)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda args: CONVOLUTION.bind(list(args)), "expected a dict"),
        (lambda args: CONVOLUTION.bind(args | {"z": 1}), "no variable 'z'"),
        (lambda args: CONVOLUTION.bind(args, {"z": "add"}), "no variable 'z'"),
        (lambda args: CONVOLUTION.bind(args, "inplace"), "grad_req='inplace'"),
        (lambda args: CONVOLUTION.bind({}).forward(x=args["x"]), "given for 'w', 'b'"),
        (lambda args: CONVOLUTION.bind(args).forward(z=1), "no variable 'z'"),
        (lambda args: CONVOLUTION.bind(args).forward(args["x"]), "training"),
        (lambda args: CONVOLUTION.bind(args, "write").backward(), "no forward pass"),
    ],
)
def test_bad_arguments_are_refused(attempt, message, args):
    with pytest.raises(mxdnn.ParameterError, match=message):
        attempt(args)


def test_refused_out_grads_leave_the_gradients_alone(args, normal):
    executor = CONVOLUTION.bind(args, "add")
    executor.forward(training=True)
    with pytest.raises(mxdnn.ShapeError, match=r"has shape \(2, 20\)"):
        executor.backward(normal(2, 20))
    with pytest.raises(mxdnn.ParameterError, match="2 arrays, expected 1"):
        executor.backward([normal(2, 20, 5, 5)] * 2)
    assert not any(gradient.any() for gradient in executor.grads.values())


def test_a_graph_may_be_ten_thousand_nodes_deep():
    y = x
    for _ in range(2500):
        y = mxdnn.relu(y * w + b).T
    data = np.float32([[1, 2], [3, 4]])
    executor = y.bind({"x": data, "w": np.ones_like(data), "b": np.ones_like(data)}, "write")
    assert_close(executor.forward(training=True)[0], data + 2500)
    executor.backward()
    assert_close(executor.grads["x"], np.ones((2, 2)))
    assert_close(executor.grads["b"], np.full((2, 2), 2500))

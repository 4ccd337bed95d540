import numpy as np
import pytest
from corpus import assert_close

import mxdnn

x = mxdnn.variable("x")


class Counter(mxdnn.CustomOp):
    """Multiplies by the number of times that it has run."""

    def __init__(self):
        self.seen = []

    def forward(self, x):
        self.seen.append(x)
        return x * len(self.seen)

    def backward(self, out_grads, inputs, outputs):
        return [out_grads[0] * len(self.seen)]


class Calls(mxdnn.CustomOp):
    def __init__(self, function):
        self.function = function

    def forward(self, x):
        return self.function(x)

    def backward(self, out_grads, inputs, outputs):
        return [self.function(out_grads[0])]


class SumAndProduct(mxdnn.CustomOp):
    def infer(self, a, b):
        return [a, a]

    def forward(self, a, b):
        return a + b, a * b

    def backward(self, out_grads, inputs, outputs):
        return [out_grads[0] + out_grads[1] * other for other in inputs[::-1]]


@pytest.mark.parametrize("layout", [None, "nhwc", "nChw8c", "nChw16c"])
def test_a_custom_node_sees_plain_arrays_that_it_may_keep(layout, normal, steps_of):
    counter, weight, data = Counter(), normal(20, 20, 1, 1), normal(2, 20, 3, 3)
    model = mxdnn.compile(lambda x: mxdnn.convolution(counter(mxdnn.relu(x)), weight))
    for count in (1, 2, 3):
        y = model(mxdnn.array(count * data, layout=layout))
        assert_close(y, count**2 * mxdnn.convolution(np.maximum(data, 0), weight))
    for count, seen in enumerate(counter.seen, 1):
        assert type(seen) is np.ndarray
        assert seen.flags.c_contiguous
        assert_close(seen, np.maximum(count * data, 0))
    kernels = [step.impl for step in steps_of(model, data) if step.op != "reorder"]
    assert [kernel == "numpy" for kernel in kernels] == [False, True, False]


@pytest.mark.parametrize("options", [{}, {"check": True}, {"backend": "onednn"}], ids=str)
def test_stateful_nodes_run_in_order_and_are_never_folded_or_merged(options):
    counter, w = Counter(), mxdnn.variable("w")
    first, second = counter(w), counter(w)
    executor = (x * (10 * second + first)).bind({"x": np.ones(2, "f"), "w": np.ones(1, "f")})
    with mxdnn.options(**options):
        assert [executor.forward()[0][0] for _ in range(2)] == [21, 43]


@pytest.mark.parametrize("training", [False, True])
def test_backward_does_not_run_a_stateful_node_again(training):
    counter = Counter()
    executor = (3 * counter(x)).bind({"x": np.ones(2, "f")}, "write")
    for count in (1, 2):
        executor.forward(training)
        executor.backward()
        assert len(counter.seen) == count
        assert_close(executor.grads["x"], [3 * count] * 2)


def test_a_custom_node_may_have_several_inputs_and_results(normal):
    a, b = normal(2, 3)
    total, product = SumAndProduct()(x, mxdnn.variable("y"))
    for symbol, value, slope in [(product, a * b, b), (total - product, a + b - a * b, 1 - b)]:
        executor = symbol.bind({"x": a, "y": b}, "write")
        assert_close(executor.forward(training=True)[0], value)
        executor.backward()
        assert_close(executor.grads["x"], slope)


def test_a_training_loop_with_a_custom_node_plans_once(normal, programs):
    counter, a = Counter(), normal(3)
    for count in (1, 2, 3):
        assert_close(mxdnn.value_and_grad(lambda a: counter(a).sum())(a)[1], [count] * 3)
    assert len(programs) == 1


def test_a_custom_node_may_call_mxdnn_and_even_its_own_model(normal):
    def descend(array):
        return array if array.max() > 5 else model(mxdnn.relu(array))

    model = mxdnn.compile(lambda x: Calls(descend)(x + 1) + x)
    assert_close(model(np.float32([3, 0])), [6 + 5 + 4 + 3, 3 + 2 + 1 + 0])


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (lambda array: 1 // 0, ZeroDivisionError, "by zero"),
        (lambda array: array[1:], mxdnn.ShapeError, "Calls0.*shapes"),
        (lambda array: (array, array), mxdnn.Error, "Calls0"),
        (lambda array: "text", mxdnn.Error, "Calls0"),
        (lambda array: mxdnn.softmax(array, 5), mxdnn.Error, "Calls0.*softmax"),
    ],
)
def test_the_executor_outlives_a_fault(fault, error, message, normal):
    op, data = Calls(fault), normal(3)
    executor = mxdnn.relu(op(2 * x)).bind({"x": data}, "add")
    with pytest.raises(error, match=message):
        executor.forward(training=True)
    op.function = np.negative
    assert_close(executor.forward(training=True)[0], np.maximum(-2 * data, 0))
    op.function = fault
    with pytest.raises(error, match=message):
        executor.backward()
    op.function = np.negative
    executor.backward()
    assert_close(executor.grads["x"], -2 * (data < 0))


def test_backward_is_needed_only_on_the_way_to_a_gradient(normal):
    class Double(mxdnn.CustomOp):
        def forward(self, x):
            return 2 * x

    args = {"x": normal(3), "w": normal(3)}
    y = Double()(x) * mxdnn.variable("w")
    executor = y.bind(args, {"w": "write"})
    executor.forward(training=True)
    executor.backward()
    assert_close(executor.grads["w"], 2 * args["x"])
    executor = y.bind(args, "write")
    executor.forward(training=True)
    with pytest.raises(mxdnn.UnsupportedError, match="Double does not define backward"):
        executor.backward()

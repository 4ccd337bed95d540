import operator

import numpy as np
import pytest
from corpus import assert_close

import mxdnn

x, w, b = map(mxdnn.variable, "xwb")
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow]
INDICES = [
    1,
    -1,
    (),
    np.s_[1:3],
    np.s_[:, 3:19],
    np.s_[:, 16:],
    np.s_[..., ::-2],
    np.s_[None, 1, :, None],
    np.s_[1, 2, 0, 1],
    np.s_[2:2],
    np.s_[np.int64(1), ::7],
    np.s_[[2, 0, 2]],
    np.s_[[]],
    np.s_[np.arange(4), [3, 1, 19, -1]],
    np.s_[[0, 1], :, 1, [[2], [0]]],
    np.s_[:, np.arange(20) % 3 == 0],
]


def evaluate(symbol, **args):
    (result,) = symbol.bind(args).forward()
    return result


def test_inputs_are_listed_once_in_the_order_of_use():
    assert (mxdnn.convolution(x, w, b) + mxdnn.variable("x") + np.ones(1)).inputs == ["x", "w", "b"]
    assert x.inputs == ["x"]


def test_infer_shape_follows_each_operator():
    y = mxdnn.pooling(mxdnn.convolution(x, w, pad=1, activation="relu"), kernel=2, stride=2)
    assert y.infer_shape(x=(2, 3, 8, 6), w=(5, 3, 3, 3)) == (2, 5, 4, 3)
    assert (2 * y[:, 1:]).reshape(-1, 3).T.infer_shape(x=(2, 3, 8, 6), w=(5, 3, 3, 3)) == (3, 32)
    assert x.infer_shape(x=(0, 2**31 + 1)) == (0, 2**31 + 1)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"x": (1, 2)}, "no shape was given for 'w'"),
        ({"x": (1,), "w": (1,), "z": (1,)}, "no variable 'z'"),
        ({"x": (1.5,), "w": (1,)}, "expected integers"),
        ({"x": (-1,), "w": (1,)}, "infer_shape"),
        ({"x": (2,), "w": (3,)}, r"node 'add0'.*\(2,\) and \(3,\)"),
    ],
)
def test_infer_shape_refuses(shapes, message):
    with pytest.raises(mxdnn.Error, match=message):
        (x + w).infer_shape(**shapes)


@pytest.mark.parametrize("combine", OPERATORS)
@pytest.mark.parametrize(
    "other",
    [2, 1.5, np.float32(3), np.float32([1, 2, 3]), mxdnn.array([[1], [2]], "float32")],
    ids=lambda other: type(other).__name__,
)
def test_arithmetic_takes_numbers_and_arrays_on_either_side(combine, other, normal):
    data = abs(normal(2, 3)) + 1
    for function in (lambda a: combine(a, other), lambda a: combine(other, a)):
        result = evaluate(function(x), x=data)
        assert result.dtype == np.float32
        assert_close(result, function(data))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: -a,
        lambda a: +abs(a),
        lambda a: a @ np.ones((3, 4), np.float32),
        lambda a: np.ones((4, 2), np.float32) @ a,
        lambda a: np.maximum(np.exp(a), 1).copy(),
        lambda a: a.sum(0) + a.mean() * a.max(1, keepdims=True) - a.min(),
        lambda a: np.sum(a, 0) + np.mean(a) * np.max(a, axis=1, keepdims=True) - np.min(a),
        lambda a: np.concatenate([np.transpose(a), np.reshape(a, (3, 2))]),
        lambda a: a.reshape(3, -1).transpose(1, 0).reshape((6,)),
        lambda a: (9 * a).astype("int32") * 2,
        lambda a: operator.iadd(a * 2, 1),
    ],
)
def test_numpy_expressions_mean_the_same_on_symbols(function, normal):
    data = normal(2, 3)
    result, expected = evaluate(function(x), x=data), function(data)
    assert result.dtype == expected.dtype
    assert_close(result, expected)


@pytest.mark.parametrize("layout", [None, "nhwc", "nChw8c", "nChw16c"])
@pytest.mark.parametrize("index", INDICES, ids=str)
def test_indexing_and_its_gradient_are_numpys(index, layout, normal):
    data = normal(4, 20, 3, 3)
    executor = x[index].bind({"x": mxdnn.array(data, layout=layout)}, "write")
    np.testing.assert_array_equal(executor.forward()[0], data[index], strict=True)
    dy, expected = normal(*data[index].shape), np.zeros_like(data)
    np.add.at(expected, index, dy)
    executor.backward(dy)
    assert_close(executor.grads["x"], expected)


def test_an_index_may_be_a_symbol_or_an_array_that_is_followed(normal):
    data, rows = normal(5, 2), mxdnn.array([4, 0])
    assert_close(evaluate(x[w], x=data, w=np.array([3, 3, 1])), data[[3, 3, 1]])
    executor = x[rows].bind({"x": data})
    executor.forward()
    rows[0] = 2
    assert_close(executor.forward()[0], data[[2, 0]])


def test_errors_name_the_node(normal):
    y = mxdnn.convolution(mxdnn.convolution(x, w, activation="relu"), b)
    args = {"x": normal(1, 3, 5, 5), "w": normal(4, 3, 1, 1), "b": normal(2, 5, 1, 1)}
    with pytest.raises(mxdnn.ShapeError, match=r"^node 'convolution1': convolution: weight"):
        y.bind(args)
    with pytest.raises(IndexError, match=r"^node 'index1': index: index 7 is out of bounds"):
        x[0][7].bind({"x": normal(2, 3)})


@pytest.mark.parametrize(
    ("attempt", "error"),
    [
        (lambda: mxdnn.variable(""), mxdnn.ParameterError),
        (lambda: mxdnn.variable(3), mxdnn.ParameterError),
        (lambda: x.shape, mxdnn.ShapeError),
        (lambda: list(x), TypeError),
        (lambda: bool(x), mxdnn.UnsupportedError),
        (lambda: bool(x > 0), mxdnn.UnsupportedError),
        (lambda: np.asarray(x), mxdnn.UnsupportedError),
        (lambda: np.cbrt(x), mxdnn.UnsupportedError),
        (lambda: np.sort(x), mxdnn.UnsupportedError),
        (lambda: operator.setitem(x, 0, 1), mxdnn.UnsupportedError),
        (lambda: x[::0], mxdnn.ParameterError),
        (lambda: x[True], mxdnn.UnsupportedError),
        (lambda: mxdnn.relu(x, out=np.ones(3)), mxdnn.ParameterError),
        (lambda: mxdnn.convolution(x, w, stride=0), mxdnn.ParameterError),
    ],
)
def test_what_cannot_be_traced_is_refused_at_once(attempt, error):
    with pytest.raises(error):
        attempt()


@pytest.mark.parametrize("mask", [[True, False], [[True, False]] * 3])
def test_a_mask_must_fit_its_axes(mask):
    with pytest.raises(IndexError, match=r"node 'gather0'.*boolean index did not match"):
        x[mask].infer_shape(x=(3, 3))


def test_an_index_that_is_out_of_range_at_run_time_names_its_node():
    model = mxdnn.compile(lambda x, rows: x[rows])
    with pytest.raises(IndexError, match="'gather0': index 5 is out of bounds") as raised:
        model(np.eye(3), np.array([5]))
    assert isinstance(raised.value, mxdnn.Error)
    assert np.array_equal(model(np.eye(3), np.array([-1])), [[0, 0, 1]])

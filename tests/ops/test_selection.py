"""`where`, `clip` and comparisons, on arrays and on symbols."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
VALUES = np.float32([-3, -1, 0, 0.5, 2, 100, np.nan])
BOUNDS = [(-1, 2), (None, 0.5), (0, None), (None, None), (2, -1), (-300, 300), (np.nan, 1)]
BOUNDS += [(np.float32([[0], [1]]), 2), (np.int8(0), np.int8([1] * 7))]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int64"])
@pytest.mark.parametrize(("low", "high"), BOUNDS)
def test_clip_is_numpys(dtype, low, high):
    x = (VALUES if "float" in dtype else np.arange(7)).astype(dtype)
    expected = np.clip(x, low, high)
    for function in (
        lambda x: mxdnn.clip(x, low, high),
        mxdnn.compile(lambda x: np.clip(x.astype(dtype), low, high)),
        mxdnn.compile(lambda x: x.astype(dtype).clip(min=low, max=high)),
    ):
        assert_array_equal(np.asarray(function(x)), expected, strict=True)


def test_a_variable_is_clipped_before_its_type_is_known():
    y = mxdnn.compile(lambda x: x)(VALUES)
    clipped = mxdnn.clip(mxdnn.variable("x"), -1, 2).bind({"x": y}).forward()
    assert_array_equal(np.asarray(clipped).ravel(), np.clip(VALUES, -1, 2), strict=True)


@pytest.mark.parametrize("choices", [(VALUES, 0), (1.5, VALUES), (1, 0), (True, VALUES > 1)])
def test_where_is_numpys(choices):
    condition = np.int64([[0], [7]])
    expected = np.where(condition, *choices)
    assert_array_equal(mxdnn.where(condition, *choices).to_numpy(), expected, strict=True)
    traced = mxdnn.compile(lambda condition: np.where(condition, *choices))
    assert_array_equal(np.asarray(traced(condition)), expected, strict=True)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_symbols_take_comparisons(name):
    compare, others = getattr(operator, name), VALUES[::-1].copy()

    def comparisons(x, y):
        return compare(x, y), compare(x, x), compare(x, 0.5), compare(2, x), compare(others, x)

    for got, expected in zip(
        mxdnn.compile(comparisons)(VALUES, others), comparisons(VALUES, others)
    ):
        assert_array_equal(np.asarray(got), expected, strict=True)


def test_symbols_can_still_be_looked_up():
    x, y = mxdnn.variable("x"), mxdnn.variable("y")
    assert [None, 0, "x", y, x].index(x) == 4
    assert {x: 1}.get(y) is None
    assert x != y
    assert not x != x  # noqa: SIM202


def test_a_function_may_test_an_argument_for_its_default():
    scaled = mxdnn.compile(lambda x, scale=1: x * scale if scale != 1 else x)
    assert scaled(np.float32([1, 2]), np.float32(3)).tolist() == [3, 6]


@pytest.mark.parametrize("other", [[1, 4], (1, 4), range(1, 5, 3), [[3], [4]]])
def test_symbols_are_compared_with_sequences_by_element(other):
    def comparisons(x):
        return x == other, x != other, other == x

    x = np.float32([[1, 2], [3, 4]])
    for got, expected in zip(mxdnn.compile(comparisons)(x), comparisons(x), strict=True):
        assert_array_equal(np.asarray(got), expected, strict=True)


def test_numpys_indexing_functions_on_symbols(normal):
    def picked(x):
        return np.take(x, np.argmax(x, 1), 1), x.take(x.argmin()), x.cumsum(0)

    x = normal(4, 5)
    for got, expected in zip(mxdnn.compile(picked)(x), picked(x)):
        assert_allclose(np.asarray(got), expected, 1e-6)


def test_the_gradient_of_where_goes_to_the_choice():
    x, fill = np.float32([-1, 2, 3]), np.float32([5])
    _, pullback = mxdnn.vjp(lambda x, fill: mxdnn.where(x > 0, x, fill), x, fill)
    assert [dx.tolist() for dx in pullback(np.float32([1, 10, 100]))] == [[0, 10, 100], [1]]


def test_the_gradient_of_clip_goes_to_what_was_kept():
    x, dy = np.float32([-2, 0.5, 3, 4]), np.float32([1, 10, 100, 1000])
    _, pullback = mxdnn.vjp(mxdnn.clip, x, np.float32([0]), np.float32([1]))
    assert [dx.tolist() for dx in pullback(dy)] == [[0, 10, 0, 0], [1], [1100]]
    _, pullback = mxdnn.vjp(lambda x: mxdnn.clip(x, 0, 1), x)
    assert pullback(dy)[0].tolist() == [0, 10, 0, 0]


def test_errors_name_the_operator():
    with pytest.raises(mxdnn.ShapeError, match=r"where: shapes .* cannot be broadcast"):
        mxdnn.where(np.ones(2, bool), VALUES, 0)
    with pytest.raises(mxdnn.UnsupportedError, match="two choices"):
        np.where(mxdnn.variable("x"))

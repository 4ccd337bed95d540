"""The matcher, with rules whose replacement is easy to spot."""

import itertools
import operator as python

import numpy as np
import pytest

import mxdnn
from mxdnn._ir.dim import dim
from mxdnn._ir.op import FLOAT32, Spec
from mxdnn._ir.patterns import Rule, Rules, constant, either, number, operator, varying, wildcard
from mxdnn._ir.symbol import lift, placeholder
from mxdnn._ir.walk import Constants, ordered
from mxdnn._ops.reduce import Reduce
from mxdnn._ops.sizes import from_sizes

x, y = wildcard("x"), wildcard("y")
a, b = (placeholder(Spec((2, 3), FLOAT32), name) for name in "ab")


def kinds(*outputs):
    return [getattr(node.op, "kind", node.op.name) for node in ordered(outputs) if node.op]


def fires(pattern, graph, *others, **options):
    rules = Rules(Rule(pattern, lambda x: mxdnn.activation(x, "mish"), **options))
    return kinds(rules([graph, *others])[0])[-1] == "mish"


@pytest.mark.parametrize("join", [python.add, python.mul])
def test_every_order_and_grouping(join):
    pattern = join(join(np.exp(x), np.tanh(x)), join(x, 3))
    for p, q, r, s in itertools.permutations([np.exp(a), np.tanh(a), a, 3]):
        assert fires(pattern, join(join(join(p, q), r), s))
        assert fires(pattern, join(join(p, q), join(r, s)))
        assert fires(pattern, join(p, join(join(q, r), s)))
    assert not fires(pattern, join(join(np.exp(a), np.tanh(b)), join(a, 3)))
    assert not fires(pattern, join(join(np.exp(a), np.tanh(a)), join(a, 4)))


def test_numbers_count_by_their_total():
    assert all(fires(x / 4, graph) for graph in (a * 0.25, 0.5 * a / 2, a / (np.float32(4))))
    assert not any(fires(x / 4, graph) for graph in (4 / a, a * 4, a / 0, a * 0.2501))
    assert fires(x - 3, a + -3)
    assert not fires(x - 3, 3 - a)


def test_subtraction_and_division_keep_their_sides():
    assert fires(x / np.exp(x), a / np.exp(a))
    assert not fires(x / np.exp(x), np.exp(a) / a)
    assert not fires(x / np.exp(x), a * np.exp(a))
    assert fires(x - np.exp(x) + np.tanh(x), a - (np.exp(a) - np.tanh(a)))


def test_a_wildcard_may_be_a_product_itself():
    product = a * b * 2
    assert kinds(
        *Rules(Rule(x * np.exp(x), lambda x: np.tanh(x)))([np.exp(product) * product])
    ) == [*("multiply", "multiply", "tanh")]


def test_a_number_is_never_a_parameter():
    assert fires(x * 2, a * np.array(2, "f"))
    assert not fires(x * 2, a * mxdnn.array(np.array(2, "f")))
    assert not fires(x * 2, a * placeholder(Spec((), FLOAT32), "two", np.float32(2)))


def test_a_rule_keeps_the_shape_and_the_type():
    assert not fires(x * 2, a * np.full((1, 1, 1), 2, "f"))
    assert not fires(x * 2, a * np.array(2.0))
    bytes_ = placeholder(Spec((3,), np.dtype("i1")), "bytes")
    assert not fires((x + 100) / 2, (bytes_ + 100) / 2)  # whose sum wraps around


def test_an_inner_value_with_another_reader_stays():
    inner = np.exp(a)
    assert not fires(np.tanh(np.exp(x)), np.tanh(inner), inner)
    assert not fires(np.tanh(np.exp(x)), np.tanh(inner), inner + 1)
    assert fires(np.tanh(np.exp(x)), np.tanh(inner), inner, allows_readers=True)
    assert not fires(np.exp(x) + y, inner + inner)


def test_readers_are_counted_as_rules_fire():
    rules = Rules(
        Rule(x * np.tanh(x), lambda x: np.abs(x)),
        Rule(np.log(np.abs(np.exp(x))), lambda x: np.sqrt(x)),
    )
    inner = np.exp(a)
    assert kinds(*rules([np.log(inner * np.tanh(inner))])) == ["sqrt"]
    rules = Rules(Rule(np.abs(x), lambda x: x), Rule(np.tanh(np.exp(x)), lambda x: np.sqrt(x)))
    same = np.abs(inner)
    assert kinds(*rules([np.tanh(same)])) == ["sqrt"]
    assert kinds(*rules([np.tanh(same), same + 1])) == ["exp", "tanh", "add"]


def test_constants_and_free_sizes():
    weights, size = lift(mxdnn.array(np.ones(3, "f"))), from_sizes([dim("n")], (), FLOAT32)
    assert fires(x * constant("c"), a * (weights + 1))
    assert not any(fires(x * constant("c"), a * other) for other in (b, size, weights * size))
    assert not fires(np.exp(varying("x")), np.exp(weights))
    assert size not in Constants()


def test_what_is_bound():
    seen = []
    pattern = either(np.exp(x), operator("total", Reduce, x, where=lambda op: op.keepdims))
    rules = Rules(Rule(pattern * number("k"), lambda k: seen.append(k)))
    rules([np.exp(a) * 2, a.sum(0, keepdims=True) * 3, a.sum(0) * 4, np.exp(a) * b])
    assert seen == [2, 3]
    for axis in (0, 1):
        mean = a - a.mean(axis, keepdims=True)
        pattern = x - operator("mean", Reduce, ...)
        assert fires(pattern, mean, when=lambda mean: mean.op.axes == (1,)) == bool(axis)


def test_it_looks_no_further_back_than_the_inputs():
    inner = np.exp(a)
    rules = Rules(Rule(np.tanh(np.exp(x)), lambda x: x))
    assert rules([result := np.tanh(inner)], [inner]) == [result]


def test_a_long_product_takes_no_recursion():
    product = a
    for _ in range(3000):
        product = product * 1.5
    assert not fires(x * np.exp(x) * 2, product)

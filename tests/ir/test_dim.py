"""Expressions in sizes, against the same arithmetic on integers."""

import functools
import math
import operator
import random

import numpy as np
import pytest

import mxdnn
from mxdnn._ir import dim as dims
from mxdnn._ir.dim import Scale, dim, evaluate
from mxdnn._ir.guards import Guards, conditionally, guarding, may_equal, mismatch, violated

n, h, w = map(dim, "nhw")

FUNCTIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)),
    *((f, f) for f in (operator.lt, operator.le, operator.gt, operator.ge)),
    (dims.maximum, max),
    (dims.minimum, min),
    (dims.unequal, operator.ne),
]


@pytest.mark.parametrize("seed", range(20))
def test_expressions_agree_with_integers(seed):
    dice = random.Random(seed)
    for _ in range(50):
        sizes = {name: dice.choice([0, 1, 2, dice.randrange(300)]) for name in "nhw"}
        pool = [(dim(name), size) for name, size in sizes.items()]
        pool += [(k, k) for k in dice.sample(range(-9, 33), 3)]
        for _ in range(12):
            (symbolic, concrete), (a, i), (b, j) = dice.choice(FUNCTIONS), *dice.choices(pool, k=2)
            if j == 0 and concrete in (operator.floordiv, operator.mod):
                continue
            size, expected = symbolic(a, b), int(concrete(i, j))
            low, high = dims.bounds(size)
            assert low <= evaluate(size, sizes) == expected <= high, (a, symbolic, b, sizes)
            pool.append((size, expected))


def test_equal_sizes_have_one_form():
    assert ((h - 1) // 2 + 1 - 1) // 2 + 1 == (h + 3) // 4
    assert (2 * h + 1) // 2 == h
    assert (h + -h % 8) % 8 == 0
    assert n * 12 * (h + 1) * (w + 2) // (n * 3 * (h + 1)) == 4 * w + 8
    assert dims.maximum(dims.maximum(h, w), h) == dims.maximum(w, h)
    assert dims.broadcast(dims.broadcast(n, h), n) == dims.broadcast(h, n)
    assert dims.broadcast(12 * n, 12 * h) // 12 in (n, h)  # or each layer of a BERT doubles it
    assert dims.broadcast(dims.minimum(h, 512), h) == h
    assert dims.broadcast(dims.minimum(h, 1), h) != dims.minimum(h, 1)
    assert (h >= 0, h + 1 < 1) == (1, 0)


@pytest.mark.parametrize("factor", [2.0, 0.25, 0.7, 1.5, 1 / 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scaling_rounds_in_its_type(factor, dtype):
    size = Scale(factor, dtype).of(h)
    for value in range(100):
        assert evaluate(size, {"h": value}) == math.floor(dtype(value * factor))


def test_depth_is_no_limit():
    size, expected = h, 77
    for _ in range(3000):
        size, expected = dims.maximum(size * 5 // 4, 3) % 101, max(expected * 5 // 4, 3) % 101
    assert evaluate(size, {"h": 77}) == expected


def test_an_expression_cannot_grow_without_bound():
    with pytest.raises(mxdnn.UnsupportedError, match="too intricate"):
        functools.reduce(lambda size, _: size * size, range(40), n + h + w + 1)


def test_asking_for_a_value_records_a_guard():
    with pytest.raises(mxdnn.UnsupportedError, match=r"needs the sizes \['h'\]"):
        bool(h > 3)
    with guarding(Guards({"h": 10, "w": 4})) as guards:
        assert h > 3
        assert len(range(w)) == 4
    assert guards.admit({"h": 4, "w": 4})
    assert not guards.admit({"h": 3, "w": 4})
    assert not guards.admit({"h": 10, "w": 5})


def test_checks_assume_what_they_cannot_tell():
    with guarding(Guards()) as guards:
        assert mismatch((h, 3), (h, 4))
        assert mismatch(h, h + 1)
        assert not mismatch((n, h), (n, w))
        assert not violated(n < 2)
        with conditionally():
            assert not violated(n > 5)
    assert guards.assumptions_hold({"n": 9, "h": 5, "w": 5})
    assert not guards.assumptions_hold({"n": 9, "h": 5, "w": 6})
    assert not guards.assumptions_hold({"n": 1, "h": 5, "w": 5})
    assert may_equal((n, h), (w, 3))
    assert not may_equal((n, h), (n, h + 1))

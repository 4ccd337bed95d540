"""The choice among kernels, and what a profile says when there is none."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import mxdnn
from mxdnn._ir.dispatch import apply
from mxdnn._ir.op import Op
from mxdnn._kernels.registry import kernel
from mxdnn._native.errors import Declined


@pytest.fixture
def operator():
    @dataclass(frozen=True)
    class Zeros(Op):
        name = "zeros"

        def infer(self, x):
            return x

        def reference(self, x):
            return np.zeros_like(x)

    return Zeros


def filling(value):
    return lambda plan, op, x: plan.literal(np.full(x.shape, value))


def declining(reason):
    def lower(plan, op, x):
        raise Declined(reason)

    return lower


def outcome(operator, size=1):
    with mxdnn.profile() as ran:
        y = apply(operator(), np.ones(size, np.float32))
    return np.asarray(y)[0], " ".join(step.reason for step in ran.steps if step.reason)


def test_the_cheapest_that_supports_and_accepts_a_case_runs(operator):
    kernel(operator)(filling(1))
    kernel(operator, cost=lambda op, x: 5 / x.size)(filling(2))
    kernel(operator, supports=lambda op, x: x.size == 7, cost=0.1)(filling(3))
    kernel(operator, cost=0)(declining("never"))
    assert [outcome(operator, size) for size in (4, 6, 7)] == [(1, ""), (2, ""), (3, "")]


def test_the_reason_when_nothing_is_registered(operator):
    assert outcome(operator) == (0, "neither oneDNN nor mxdnn has a kernel for zeros")


@pytest.mark.parametrize("limit", [{"cost": math.inf}, {"supports": lambda *_: False}])
def test_the_reason_when_nothing_supports_a_case_names_the_kernels(operator, limit):
    @kernel(operator, **limit)
    def fussy(plan, op, x):
        return x

    value, reason = outcome(operator)
    assert value == 0
    assert reason.startswith("no kernel supports this case of zeros")
    assert "fussy" in reason


def test_the_reason_when_all_decline_is_the_last_resorts(operator):
    kernel(operator, cost=2)(declining("too large"))
    kernel(operator)(declining("too odd"))
    assert outcome(operator) == (0, "too large")

"""Post-ops in the form that mxdnn's own kernels take."""

import itertools

import numpy as np
import pytest

from mxdnn._native.errors import Declined
from mxdnn._native.post_ops import Accumulate, Eltwise, KernelEpilogue, Scaled

X, ADDEND = np.linspace(-9, 9, 37), np.linspace(7, -5, 37)
SUM, LINEAR = Accumulate(0.5, 3), Eltwise("linear", 2, -1)
MEANINGS = {
    Eltwise("relu"): lambda y: np.maximum(y, 0),
    Eltwise("relu", 0.25): lambda y: np.maximum(y, y / 4),
    Eltwise("clip", -1, 6): lambda y: np.clip(y, -1, 6),
    SUM: lambda y: y + (ADDEND - 3) / 2,
    LINEAR: lambda y: 2 * y - 1,
}
CLAMPS = [[], *([op] for op in MEANINGS if op not in (SUM, LINEAR))]
FUSABLE = {
    (*before, *adding, *output)
    for before in CLAMPS
    for adding in [[], *([SUM, *after] for after in CLAMPS)]
    for output in ([], [LINEAR])
}


def applied(epilogue):
    """The formula of csrc/core/epilogue.h."""

    def clamped(clamp, y):
        return np.clip(np.where(y > 0, y, clamp.slope * y), clamp.low, clamp.high) if clamp else y

    y = clamped(epilogue.before_addend, X)
    if epilogue.addend:
        y = y + ADDEND * epilogue.addend.scale + epilogue.addend.shift
        y = clamped(epilogue.after_addend, y)
    return y * epilogue.output.scale + epilogue.output.shift if epilogue.output else y


@pytest.mark.parametrize("length", range(5))
def test_post_ops_keep_their_meaning_or_are_declined(length):
    for post_ops in itertools.product(MEANINGS, repeat=length):
        if post_ops not in FUSABLE:
            with pytest.raises(Declined):
                KernelEpilogue.of(post_ops)
            continue
        expected = X
        for op in post_ops:
            expected = MEANINGS[op](expected)
        assert np.array_equal(applied(KernelEpilogue.of(post_ops)), expected)


@pytest.mark.parametrize("op", [Eltwise("tanh"), Scaled(1)])
def test_other_post_ops_are_declined(op):
    with pytest.raises(Declined, match="do not fuse"):
        KernelEpilogue.of([op])

"""The gradients of gathers, scatters, products and running totals, against finite differences."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn
from mxdnn._ir.dispatch import apply
from mxdnn._ops.cumulative import Cumulative
from mxdnn._ops.gather import REDUCTIONS, GatherElements, GatherND, ScatterElements, ScatterND
from mxdnn._ops.reduce import Product

X = 3, 4, 2
COLUMNS = np.array([[[0], [-4], [3]], [[1], [2], [1]]])
COORDINATES = np.array([[0, 1], [2, -1], [0, 1]])
DISTINCT = np.array([[2], [0]])


def scatter(op, indices):
    return lambda x, updates: apply(op, x, indices, updates)


CASES = {
    **{
        f"take {a}": (lambda x, a=a: mxdnn.take(x, [[1, 1], [-1, 0]], a), X)
        for a in (None, 0, 1, -1)
    },
    "take one": (lambda x: mxdnn.take(x, 2, 1), X),
    "two arrays": (lambda x: x[[[1], [1]], :, [0, 1, -1]], X),
    "gather_elements": (lambda x: apply(GatherElements(1), x, COLUMNS), X),
    "gather_nd": (lambda x: apply(GatherND(), x, COORDINATES), X),
    "gather_nd in batches": (lambda x: apply(GatherND(1), x, COORDINATES), X),
    "scatter_nd": (scatter(ScatterND("none"), DISTINCT), X, (2, 4, 2)),
    **{f"scatter_nd {r}": (scatter(ScatterND(r), COORDINATES), X, (3, 2)) for r in REDUCTIONS},
    **{f"scatter {r}": (scatter(ScatterElements(r, 1), COLUMNS), X, (2, 3, 1)) for r in REDUCTIONS},
    "topk": (lambda x: mxdnn.topk(x, 2, 1)[0], X),
    "cumsum": (mxdnn.cumsum, X),
    "prod": (lambda x: apply(Product((0, -1)), x), X),
    "logsumexp": (lambda x: apply(Cumulative("logsumexp", 1), 30 * x), X),
    **{
        f"cum{op.kind} {op.exclusive} {op.reverse}": (lambda x, op=op: apply(op, x), X)
        for kind in ("sum", "prod")
        for op in (Cumulative(kind, 1), Cumulative(kind, 1, True), Cumulative(kind, 1, True, True))
    },
}
WITH_ZEROS = [name for name in CASES if "prod" in name or "mul" in name]


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
@pytest.mark.parametrize(
    ("name", "zeros"), [*((name, 0) for name in CASES), *((name, 0.4) for name in WITH_ZEROS)]
)
def test_gradients_match_finite_differences(name, zeros, rng):
    function, *shapes = CASES[name]
    arrays = [rng.standard_normal(shape) * (rng.random(shape) >= zeros) for shape in shapes]
    dy = rng.standard_normal(function(*arrays).shape)
    directions = [rng.standard_normal(shape) for shape in shapes]
    above, below = (
        np.vdot(function(*(x + step * d for x, d in zip(arrays, directions))), dy)
        for step in (1e-6, -1e-6)
    )
    for dtype, tolerance in [(np.float64, 1e-7), (np.float32, 1e-4)]:
        pullback = mxdnn.vjp(function, *(x.astype(dtype) for x in arrays))[1]
        slope = sum(map(np.vdot, pullback(dy.astype(dtype)), directions))
        assert_close(slope, (above - below) / 2e-6, tolerance)


@pytest.mark.parametrize("lookup", [lambda x, ids: x[ids], lambda x, ids: mxdnn.take(x, ids, 0)])
def test_an_embeddings_gradient_runs_natively(lookup, normal, rng):
    table, ids, dy = normal(1000, 48), rng.integers(1000, size=(8, 77)), normal(8, 77, 48)
    expected = np.zeros_like(table)
    np.add.at(expected, ids, dy)
    with mxdnn.options(backend="onednn"):
        (gradient,) = mxdnn.vjp(lambda table: lookup(table, ids), table)[1](dy)
    assert_close(gradient, expected)

"""Identity matrices and determinants."""

from ...._ir import dtypes
from ...._ir.dispatch import apply
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ShapeError
from ...._ops.determinant import Determinant
from ...._ops.masks import diagonals, is_zero
from ..arguments import element_type
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


@imports("EyeLike")
def _eye_like(x: Symbol, *, dtype: int | None = None, k: int = 0) -> Tensor:
    if x.ndim != 2:
        raise ShapeError(f"x has shape {x.shape}, expected a matrix")
    kind = x.dtype if dtype is None else element_type(dtype, "the result")
    return is_zero(diagonals(*x.shape) - k).astype(dtypes.working(kind))


@imports("Det")
def _det(x: Symbol) -> Tensor:
    return apply(Determinant(), x)


@exports(Determinant)
def _write_determinant(graph: GraphBuilder, op: Determinant, x: ValueInfo) -> str:
    return graph.add("Det", x)

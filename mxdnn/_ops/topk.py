"""The largest or smallest elements along an axis, in order."""

from typing import Any

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.guards import violated
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Spec, Tensor
from .._native.errors import ShapeError
from .arguments import axis_of, flag, integer
from .concat import with_size
from .copy import store
from .gather import GatherElements
from .masks import INT64

__all__ = ["topk"]


@immutable
class TopK(Op):
    """Values and indices. Among equals the lower index comes first, and NaN counts as largest."""

    name = "topk"
    promotes = False

    k: int
    axis: int = -1
    largest: bool = True

    @property
    def output_count(self) -> int:
        return 2

    def infer(self, x: Spec) -> tuple[Spec, Spec]:
        axis = axis_of(x.shape, self.axis)
        if violated(self.k < 0) or violated(self.k > x.shape[axis]):
            raise ShapeError(
                f"k={self.k}, expected 0 to {x.shape[axis]}, "
                f"the size of axis={self.axis} of shape {x.shape}"
            )
        shape = with_size(x.shape, axis, self.k)
        return Spec(shape, dtypes.real(x)), Spec(shape, INT64)

    def reference(self, x: Data) -> tuple[Data, Data]:
        rows = np.moveaxis(x.astype(dtypes.working(x.dtype), copy=False), self.axis, -1)
        if self.largest:  # read backwards, a stable sort of the reversed row keeps ties in order
            order = rows.shape[-1] - 1 - rows[..., ::-1].argsort(stable=True)[..., ::-1]
        else:
            order = rows.argsort(stable=True)
        indices = np.moveaxis(order[..., : self.k], -1, self.axis)
        return np.take_along_axis(x, indices, self.axis), indices

    def gradient(self, call: Call, dy: Tensor, _: Tensor) -> Gradients:
        (x,), (values, indices) = call
        return GatherElements(self.axis).gradient(Call([x, indices], [values]), dy)[:1]


def _parse(k: object, axis: object, largest: object) -> TopK:
    return TopK(integer("k", k, 0), integer("axis", axis), flag("largest", largest))


def topk(
    x: Any, k: int, axis: int = -1, *, largest: bool = True, out: Any = None, req: str = "write"
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest elements along `axis`, in that order, and their indices.

    `out`, if given, is a list with an array for each of the two.
    """
    results = call("topk", _parse, (x,), (k, axis, largest), None, "write")
    if out is not None or req != "write":
        results = store("topk", results, [x], out, req)
    return results[0], results[1]

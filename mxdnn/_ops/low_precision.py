"""Sums and averages that stay in low precision, with no float32 array in between."""

from collections.abc import Sequence
from typing import TypeGuard

from .._ir.guards import may_equal
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Shape, Spec
from .elementwise import Elementwise
from .pooling import Pooling


@immutable
class LowPrecision(Op):
    """An addition or an average pooling whose inputs are known to be rounded."""

    takes_epilogue = True

    op: Elementwise | Pooling

    @staticmethod
    def takes(op: Op | None, shapes: Sequence[Shape]) -> TypeGuard[Elementwise | Pooling]:
        adds = op == Elementwise("add") and may_equal(*shapes)
        return adds or (isinstance(op, Pooling) and op.pool_type == "avg")

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.op.name

    def infer(self, *inputs: Spec) -> Spec:
        return self.op.infer(*inputs)

    def terms(self, *inputs: Spec) -> int:
        return self.op.terms(*inputs)

    def reference(self, *inputs: Data) -> Data:
        return self.op.reference(*inputs)

"""An operator together with the element-wise ones after it, which run as its post-ops."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from .._ir.composite import Composite
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec, Tensor, several
from .._ir.quantization import QuantParams
from .._ir.symbol import Symbol, trace
from . import activation
from .arguments import choice
from .elementwise import Elementwise

_Array = TypeVar("_Array")


SUM = Elementwise("add")


@immutable
class ScaleShift(Composite):
    """`x * scale + shift`, as the stage after an activation."""

    name = "scale_shift"

    scale: float
    shift: float

    def decompose(self, x: Symbol) -> Tensor:
        return x * self.scale + self.shift


@immutable
class Fused(Op):
    """`head`, then stages: an activation, a scale, the sum with the last input, or a rounding."""

    is_approximate = True
    is_fusion = True

    head: Op
    stages: tuple[Op, ...]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.head.name

    @property
    def weights(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.head.weights

    @property
    def promotes(self) -> bool:  # type: ignore[override]
        return self.head.promotes

    @property
    def has_addend(self) -> bool:
        return SUM in self.stages

    @property
    def result_qparams(self) -> QuantParams | None:
        return self.stages[-1].result_qparams if self.stages else None

    def parts(self, inputs: Sequence[_Array]) -> Iterator[tuple[Op, Sequence[_Array]]]:
        """Each operator with its inputs, other than the result of the one before."""
        own = len(inputs) - self.has_addend
        yield self.head, inputs[:own]
        for stage in self.stages:
            yield stage, inputs[own:] if stage == SUM else ()

    def infer(self, *inputs: Spec) -> Spec:
        result: tuple[Spec, ...] = ()
        for op, others in self.parts(inputs):
            result = several(op.infer(*result, *others))
        return result[0]

    def decompose(self, *inputs: Symbol) -> Symbol:
        result: list[Symbol] = []
        for op, others in self.parts(inputs):
            result = trace(op, [*result, *others])
        return result[0]

    def terms(self, *inputs: Spec) -> int:
        return self.head.terms(*next(self.parts(inputs))[1])

    def reference(self, *inputs: Data) -> Data:
        result: tuple[Data, ...] = ()
        for op, others in self.parts(inputs):
            result = several(op.reference(*result, *others))
        return result[0]


def with_activation(op: Op, name: object) -> Op:
    """`op` with the `activation=` argument of a public function."""
    if name is None:
        return op
    parameterless = [known for known in activation.ACTIVATIONS if known != "clip"]
    return Fused(op, (activation.parse(choice("activation", name, parameterless)),))

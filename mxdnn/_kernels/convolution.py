"""Convolution and deconvolution, brought to the problems that their kernels register for."""

from typing import NamedTuple, TypeAlias

from .._ir.op import Shape
from .._native.errors import Declined
from .._ops.convolution import Convolution, Deconvolution
from .._ops.window import Axes
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from . import winograd
from .epilogue import NO_EPILOGUE, Epilogue
from .onednn.convolution import with_groups
from .onednn.defects import require_modest
from .operands import ConvolutionProblem, Operands, candidates
from .registry import kernel, select

AnyConvolution: TypeAlias = Convolution | Deconvolution


class ConvolutionLayer(NamedTuple):
    """What stays the same from one tile of the input to the next."""

    op: AnyConvolution
    weight: Value
    bias: Value | None

    @property
    def is_transposed(self) -> bool:
        return isinstance(self.op, Deconvolution)

    def geometry(self, x: Value) -> tuple[Axes, Shape]:
        axes, shape = self.op.geometry(x.shape, self.weight.shape)
        require_modest(axes)
        if self.is_transposed and any(axis.after + axis.stride <= 0 for axis in axes):
            raise Declined("oneDNN does not extend a result by a stride or more")
        return axes, shape

    def lower(self, plan: Builder, x: Value, axes: Axes, shape: Shape, epilogue: Epilogue) -> Value:
        """In the lowest precision that a kernel takes."""
        groups, is_transposed = self.op.groups, self.is_transposed

        def solve(operands: Operands) -> Value:
            if is_transposed:
                operands = operands._replace(weight=_filters_first(plan, operands.weight, groups))
            problem = ConvolutionProblem(operands, groups, axes, shape, is_transposed)
            if winograd.wins_unfused(problem):
                raise Declined("Winograd's kernel is faster, even with the epilogue on its own")
            y: Value = select(plan, problem)
            return y

        filter_axis = 1 if is_transposed else 0
        return first_accepted(
            candidates(plan, x, self.weight, self.bias, epilogue, filter_axis, shape[1]), solve
        )


@kernel(Convolution, Deconvolution)
def whole(
    plan: Builder,
    op: AnyConvolution,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Value:
    layer = ConvolutionLayer(op, weight, bias)
    return layer.lower(plan, x, *layer.geometry(x), epilogue)


def _filters_first(plan: Builder, weight: Value, groups: int) -> Value:
    weight = plan.reshape(weight, with_groups(weight.shape, groups))
    order, first = list(range(weight.ndim)), int(groups > 1)
    order[first : first + 2] = first + 1, first
    return plan.transpose(weight, order)

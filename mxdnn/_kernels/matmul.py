"""Matrix products and fully connected layers, brought to the problem that kernels register for."""

import math

from .._ops.broadcast import broadcast_shape
from .._ops.matmul import FullyConnected, MatMul, as_matrices
from .._plan.builder import Builder
from .._plan.emitter import first_accepted
from .._plan.steps import Value
from .epilogue import NO_EPILOGUE, Epilogue
from .operands import Operands, ProductProblem, candidates
from .registry import kernel, select


@kernel(MatMul)
def matmul(
    plan: Builder, op: MatMul, a: Value, b: Value, *, epilogue: Epilogue = NO_EPILOGUE
) -> Value:
    left, right = as_matrices(a.shape, b.shape)
    if math.prod(right[:-2]) == 1:
        left, right = (math.prod(left[:-1]), left[-1]), right[-2:]
    ndim = max(len(left), len(right))
    left, right = ((1,) * (ndim - len(shape)) + shape for shape in (left, right))

    def multiply(operands: Operands) -> Value:
        rows, columns = plan.reshape(operands.x, left), plan.reshape(operands.weight, right)
        return _product(plan, operands._replace(x=rows, weight=columns))

    return first_accepted(
        candidates(plan, a, b, None, epilogue, max(b.ndim - 1, 1), right[-1]), multiply
    )


@kernel(FullyConnected)
def fully_connected(
    plan: Builder,
    op: FullyConnected,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    epilogue: Epilogue = NO_EPILOGUE,
) -> Value:
    kept, features = op.rows(x.shape)

    def multiply(operands: Operands) -> Value:
        rows = plan.reshape(operands.x, (math.prod(kept), features))
        columns = plan.transpose(operands.weight, (1, 0))
        return _product(plan, operands._replace(x=rows, weight=columns))

    return first_accepted(candidates(plan, x, weight, bias, epilogue, 0, weight.shape[0]), multiply)


def _product(plan: Builder, operands: Operands) -> Value:
    a, b = operands.x, operands.weight
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    addend = operands.addend and plan.reshape(operands.addend, shape)
    y: Value = select(plan, ProductProblem(operands._replace(addend=addend), shape))
    return y

"""Matrix products, and the fully connected layer that is one."""

import math

from ..._native import primitives
from ..._native.kernel import Primitive
from ..._native.layout import Desc, packed, unspecified
from ..._ops.broadcast import broadcast_shape
from ..._ops.matmul import FullyConnected, MatMul, as_matrices
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted
from ..._plan.steps import Value
from ..epilogue import NO_EPILOGUE, Epilogue
from ..operands import Operands, candidates
from ..registry import kernel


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
    """`x @ weight + bias`, for arrays with equally many axes."""
    a, b = operands.x, operands.weight
    shape = (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    bias = operands.bias and plan.default(plan.reshape(operands.bias, (1, shape[1])))
    addend = operands.addend and plan.reshape(operands.addend, shape)
    operands = operands._replace(bias=bias, addend=addend)
    others = bias.desc if bias else None, packed(shape, operands.dtype)
    attributes = operands.attributes(filter_mask=1 << (len(shape) - 1))

    def describe(descs: tuple[Desc, Desc]) -> Primitive:
        return plan.primitive(primitives.matmul, *descs, *others, attributes)

    right = unspecified(*b.spec) if b.is_constant else _as_it_lies(b)
    choices = [(_as_it_lies(a), right), (packed(*a.spec), packed(*b.spec))]
    return operands.emit(plan, first_accepted(choices, describe))


def _as_it_lies(x: Value) -> Desc:
    """Kernels read rows or columns in place, but nothing more scattered."""
    by_columns = packed(x.shape, x.dtype, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))
    return x.desc if x.desc == by_columns else packed(x.shape, x.dtype)

"""Matrix products."""

from ..._native import primitives
from ..._native.kernel import Primitive
from ..._native.layout import Desc, packed, unspecified
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted
from ..._plan.steps import Value
from ..operands import ProductProblem
from ..registry import kernel
from .eltwise import require_nan_kept


@kernel(ProductProblem)
def product(plan: Builder, problem: ProductProblem) -> Value:
    operands, shape = problem
    a, b = operands.x, operands.weight
    require_nan_kept(operands.post_ops, a)
    bias = operands.bias and plan.default(plan.reshape(operands.bias, (1, shape[1])))
    operands = operands._replace(bias=bias)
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

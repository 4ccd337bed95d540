"""Computing with the operators' references, in NumPy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from .._native.array import Array
from .._native.errors import UnsupportedError
from . import dtypes
from .dim import Dim
from .fields import substitute
from .node import Node
from .op import Data, DType, Op, Spec, several
from .symbol import Symbol, outputs_of
from .walk import ordered


def evaluate(op: Op, inputs: Sequence[Data], dtype: DType) -> tuple[Data, ...]:
    """The reference's results, computed in `dtype` if the operator promotes its inputs."""
    if op.promotes:
        inputs = [array.astype(dtype, copy=False) for array in inputs]
    if not op.is_pure:
        return several(op.reference(*inputs))
    with np.errstate(all="ignore"):  # oneDNN overflows silently, and both paths behave alike
        return several(op.reference(*inputs))


def compute(op: Op, inputs: Sequence[Data]) -> list[Data]:
    """The reference's results, in the types that `infer` gives."""
    specs = several(op.infer(*(Spec(array.shape, array.dtype) for array in inputs)))
    results = evaluate(op, inputs, dtypes.working(specs[0].dtype))
    with np.errstate(all="ignore"):
        return [np.asarray(y).astype(spec.dtype, copy=False) for y, spec in zip(results, specs)]


def leaf_value(leaf: Node) -> Data:
    """A copy of its array. Where NumPy can read that in place, no plan is made to copy it."""
    shared = leaf.data._share(False) if isinstance(leaf.data, Array) else None
    return np.array(leaf.data) if shared is None else shared.copy()


def values_of(
    outputs: Sequence[Symbol], inputs: Mapping[Symbol, Data], size_of: Callable[[Dim], int] = int
) -> list[Data]:
    """By default, each free size on the way becomes a guard."""
    values = dict(inputs)
    for node in ordered(outputs, until=inputs.__contains__):
        if node.is_variable:
            raise UnsupportedError(
                f"{node.name!r} decides a shape, so it must be inputs as an array"
            )
        if node.op is None:
            results = [leaf_value(node)]
        else:
            results = compute(substitute(Dim, node.op, size_of), [values[x] for x in node.inputs])
        values.update(zip(outputs_of(node), results))
    return [values[y] for y in outputs]


def value_of(symbol: Symbol, size_of: Callable[[Dim], int] = int) -> Data:
    """A symbol that depends on no variable."""
    return values_of([symbol], {}, size_of)[0]

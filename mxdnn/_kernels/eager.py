"""An eager call is a plan with one operator."""

from collections.abc import Sequence

from .._ir import dtypes
from .._ir.dispatch import dispatcher
from .._ir.op import Op, Spec
from .._native.errors import ParameterError, ShapeError
from .._native.layout import Desc
from .._native.plan import Plan
from .._ops import symbol_methods  # noqa: F401 (composites are written with them)
from .._plan.builder import Builder
from .registry import select


def _plan(op: Op, descs: Sequence[Desc], steady: int, out: Desc | None, accumulate: bool) -> Plan:
    plan = Builder(select)
    inputs = [
        plan.input(desc, is_constant=position in op.weights and bool(steady >> position & 1))
        for position, desc in enumerate(descs)
    ]
    results = plan.apply_all(op, inputs)
    if out is not None:
        check_output(Spec(out.shape, out.dtype), results[0].spec)
    return plan.finish(results, out, accumulate)


def check_output(out: Spec, result: Spec) -> None:
    if out.shape != result.shape:
        raise ShapeError(f"out has shape {out.shape}, expected {result.shape}")
    if not dtypes.holds(out.dtype, result.dtype):
        raise ParameterError(f"out has dtype {out.dtype}, which cannot hold {result.dtype} results")


dispatcher.planner = _plan

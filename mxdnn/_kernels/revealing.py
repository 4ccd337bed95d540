"""A check of sizes is made when the plan is, and takes no step."""

from .._ops.revealing import Checked
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import kernel


@kernel(Checked)
def checked(plan: Builder, op: Checked, x: Value) -> Value:
    return x

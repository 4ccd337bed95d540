"""What a plan is made of before it has any memory: steps that read and write virtual blocks."""

from .._ir.op import Spec
from .._native import steps
from .._native.steps import Block, Step, Value

__all__ = ["Block", "Step", "Value"]

steps.Spec = Spec

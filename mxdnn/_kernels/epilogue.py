"""What a kernel is asked to do to each result before storing it."""

from typing import NamedTuple

from .._ir.quantization import QuantParams
from .._native.post_ops import PostOp
from .._plan.steps import Value


class Epilogue(NamedTuple):
    post_ops: tuple[PostOp, ...] = ()
    addend: Value | None = None
    """What the post-op `Accumulate` adds."""
    qparams: QuantParams | None = None
    """What the result is rounded to next. A kernel that can may store it quantised at once."""


NO_EPILOGUE = Epilogue()

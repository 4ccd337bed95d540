"""Work that a primitive does on its result before storing it."""

from typing import NamedTuple

from .layout import Desc


class Eltwise(NamedTuple):
    algorithm: str
    alpha: float = 0.0
    beta: float = 0.0


class Accumulate(NamedTuple):
    """Adds what the destination held before."""

    scale: float = 1.0


class Combine(NamedTuple):
    """A binary operation with one more input, whose role is `post_op_role(position)`."""

    algorithm: str
    operand: Desc


PostOp = Eltwise | Accumulate | Combine

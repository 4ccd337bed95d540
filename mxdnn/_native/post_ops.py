"""What a primitive does besides its own work: to its result, and to quantised operands."""

from typing import NamedTuple


class Eltwise(NamedTuple):
    algorithm: str
    alpha: float = 0.0
    beta: float = 0.0


class Accumulate(NamedTuple):
    """Adds what the destination held before."""

    scale: float = 1.0
    zero_point: int = 0


class Scaled(NamedTuple):
    """The operand in `role` is scaled by one more input, whose role is `Role.SCALES | role`."""

    role: int
    mask: int = 0
    """A bit for each axis along which the scale varies."""


class Shifted(NamedTuple):
    """The operand in `role` has a zero point, an input whose role is `Role.ZERO_POINT | role`."""

    role: int


PostOp = Eltwise | Accumulate | Scaled | Shifted

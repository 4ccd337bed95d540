"""What a primitive does besides its own work: to its result, and to quantised operands."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple, Self

from .errors import Declined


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


class Clamp(NamedTuple):
    """`clip(x if x > 0 else slope * x, low, high)`: relu, leaky relu and clipping."""

    slope: float = 1
    low: float = -math.inf
    high: float = math.inf


class Affine(NamedTuple):
    scale: float = 1
    shift: float = 0


RELU = Clamp(low=0)
_ACTIVATIONS = {
    "elu",
    "gelu_erf",
    "gelu_tanh",
    "hardsigmoid",
    "hardswish",
    "logistic",
    "mish",
    "swish",
    "tanh",
}


class KernelEpilogue(NamedTuple):
    """Post-ops as mxdnn's own kernels apply them, in the order of these fields."""

    activation: Eltwise | None = None
    before_addend: Clamp | None = None
    addend: Affine | None = None
    """What the addend goes through, if there is one."""
    after_addend: Clamp | None = None
    output: Affine | None = None

    @classmethod
    def of(cls, post_ops: Iterable[PostOp]) -> Self:
        epilogue = cls()
        for op in post_ops:
            side = "after_addend" if epilogue.addend else "before_addend"
            stage: Clamp | Affine
            match op:
                case Accumulate(scale, zero_point):
                    field, stage = "addend", Affine(scale, -zero_point * scale)
                case Eltwise("linear", scale, shift):
                    field, stage = "output", Affine(scale, shift)
                case Eltwise("relu", slope):
                    field, stage = side, Clamp(slope) if slope else RELU
                case Eltwise("clip", low, high):
                    field, stage = side, Clamp(1, low, high)
                case _:
                    raise Declined(f"mxdnn's own kernels do not fuse {op}")
            if any(epilogue[cls._fields.index(field) :]):
                raise Declined(f"mxdnn's own kernels do not fuse {op} after the post-op before it")
            epilogue = epilogue._replace(**{field: stage})  # type: ignore[arg-type]
        return epilogue


@functools.lru_cache(256)
def float_epilogue(post_ops: tuple[PostOp, ...]) -> KernelEpilogue | None:
    """For the kernels on floats, which take any activation first. None if they cannot apply it."""
    first = post_ops[0] if post_ops else None
    activation = first if isinstance(first, Eltwise) and first.algorithm in _ACTIVATIONS else None
    try:
        return KernelEpilogue.of(post_ops[bool(activation) :])._replace(activation=activation)
    except Declined:
        return None

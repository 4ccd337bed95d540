"""What a plan is made of before it has any memory: steps that read and write virtual blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .._ir.op import DType, Shape, Spec
from .._native.kernel import Kernel
from .._native.layout import Desc


@dataclass(eq=False, slots=True)
class Block:
    """A stretch of memory. Every step that writes it comes before any that only reads it."""

    nbytes: int
    is_constant: bool = False
    """Whether its contents follow from weights alone, so that they can be kept between calls."""
    is_given: bool = False
    """Whether the caller supplies it."""


class Value(NamedTuple):
    """An array within a block."""

    block: Block
    offset: int
    desc: Desc

    @property
    def shape(self) -> Shape:
        return self.desc.shape

    @property
    def dtype(self) -> DType:
        return self.desc.dtype

    @property
    def ndim(self) -> int:
        return len(self.desc.shape)

    @property
    def size(self) -> int:
        return math.prod(self.desc.shape)

    @property
    def spec(self) -> Spec:
        return Spec(self.desc.shape, self.desc.dtype)

    @property
    def is_constant(self) -> bool:
        return self.block.is_constant

    @property
    def fills_block(self) -> bool:
        return self.desc.is_dense and self.desc.nbytes == self.block.nbytes


@dataclass(eq=False, slots=True)
class Step:
    """One kernel with its operands, by role. The first of `writes` is its main result."""

    kernel: Kernel
    reads: dict[int, Value]
    writes: dict[int, Value]
    op: str
    """Empty for housekeeping, which profiles leave out."""
    nanoseconds: float = 0
    threads: int = 1
    node: str | None = None
    reason: str | None = None
    in_place: tuple[int, ...] = field(default=())
    """The roles of the reads that may be the very memory of the main result."""
    is_copy: bool = False
    """Whether it has nothing to do once it is in place."""
    has_effects: bool = False

    @property
    def result(self) -> Value:
        return next(iter(self.writes.values()))

    @property
    def is_constant(self) -> bool:
        return not self.has_effects and self.result.is_constant

    def blocks(self) -> Iterator[Block]:
        for value in (*self.reads.values(), *self.writes.values()):
            yield value.block

    def may_overwrite(self, block: Block) -> bool:
        """Whether the main result could take the place of `block`, for all this step cares."""
        uses = {role: value for role, value in self.reads.items() if value.block is block}
        return bool(uses) and all(
            role in self.in_place and value.offset == 0 and value.desc == self.result.desc
            for role, value in uses.items()
        )

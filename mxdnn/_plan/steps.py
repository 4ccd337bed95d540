"""What a plan is made of before it has any memory: steps that read and write virtual blocks."""

import math
from typing import NamedTuple

from .._ir.op import DType, Shape, Spec
from .._native.layout import Desc
from .._native.steps import Block, Step

__all__ = ["Block", "Step", "Value"]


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

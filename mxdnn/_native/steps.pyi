from typing import final

from .._ir import op
from .kernel import Kernel
from .layout import Desc

Spec: type[op.Spec]

@final
class Block:
    nbytes: int
    is_constant: bool
    is_input: bool
    def __init__(self, nbytes: int, is_constant: bool = False, is_input: bool = False) -> None: ...

@final
class Value:
    block: Block
    offset: int
    desc: Desc
    shape: op.Shape
    dtype: op.DType
    ndim: int
    size: int
    spec: op.Spec
    is_constant: bool
    fills_block: bool
    def __init__(self, block: Block, offset: int, desc: Desc) -> None: ...
    def _replace(self, *, desc: Desc) -> Value: ...

@final
class Step:
    kernel: Kernel
    reads: dict[int, Value]
    writes: dict[int, Value]
    op: str
    nanoseconds: float
    threads: int
    node: str | None
    reason: str | None
    in_place: tuple[int, ...]
    is_copy: bool
    is_part: bool
    has_effects: bool
    def __init__(
        self,
        kernel: Kernel,
        reads: dict[int, Value],
        writes: dict[int, Value],
        op: str,
        nanoseconds: float = 0,
        threads: int = 1,
        node: str | None = None,
    ) -> None: ...
    @property
    def is_constant(self) -> bool: ...

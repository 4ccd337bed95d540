from collections.abc import Hashable, Iterable
from typing import final

from .._plan.steps import Value
from .kernel import Kernel

@final
class Block:
    nbytes: int
    is_constant: bool
    is_given: bool
    def __init__(self, nbytes: int, is_constant: bool = False, is_given: bool = False) -> None: ...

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
    def result(self) -> Value: ...
    @property
    def is_constant(self) -> bool: ...
    def blocks(self) -> list[Block]: ...
    def may_overwrite(self, block: Block) -> bool: ...
    def renamed(self, blocks: dict[Block, Block]) -> Step: ...

def renamed(value: Value, blocks: dict[Block, Block]) -> Value: ...
def signature(values: Iterable[Value], numbers: dict[Block, int]) -> Hashable: ...

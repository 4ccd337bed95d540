from collections.abc import Hashable, Sequence
from typing import Any, TypeVar, final

from .array import Array
from .layout import Desc
from .steps import Block, Step

_Value = TypeVar("_Value")

MEMORY_LIMIT: int
OVERLAP_NEVER: int
OVERLAP_EXACTLY: int
OVERLAP_FREELY: int

@final
class Constant:
    def __init__(self, recipe: Hashable, sources: tuple[int, ...], plan: Plan) -> None: ...

@final
class Plan:
    outputs: tuple[Desc, ...]
    arena_bytes: int
    def __init__(
        self,
        steps: list[Step],
        slots: dict[Block, int],
        offsets: dict[Block, int],
        inputs: Sequence[Desc],
        constants: Sequence[Constant],
        outputs: Sequence[Desc],
        arena_bytes: int,
        overlap_rules: Sequence[int],
        accumulates: bool,
        flushes_denormals: bool,
    ) -> None: ...
    def run(self, arrays: list[Any], out: Array | None = None) -> list[Any]: ...

@final
class Cache:
    def __init__(self, limit: int) -> None: ...
    def __len__(self) -> int: ...
    def get(self, key: Hashable) -> Any: ...
    def put(self, key: Hashable, value: _Value) -> _Value: ...

def clear_plans() -> None: ...

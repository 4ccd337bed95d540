from collections.abc import Hashable, Iterable
from typing import final

from .._plan.precision import Quantized
from .layout import Desc
from .steps import Block, Step, Value

def signature(values: Iterable[Value], numbers: dict[Block, int]) -> Hashable: ...

@final
class Fragment:
    def __init__(
        self,
        inputs: Iterable[Block],
        steps: list[Step],
        conversions: dict[tuple[Value, Desc], Value],
        sources: dict[Value, Quantized],
        results: list[Value],
        node: str | None,
    ) -> None: ...
    def add_to(
        self,
        inputs: Iterable[Block],
        steps: list[Step],
        conversions: dict[tuple[Value, Desc], Value],
        sources: dict[Value, Quantized],
        node: str | None,
    ) -> list[Value]: ...

from .kernel import Kernel
from .layout import Desc

LANES: int
WIDEST_SLICE: int
INSTRUCTIONS: str
INT8_SLICE: int
INT8_MOST_CHANNELS: int
INT8_INSTRUCTIONS: str

class FilterTransform(Kernel):
    result: Desc
    def __init__(self, source: Desc, tile: int, width: int, flips: bool) -> None: ...

class Winograd(Kernel):
    scratch: Desc
    def __init__(
        self,
        filters: FilterTransform,
        source: tuple[int, ...],
        result: tuple[int, ...],
        padding: tuple[int, ...],
        block: int,
        workers: int,
        ramps: tuple[tuple[float, float, float] | None, ...],
    ) -> None: ...

class Int8FilterTransform(Kernel):
    result: Desc
    def __init__(self, source: Desc) -> None: ...

class Int8Winograd(Kernel):
    scratch: Desc
    def __init__(
        self,
        filters: Int8FilterTransform,
        source: tuple[int, ...],
        result: Desc,
        padding: tuple[int, ...],
        zero: int,
        block: int,
        workers: int,
        ramps: tuple[tuple[float, float, float] | None, ...],
        lines: tuple[tuple[float, float], tuple[float, float]],
    ) -> None: ...

from .kernel import Kernel
from .layout import Desc

LANES: int
WIDEST_SLICE: int
INSTRUCTIONS: str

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

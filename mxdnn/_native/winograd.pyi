from .kernel import Kernel
from .layout import Desc
from .post_ops import KernelEpilogue

SLICE: int
MOST_INT8_CHANNELS: int
TILES: tuple[tuple[int, int], ...]

class FilterTransform(Kernel):
    result: Desc
    panels: int
    tile_bytes: int
    def __init__(self, source: Desc, tile: tuple[int, int], rotates: bool) -> None: ...

class Winograd(Kernel):
    scratch: Desc
    def __init__(
        self,
        filters: FilterTransform,
        windows: tuple[tuple[int, ...], ...],
        source: Desc,
        result: Desc,
        addend: Desc | None,
        zero: int,
        block: int,
        workers: int,
        epilogue: KernelEpilogue,
    ) -> None: ...
    def restrided(self, reads: list[Desc], result: Desc) -> Winograd: ...

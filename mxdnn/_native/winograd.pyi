from .kernel import Kernel
from .layout import Desc
from .post_ops import KernelEpilogue

SLICE: int
MOST_INT8_CHANNELS: int

class FilterTransform(Kernel):
    result: Desc
    def __init__(self, source: Desc, tile: int, rotates: bool) -> None: ...

class Winograd(Kernel):
    scratch: Desc
    def __init__(
        self,
        filters: FilterTransform,
        source: tuple[int, ...],
        result: Desc,
        padding: tuple[int, ...],
        zero: int,
        block: int,
        workers: int,
        epilogue: KernelEpilogue,
    ) -> None: ...

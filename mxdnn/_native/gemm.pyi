from typing import TypeAlias

from .kernel import Kernel
from .layout import Desc
from .post_ops import KernelEpilogue

_Windows: TypeAlias = tuple[tuple[int, ...], ...]

MOST_DEPTHWISE_LINES: int
MOST_SCALED_TAPS: int
MOST_SCALED_DEPTH: int

def product_code(product: str) -> int: ...
def has_channels_last(desc: Desc) -> bool: ...

class Packing(Kernel):
    result: Desc
    def __init__(self, source: Desc, product: str) -> None: ...

class Gemm(Kernel):
    scratch: Desc
    def __init__(
        self,
        weights: Packing,
        windows: _Windows,
        source: Desc,
        result: Desc,
        addend: Desc | None,
        has_bias: bool,
        epilogue: KernelEpilogue,
        workers: int,
        upsampling: tuple[int, ...] = (),
    ) -> None: ...
    def restrided(self, reads: list[Desc], result: Desc) -> Gemm: ...

class Depthwise(Kernel):
    scratch: Desc
    def __init__(
        self,
        windows: _Windows,
        source: Desc,
        result: Desc,
        addend: Desc | None,
        epilogue: KernelEpilogue,
        band: int,
        workers: int,
        before: Gemm | None = None,
        after: Gemm | None = None,
    ) -> None: ...
    def restrided(self, reads: list[Desc], result: Desc) -> Depthwise: ...

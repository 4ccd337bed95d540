from typing import Any

import numpy as np

from .kernel import Kernel
from .layout import Desc
from .post_ops import KernelEpilogue

def supports(dtype: np.dtype[Any]) -> bool: ...

class Packing(Kernel):
    result: Desc
    def __init__(self, source: Desc, is_depthwise: bool, zero: int, shift: float) -> None: ...

class Direct(Kernel):
    scratch: Desc | None
    def __init__(
        self,
        weights: Packing,
        result: Desc,
        axes: tuple[tuple[int, int, int, int], ...],
        epilogue: KernelEpilogue,
        block: int,
        workers: int,
    ) -> None: ...

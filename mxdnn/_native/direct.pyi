from typing import Any

import numpy as np

from .kernel import Kernel
from .layout import Desc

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
        addend_scale: float | None,
        limits: tuple[float, float],
        block: int,
        workers: int,
    ) -> None: ...

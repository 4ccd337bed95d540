from typing import Any, TypeAlias

import numpy as np

from .kernel import Kernel

_Shape: TypeAlias = tuple[int, int, int]

TOPK_TYPES: dict[np.dtype[Any], int]

class CumsumRoutine(Kernel):
    def __init__(self, shape: _Shape, is_integer: bool, exclusive: bool, reverse: bool) -> None: ...

class TopKRoutine(Kernel):
    scratch_bytes: int
    def __init__(
        self, shape: _Shape, dtype: np.dtype[Any], k: int, largest: bool, threads: int
    ) -> None: ...

class ArgExtremeRoutine(Kernel):
    def __init__(self, shape: _Shape, largest: bool) -> None: ...

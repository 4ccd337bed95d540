from typing import Any, Protocol

import numpy as np

from .kernel import Kernel
from .layout import Desc

class _Grid(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def scales(self) -> tuple[float, ...]: ...
    @property
    def zero_points(self) -> tuple[int, ...]: ...

class ClipRoutine(Kernel):
    def __init__(self, count: int, low: float, high: float) -> None: ...

class MaxPoolRoutine(Kernel):
    def __init__(
        self, source: Desc, target: Desc, channels: int, axes: tuple[tuple[int, ...], ...]
    ) -> None: ...

class QuantizeRoutine(Kernel):
    def __init__(self, count: int, source: _Grid | None, target: _Grid) -> None: ...

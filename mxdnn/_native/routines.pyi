from collections.abc import Sequence
from typing import Any, Literal, Protocol

import numpy as np

from .index_map import IndexMap
from .kernel import Kernel
from .layout import Desc

class LayoutRoutine(Kernel):
    def __init__(
        self, name: Literal["to_dense", "from_dense", "zero_padding"], desc: Desc
    ) -> None: ...

class RemapRoutine(Kernel):
    def __init__(self, source: Desc, maps: Sequence[IndexMap], fill: bytes) -> None: ...

class InterleaveRoutine(Kernel):
    def __init__(self, source: Desc) -> None: ...

class ReduceRoutine(Kernel):
    def __init__(
        self, kind: str, shape: tuple[int, int, int], segment: int, scale: float
    ) -> None: ...

class _QuantParams(Protocol):
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def scales(self) -> tuple[float, ...]: ...
    @property
    def zero_points(self) -> tuple[int, ...]: ...

class PoolingRoutine(Kernel):
    def __init__(
        self,
        algorithm: str,
        source: Desc,
        target: Desc,
        channels: int,
        axes: tuple[tuple[int, ...], ...],
    ) -> None: ...
    def restrided(self, reads: list[Desc], result: Desc) -> PoolingRoutine: ...

class QuantizeRoutine(Kernel):
    def __init__(self, count: int, source: _QuantParams | None, target: _QuantParams) -> None: ...

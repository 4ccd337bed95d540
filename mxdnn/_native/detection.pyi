from collections.abc import Callable
from typing import Any

from .kernel import Kernel

class NmsRoutine(Kernel):
    scratch_bytes: int
    def __init__(
        self,
        shape: tuple[int, ...],
        limit: int,
        thresholds: tuple[float, float],
        is_centred: bool,
        has_labels: bool,
        workers: int,
    ) -> None: ...

class RoiPoolRoutine(Kernel):
    scratch_bytes: int
    def __init__(
        self,
        kind: str,
        source: tuple[int, ...],
        target: tuple[int, ...],
        scale: float,
        samples: int,
        is_aligned: bool,
        workers: int,
        explain: Callable[[Any], None],
    ) -> None: ...

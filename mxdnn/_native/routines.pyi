from collections.abc import Sequence
from typing import Literal

from .kernel import Kernel
from .layout import Desc
from .picks import Coordinates, Picks

class LayoutRoutine(Kernel):
    def __init__(self, name: Literal["gather", "scatter", "zero_padding"], desc: Desc) -> None: ...

class RemapRoutine(Kernel):
    def __init__(self, source: Desc, picks: Sequence[Picks], fill: bytes) -> None: ...

class ResampleRoutine(Kernel):
    def __init__(
        self,
        shape: tuple[int, int, int],
        length: int,
        coordinates: Coordinates,
        radius: int,
        squeeze: float,
        cubic: float | None,
        excludes_outside: bool,
    ) -> None: ...

class InterleaveRoutine(Kernel):
    def __init__(self, source: Desc) -> None: ...

class ReduceRoutine(Kernel):
    def __init__(
        self, kind: str, shape: tuple[int, int, int], segment: int, scale: float
    ) -> None: ...

class NormalizeRoutine(Kernel):
    def __init__(self, shape: tuple[int, int, int], relu: bool) -> None: ...

class CombineRoutine(Kernel):
    def __init__(self, kind: str, a: Desc, b: Desc, target: Desc) -> None: ...

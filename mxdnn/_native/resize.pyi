from .index_map import Coordinates
from .kernel import Kernel
from .layout import Desc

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

class ResizeRoutine(Kernel):
    def __init__(
        self, source: Desc, result: Desc, coordinates: tuple[Coordinates, ...], is_linear: bool
    ) -> None: ...
    def restrided(self, reads: list[Desc], result: Desc) -> ResizeRoutine: ...

from .kernel import Kernel
from .layout import Desc

IS_SUPPORTED: bool

class Packing(Kernel):
    result: Desc
    def __init__(self, source: Desc, is_depthwise: bool, zero: int, shift: float) -> None: ...

class Direct(Kernel):
    scratch: Desc | None
    def __init__(
        self,
        weights: Packing,
        batch: int,
        axes: tuple[tuple[int, int, int, int], ...],
        addend_scale: float | None,
        block: int,
        workers: int,
    ) -> None: ...

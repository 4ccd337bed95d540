from typing import Any

from numpy.typing import NDArray

from .kernel import Kernel
from .layout import Desc

SCATTER_KINDS: dict[str, int]

class LocateRoutine(Kernel):
    def __init__(self, indices: Desc, indexed: Desc, axes: tuple[int, ...]) -> None: ...
    def explain(self, indices: NDArray[Any]) -> None: ...

class GatherRoutine(Kernel):
    def __init__(
        self,
        indexed: Desc,
        shape: tuple[int, ...],
        along: tuple[int | None, ...],
        offsets: tuple[int, ...],
        reduction: str | None = None,
    ) -> None: ...

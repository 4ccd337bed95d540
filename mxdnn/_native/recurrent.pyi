from typing import Any

from numpy.typing import NDArray

from .._ops.recurrent import Recurrent
from .kernel import Kernel
from .layout import Desc

class RecurrentPacking(Kernel):
    result: Desc
    def __init__(self, op: Recurrent, size: int) -> None: ...

class RecurrentRoutine(Kernel):
    scratch: Desc
    def __init__(
        self, op: Recurrent, steps: int, batch: int, size: int, is_batch_major: bool
    ) -> None: ...
    def explain(self, lengths: NDArray[Any]) -> None: ...

def require_lengths(lengths: NDArray[Any], steps: int) -> None: ...

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .kernel import Kernel
from .layout import Desc

_Instruction: TypeAlias = tuple[str, tuple[int, ...], int, tuple[float, ...]]

MOST_INPUTS: int

def has_function(name: str) -> bool: ...
def can_follow(operand: Desc, frame: Desc) -> bool: ...

class ElementwiseProgram:
    dtypes: tuple[np.dtype[Any], ...]
    def __init__(
        self,
        dtypes: tuple[np.dtype[Any], ...],
        itemsizes: tuple[int, ...],
        instructions: tuple[_Instruction, ...],
    ) -> None: ...

class ElementwiseRoutine(Kernel):
    def __init__(
        self, program: ElementwiseProgram, sources: Sequence[Desc], target: Desc
    ) -> None: ...
    def restrided(self, reads: list[Desc], result: Desc) -> ElementwiseRoutine: ...

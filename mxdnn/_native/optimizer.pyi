from collections.abc import Sequence
from typing import final

from .array import Array

@final
class Update:
    def __init__(self, rows: Sequence[Sequence[Array]]) -> None: ...
    def is_finite(self) -> bool: ...
    def apply(self, rate: float, decay: float, beta1: float, beta2: float, eps: float) -> None: ...

from collections.abc import Sequence

from numpy.typing import ArrayLike

from .kernel import Kernel
from .plan import Plan

class TileLoop(Kernel):
    scratch_bytes: int
    def __init__(
        self,
        plans: Sequence[Plan],
        table: ArrayLike,
        sizes: Sequence[int],
        workers: int,
        impl: str,
    ) -> None: ...

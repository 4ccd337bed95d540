from collections.abc import Sequence

from .kernel import Kernel
from .plan import Plan

class Pieces(Kernel):
    scratch_bytes: int
    def __init__(
        self,
        plans: Sequence[Plan],
        table: Sequence[Sequence[int]],
        sizes: Sequence[int],
        workers: int,
        impl: str,
    ) -> None: ...

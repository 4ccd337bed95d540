from .kernel import Kernel
from .layout import Desc

def has_dense_rows(desc: Desc) -> bool: ...

class AttentionRoutine(Kernel):
    scratch: Desc
    def __init__(
        self,
        q: Desc,
        k: Desc,
        v: Desc,
        mask: Desc | None,
        result: Desc,
        scale: float,
        is_causal: bool,
        is_safe: bool,
        workers: int,
        in_int16: bool,
    ) -> None: ...

class RowNormRoutine(Kernel):
    def __init__(
        self, rows: int, length: int, eps: float, is_centred: bool, vectors: int
    ) -> None: ...

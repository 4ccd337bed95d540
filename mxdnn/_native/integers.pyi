from .._ir.quantization import QuantParams
from .._ops.window import Axis
from .kernel import Kernel
from .layout import Desc

MOST_WINDOW_AXES: int

class QuantizeByRoutine(Kernel):
    def __init__(self, target: Desc) -> None: ...

class DynamicQuantizeRoutine(Kernel):
    def __init__(self, count: int) -> None: ...

class DequantizeRoutine(Kernel):
    def __init__(self, count: int, qparams: QuantParams) -> None: ...

class IntegerPacking(Kernel):
    result: Desc
    def __init__(self, source: Desc) -> None: ...

class IntegerGemm(Kernel):
    scratch: Desc
    def __init__(
        self,
        weights: IntegerPacking,
        source: Desc,
        result: Desc,
        windows: tuple[tuple[int, int, Axis], ...],
        limits: tuple[float, float],
        qparams: QuantParams | None,
        block: int,
        workers: int,
    ) -> None: ...

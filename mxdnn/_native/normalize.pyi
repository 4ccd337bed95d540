from .kernel import Kernel
from .layout import Desc
from .post_ops import KernelEpilogue

class NormalizeRoutine(Kernel):
    def __init__(self, x: Desc, axis: int, epilogue: KernelEpilogue) -> None: ...

class GroupNormRoutine(Kernel):
    scratch: Desc
    def __init__(self, x: Desc, groups: int, eps: float, epilogue: KernelEpilogue) -> None: ...

from .kernel import Kernel

class DropoutRoutine(Kernel):
    def __init__(self, count: int, threshold: int, scale: float) -> None: ...

from .kernel import Kernel

class LogSoftmaxRoutine(Kernel):
    def __init__(self, shape: tuple[int, int, int]) -> None: ...

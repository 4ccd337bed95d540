from .kernel import Kernel

def can_sample(shape: tuple[int, ...]) -> bool: ...

class GridSampleRoutine(Kernel):
    def __init__(
        self, shape: tuple[int, ...], points: int, mode: str, padding: str, coordinates: str
    ) -> None: ...

from collections.abc import Callable, Sequence
from typing import Any, final

from .array import Array
from .layout import Desc
from .plan import Cache, Plan

class Traced:
    def _trace(self, op: Any, inputs: tuple[Any, ...], out: object, req: object) -> Any: ...
    def _weak(self, scalar: complex) -> Any: ...

def as_output(out: object, req: object, inputs: Sequence[object]) -> Array | None: ...

@final
class Dispatcher:
    plans: Cache
    planner: Callable[[Any, list[Desc], int, Desc | None, bool], Plan]
    def __init__(self, limit: int) -> None: ...
    def call(
        self,
        name: str,
        parse: Callable[..., object],
        inputs: tuple[object, ...],
        parameters: tuple[object, ...],
        out: object,
        req: object,
    ) -> Any: ...
    def apply(
        self, op: object, *inputs: object, out: object = None, req: object = "write"
    ) -> Any: ...

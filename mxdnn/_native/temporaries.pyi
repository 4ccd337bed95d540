from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

def call_with_pool(function: Callable[..., _Result], *arguments: object) -> _Result: ...

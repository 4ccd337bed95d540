"""Looking into an operator's parameters, which nest as tuples and dataclasses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

_Leaf = TypeVar("_Leaf")
_Whole = TypeVar("_Whole")
_SCALARS = {bool, int, float, str, type(None)}


def parts(value: Any) -> tuple[Any, ...] | None:
    """The fields of an operator or of one of its parameters, or None if it has none."""
    if isinstance(value, tuple):
        return value
    kind: type = type(value)
    names = _field_names(kind)
    return None if names is None else tuple([getattr(value, name) for name in names])


@lru_cache(1024)
def _field_names(kind: type) -> tuple[str, ...] | None:
    if is_dataclass(kind) and kind.__module__.startswith("mxdnn."):
        return tuple(entry.name for entry in fields(kind))
    return None


def with_parts(value: Any, new: Sequence[Any]) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(new)
    return replace(value, **{entry.name: part for entry, part in zip(fields(value), new)})


def find(kind: type[_Leaf], value: Any) -> Iterator[_Leaf]:
    """Each instance of `kind` within `value`."""
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), kind):
            yield value
        elif inner := parts(value):
            pending += [part for part in inner[::-1] if type(part) not in _SCALARS]


def substitute(kind: type[_Leaf], value: _Whole, function: Callable[[_Leaf], Any]) -> _Whole:
    """`value` with `function(leaf)` for each instance of `kind`, or itself if it holds none."""
    result: _Whole
    if isinstance(value, kind):
        result = function(value)
    elif type(value) in _SCALARS or (old := parts(value)) is None:
        result = value
    else:
        new = [substitute(kind, part, function) for part in old]
        result = value if all(a is b for a, b in zip(old, new)) else with_parts(value, new)
    return result

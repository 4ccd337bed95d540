"""A node's attributes, which MXNet writes as text. They are parsed, and never evaluated."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, overload

from ..._native.errors import ModelError, UnsupportedError, printable

_HINT = re.compile(
    r"__.*__|workspace|cudnn_.*|mkldnn_off|dnnl_off|ctx_group|.*(lr|wd)_mult"
    r"|(force_)?mirror(ing|_stage)|m(in|ax)_calib_range"
)
"""Attributes that never change a result."""
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_LARGEST = 2**63 - 1
_REQUIRED: Any = object()

_Value = TypeVar("_Value")


def as_text(value: object) -> str:
    """A value as MXNet writes it, also where a JSON tool has dropped the quotes."""
    return value if isinstance(value, str) else repr(value)


def parse_integer(text: str) -> int:
    value = int(text.strip().removesuffix("L").removesuffix(".0"))
    if abs(value) > _LARGEST:
        raise ValueError
    return value


def _items(text: str) -> list[str]:
    items = re.sub(r"^[(\[]|,?\s*[)\]]$", "", text).strip()
    return items.split(",") if items else []


def _bounds(text: str) -> tuple[int | None, ...]:
    return tuple(None if i.strip() == "None" else parse_integer(i) for i in _items(text))


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(item.strip().removesuffix("L")) for item in _items(text))


def _integers(text: str) -> tuple[int, ...]:
    sizes = _bounds(text)
    if None in sizes:
        raise ValueError
    return tuple(size or 0 for size in sizes)


class Attributes:
    """Notes which are read, so that none can be ignored by oversight.

    A missing value, "None" and an empty tuple all give the default. With none, it is an error.
    """

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts, self._read = texts, set[str]()

    def _get(self, key: str, default: Any, parse: Callable[[str], _Value], what: str) -> _Value:
        self._read.add(key)
        text = self._texts.get(key, "").strip()
        if re.fullmatch(r"|None|\(\s*\)|\[\s*\]", text):
            if default is _REQUIRED:
                raise ModelError(f"{key} is missing, expected {what}")
            return default  # type: ignore[no-any-return]
        try:
            return parse(text)
        except (ValueError, KeyError):
            raise ModelError(f"{key}={text!r:.60}, expected {what}") from None

    @overload
    def integer(self, key: str, default: int = ..., *, least: int = ...) -> int: ...
    @overload
    def integer(self, key: str, default: None, *, least: int = ...) -> int | None: ...
    def integer(self, key: str, default: Any = _REQUIRED, *, least: int = -_LARGEST) -> Any:
        value = self._get(key, default, parse_integer, "an integer")
        if value is not None and value < least:
            raise ModelError(f"{key}={value}, expected at least {least}")
        return value

    @overload
    def number(self, key: str, default: float = ...) -> float: ...
    @overload
    def number(self, key: str, default: None) -> float | None: ...
    def number(self, key: str, default: Any = _REQUIRED) -> Any:
        return self._get(key, default, float, "a number")

    def numbers(self, key: str, default: tuple[float, ...] = _REQUIRED) -> tuple[float, ...]:
        return self._get(key, default, _numbers, "a tuple of numbers")

    def text(self, key: str) -> str:
        return self._get(key, _REQUIRED, str, "text")

    def flag(self, key: str, default: bool = False) -> bool:
        return self._get(key, default, lambda text: _TRUTHS[text.lower()], "True or False")

    def integers(self, key: str, default: tuple[int, ...] = _REQUIRED) -> tuple[int, ...]:
        return self._get(key, default, _integers, "a tuple of integers")

    def bounds(self, key: str) -> tuple[int | None, ...]:
        return self._get(key, (), _bounds, "a tuple of integers and None")

    def choice(self, key: str, choices: Collection[str], default: str = _REQUIRED) -> str:
        value = self._get(key, default, str, f"one of {', '.join(choices)}")
        if value != default and value not in choices:
            raise UnsupportedError(f"{key}={value!r:.60}, expected one of {', '.join(choices)}")
        return value

    def ignore(self, *keys: str) -> None:
        """For those that matter only in training, or that the inputs already tell."""
        self._read.update(keys)

    def refuse(self, *keys: str) -> None:
        """For those that can be run only when they are left out or false."""
        for key in keys:
            if _TRUTHS.get((text := self._get(key, "False", str, "")).lower(), True):
                raise UnsupportedError(f"{key}={printable(text):.60}")

    def is_none(self, key: str) -> bool:
        return self._texts.get(key) == "None"

    def refuse_unread(self) -> None:
        for key, text in self._texts.items():
            if key not in self._read and not _HINT.fullmatch(key):
                raise UnsupportedError(f"unknown attribute {printable(key)}={text!r:.60}")

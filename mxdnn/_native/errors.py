"""What mxdnn raises and warns."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType

_OWN_FRAMES = __file__.rsplit(os.sep, 2)[0] + os.sep, contextlib.__file__  # for its decorators
_MOST_LISTED = 12
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
"""With Unicode's line breaks, and its marks that reorder what follows."""
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS}


class Error(Exception):
    """The base of mxdnn's errors."""

    __module__ = "mxdnn"


class ParameterError(Error, ValueError):
    """An argument has a value that the operation does not accept."""

    __module__ = "mxdnn"


class ShapeError(Error, ValueError):
    """Shapes disagree with each other or with an argument."""

    __module__ = "mxdnn"


class ModelError(Error, ValueError):
    """A model's file cannot be read."""

    __module__ = "mxdnn"


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but mxdnn or the chosen backend cannot do it."""

    __module__ = "mxdnn"


class CheckError(Error, ArithmeticError):
    """In check mode, a step disagreed with its NumPy reference or met a NaN."""

    __module__ = "mxdnn"


class FallbackWarning(UserWarning):
    """An operator ran on NumPy for a reason that the caller can remove."""

    __module__ = "mxdnn"


class BoundsError(ParameterError, IndexError):
    """An index that a graph met as it ran is out of range."""


class Declined(Exception):
    """oneDNN does not take this case. The message says why, and the caller falls back."""


def printable(text: str) -> str:
    """Text from a file, with whatever would steer a terminal or forge a line escaped."""
    return text.translate(_ESCAPES)


def listed(names: Iterable[object], *, bare: bool = False) -> str:
    """As a list prints, but of many only the first few. `bare` leaves out the brackets."""
    shown = list(map(repr, names))
    if len(shown) > _MOST_LISTED:
        shown[_MOST_LISTED:] = [f"and {len(shown) - _MOST_LISTED:,} more"]
    return ", ".join(shown) if bare else f"[{', '.join(shown)}]"


def blame(error: Error, culprit: str) -> Error:
    """Starts the error's message with the operator or node that it concerns."""
    culprit = printable(culprit)
    if not str(error).startswith(f"{culprit}: "):
        error.args = (f"{culprit}: {error}",)
    return error


def step_name(op: str, node: str | None) -> str:
    return op if node in (None, op) else f"{op} {node!r}"


def require_pickle_version(kind: str, version: int, newest: int) -> None:
    if version > newest:
        raise UnsupportedError(
            f"this {kind} was pickled in format {version}, and this mxdnn reads up to {newest}: "
            "upgrade mxdnn"
        )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """At the line that called into mxdnn."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OWN_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

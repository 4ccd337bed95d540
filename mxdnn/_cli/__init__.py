"""The `mxdnn` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .._native.errors import Error
from .console import note
from .parser import parse

_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 130, 141
_AS_FLAGS = {
    "outputs=[...], or supply them with custom_ops={...}": "--outputs, or supply them in Python "
    "with mxdnn.load(..., custom_ops={...})",
    "outputs=[...]": "--outputs",
    "as params": "with --params",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and labels may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`; Python would fail again on flushing at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (Error, OSError, MemoryError) as error:
        note(f"error: {_describe(error)}")
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    note(f"warning: {message}")


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = str(error) or "out of memory"
    for keyword, flag in _AS_FLAGS.items():
        message = message.replace(keyword, flag)
    return message

"""Keeps Python's garbage collector out of the way while graphs and plans are built."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausers: set[int] = set()
"""The threads that found the collector on, and owe turning it on again."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Building makes many objects that last, and so sets off walks over the whole heap in vain.

    The pause ends with the block that began it, so overlapping threads cannot prolong it.
    """
    if not gc.isenabled():
        yield
        return
    try:
        _pausers.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausers.discard(threading.get_ident())


def _resume_in_child() -> None:
    """A thread that paused it is not there to finish its block."""
    if _pausers:
        _pausers.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)

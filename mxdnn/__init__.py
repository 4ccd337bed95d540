"""oneDNN's CPU speed for NumPy arrays. Everything public is reached as `mxdnn.<name>`."""

import os as _os
from importlib import import_module as _import_module
from threading import RLock as _RLock
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._api.basics import *  # noqa: F403
from ._native.collector import collector_paused as _collector_paused
from ._version import __version__ as __version__

if _TYPE_CHECKING:
    from ._api.arrays import *  # noqa: F403
    from ._api.graphs import *  # noqa: F403
else:
    _GROUPS = "basics", "arrays", "graphs"
    # A child that was forked in the middle of an import would wait for ever on its lock.
    _importing = _RLock()
    _os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )

    def _load(group: str) -> list[str]:
        """Brings a group's names here, with the functions that pickles call, and lists them."""
        if group == "graphs":  # short of memory, its extension modules would raise ImportError
            _import_module("._native.buffer", __name__).require_headroom()
        with _importing, _collector_paused():
            names = vars(_import_module(f"._api.{group}", __name__))
        globals().update({name: names[name] for name in names if not name.startswith("__")})
        return [name for name in names if not name.startswith("_")]

    def _load_all() -> list[str]:
        names = sorted(["__version__", *(name for group in _GROUPS for name in _load(group))])
        globals()["__all__"] = names
        return names

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return _load_all()
        if not name.startswith("_") or name.startswith("_unpickle_"):
            for group in _GROUPS:
                _load(group)
                if name in globals():
                    return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*_load_all(), *globals()})

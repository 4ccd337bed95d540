"""oneDNN's CPU speed for NumPy arrays. Everything public is reached as `mxdnn.<name>`."""

from importlib import import_module as _import_module
from types import FunctionType as _FunctionType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._api.basics import *  # noqa: F403
from ._native.on_demand import importing as _importing
from ._version import __version__ as __version__

if _TYPE_CHECKING:
    from ._api.arrays import *  # noqa: F403
    from ._api.control import *  # noqa: F403
    from ._api.graphs import *  # noqa: F403
    from ._api.loading import *  # noqa: F403
    from ._api.operators import *  # noqa: F403
else:
    _GROUPS = "control", "arrays", "operators", "graphs"
    """Each needs those before it, so a name is looked for in this order."""
    _SHORTCUTS = {"load": "loading"}
    """A file needs only the operators that it has."""

    def _load(group: str) -> list[str]:
        """Brings a group's names here, with the functions that pickles call, and lists them."""
        with _importing():
            names = vars(_import_module(f"._api.{group}", __name__))
        for name, value in names.items():
            if isinstance(value, _FunctionType) and value.__qualname__ == name:
                value.__module__ = __name__  # so that unpickling it comes through here
        globals().update({name: names[name] for name in names if not name.startswith("__")})
        return [name for name in names if not name.startswith("_")]

    def _load_all() -> list[str]:
        groups = "basics", *_GROUPS, *_SHORTCUTS.values()
        names = sorted(["__version__", *(name for group in groups for name in _load(group))])
        globals()["__all__"] = names
        return names

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return _load_all()
        if not name.startswith("_") or name.startswith("_unpickle_"):
            for group in [_SHORTCUTS[name]] if name in _SHORTCUTS else _GROUPS:
                _load(group)
                if name in globals():
                    return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*_load_all(), *globals()})

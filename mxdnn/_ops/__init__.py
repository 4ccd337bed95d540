"""What each operator means. A module here is found by its place, and registers what it defines."""

from importlib import import_module
from types import ModuleType


def modules() -> list[ModuleType]:
    import pkgutil

    return [import_module(f".{each.name}", __name__) for each in pkgutil.iter_modules(__path__)]

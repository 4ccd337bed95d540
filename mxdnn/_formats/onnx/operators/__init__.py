"""A module for each family of operators, in which an operator's import stands beside its export.

A module here is found by its place, and registers what it defines.
"""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)

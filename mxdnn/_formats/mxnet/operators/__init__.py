"""MXNet's operators, as translations onto mxdnn's. A module here registers what it defines."""

import pkgutil
from importlib import import_module

for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)

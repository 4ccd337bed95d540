"""How operators run: the kernels of oneDNN and our own, and the choice among them.

A module here is found by its place, and registers the kernels that it defines.
"""

import pkgutil
from importlib import import_module

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    import_module(_module.name)

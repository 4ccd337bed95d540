"""The modules that implement symbols' methods and NumPy's functions on them.

Importers, patterns and composites call those without importing the operators behind them.
"""

from . import (  # noqa: F401
    activation,
    arithmetic,
    concat,
    copy,
    cumulative,
    gather,
    matmul,
    reduce,
    views,
)

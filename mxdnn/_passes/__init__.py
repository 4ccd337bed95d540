"""The rewrites that make a graph faster, and the order in which they run."""

# They implement symbols' methods and NumPy's functions, which importers and patterns call.
from .._ops import (  # noqa: F401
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

"""The rewrites that make a graph faster, and the order in which they run."""

from .._ops import symbol_methods  # noqa: F401 (patterns are written with them)

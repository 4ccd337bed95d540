"""The rewrites that make a graph faster, and the order in which they run."""

from .._ops import arithmetic  # noqa: F401 (patterns are written with its operators)

"""What a model file holds, found without refusing what mxdnn cannot run."""

from collections import Counter
from typing import NamedTuple

from .._graph.network import Port


class Survey(NamedTuple):
    inputs: tuple[Port, ...]
    outputs: tuple[str, ...]
    operators: Counter[str]
    """How many nodes there are of each type."""
    unsupported: tuple[str, ...]
    """The types among them that would make `load` fail."""
    internals: tuple[str, ...] = ()
    """The names that `load` takes as `outputs`."""

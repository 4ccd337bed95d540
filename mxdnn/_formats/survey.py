"""What a model file holds, and what of it mxdnn cannot run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._native.errors import UnsupportedError, printable
from .._runtime.network import Port


class Survey(NamedTuple):
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    operators: Counter[str]
    """How many nodes there are of each type."""
    unsupported: tuple[str, ...]
    """The types among them that would make `load` fail."""
    internals: tuple[str, ...] = ()
    """The names that `load` takes as `outputs`."""
    dropped: tuple[str, ...] = ()
    """The file's outputs that `load` leaves out, because they need labels."""


def require_no_refusals(refusals: Mapping[str, Sequence[str]]) -> None:
    """`refusals` names the nodes that cannot run, under a description of each kind."""
    lines = [
        f"  {printable(description)}: node {names[0]!r}"
        + (f" and {len(names) - 1} more" if names[1:] else "")
        for description, names in sorted(refusals.items())
    ]
    if lines:
        raise UnsupportedError(
            "mxdnn cannot run these operators:\n" + "\n".join(lines) + "\n"
            "Stop before them with outputs=[...], or supply them with custom_ops={...}."
        )

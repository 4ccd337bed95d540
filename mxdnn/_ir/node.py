"""The nodes of a graph, which never change once they are made."""

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from .._native.errors import blame
from .op import Op, Spec

if TYPE_CHECKING:
    from .symbol import Symbol

_serials = itertools.count()
_current_name: ContextVar[str | None] = ContextVar("mxdnn.node_name", default=None)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """An operator on its inputs, or with no operator a leaf: a variable, or an array."""

    op: Op | None
    inputs: tuple["Symbol", ...] = ()
    specs: tuple[Spec, ...] | None = None
    """None until the shapes and types of all its leaves are known."""
    name: str | None = field(default_factory=_current_name.get)
    data: Any = None
    """A leaf's array, as it was given. A variable may have one too, as its default."""
    is_variable: bool = False
    is_parameter: bool = False
    """Whether it is a leaf that seldom changes, so that what follows from it alone is kept."""
    is_literal: bool = False
    """Whether it is a leaf that nothing can write to, so that a pass may rely on its values."""
    is_half: bool = False
    """Whether it is a literal that has only the digits of a float16, whatever its type here."""
    origin: "Origin | None" = None
    """Which of the imported graph's values it gives. `rewrite` hands it to a node's replacement."""
    serial: int = field(default_factory=_serials.__next__)
    """Sorting by it gives the order in which the program ran."""


class Origin(NamedTuple):
    ids: tuple[str, ...]
    """For each output, what it is known by at every size and in every release, or else "".

    Read them with `value_ids.id_of`.
    """
    node: Node | None = None
    """The node as it was imported."""


next_serial = _serials.__next__
"""It lies between those of the nodes made so far and those of the nodes to come."""


class Macro(Op):
    """Stands for other operators, which can be chosen only once its inputs' shapes are known."""

    def expand(self, *inputs: "Symbol") -> Sequence["Symbol"]:
        raise NotImplementedError


def blame_node(error: Any, op: Op, name: str | None) -> None:
    """Starts the message of one of mxdnn's errors, or of an IndexError, with where it arose."""
    blame(error, op.name)
    if name:
        blame(error, f"node {name!r}")


class named:
    """Gives this name to the nodes that are made in the block, for errors and profiles."""

    __slots__ = ("_name", "_token")

    def __init__(self, name: str | None) -> None:
        self._name = name

    def __enter__(self) -> Callable[[str | None], object]:
        """What it returns changes the name for the rest of the block."""
        self._token = _current_name.set(self._name)
        return _current_name.set

    def __exit__(self, *_: object) -> None:
        _current_name.reset(self._token)

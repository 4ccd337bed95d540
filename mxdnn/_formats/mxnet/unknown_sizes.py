"""The sizes that a symbol leaves for MXNet to infer, such as the batch of a state of zeros.

They follow from how a value is used. So the graph is traced with a name for each, and a size that
some operator requires it to equal is the answer.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from ..._ir.dim import dim, names_in
from ..._ir.guards import Guards, estimate, guarding
from ..._native.errors import Error, ShapeError

Place: TypeAlias = tuple[int, int]
"""A node's position, and which of its unknown sizes."""

_MOST_ROUNDS = 64


def inferred(
    owners: Mapping[Place, str],
    known: Iterable[int],
    trace: Callable[[Mapping[Place, int]], object],
) -> dict[Place, int]:
    """`owners` has the name of each one's node, and `known` are the sizes of the inputs' axes."""
    sizes = {place: dim(f"unknown{place}") for place in owners}
    pending = {size: place for place, size in sizes.items()}
    names = names_in(pending)
    example = {name: estimate(dim(name)) for name in names | names_in(known)}
    for _ in range(_MOST_ROUNDS):
        if not pending:
            break
        count, failure = len(pending), None
        with guarding(Guards(example)) as guards:
            try:
                trace(sizes)
            except Error as error:  # perhaps only because a size is still unknown
                failure = error
        for pair in sorted(guards.equalities, key=str):
            for unknown, size in (pair, pair[::-1]):
                if unknown in pending and not names_in([size]) & names:
                    sizes[pending.pop(unknown)] = size
        if len(pending) == count:
            if failure is not None:
                raise failure
            break
    if pending:
        name = owners[next(iter(pending.values()))]
        raise ShapeError(
            f"node {name!r}: it leaves a size open, and nothing that reads it tells it"
        )
    return sizes

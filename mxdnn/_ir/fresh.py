"""Names for the sizes that no input has, and that only running reveals."""

import itertools
from collections.abc import Iterable

from .dim import LARGEST_SIZE, Bounds, atoms_in, names_in, opaque

_size_numbers = itertools.count()


def fresh_size(stem: str, within: Bounds = (0, LARGEST_SIZE)) -> int:
    """A named size that is no other one."""
    return opaque(f"{stem}#{next(_size_numbers)}", within=within)


def size_mark() -> int:
    """It lies between the fresh sizes made so far and those to come."""
    return next(_size_numbers)


def revealed_in(sizes: Iterable[int], mark: int = -1) -> set[str]:
    """The fresh sizes that they depend on, as far as those were made since that `size_mark`."""
    return {name for name in names_in(sizes) if "#" in name and _number_of(name) > mark}


def _number_of(name: str) -> int:
    return int(number) if (number := name.rpartition("#")[2]).isdecimal() else -1


def holds_values(size: int) -> bool:
    """Whether it depends on a signed number from the data, and not on axes alone."""
    return any(isinstance(a.function, str) and a.bounds[0] < 0 for a in atoms_in([size], {}))

"""Layout tags such as "nChw16c": parsing them, spelling them, and the public `Layout`."""

import re
from dataclasses import dataclass, field

from .errors import ParameterError

Order = tuple[int, ...]
"""Axes from outermost to innermost."""
Blocks = tuple[tuple[int, int], ...]
"""(axis, size) of each inner block, outermost first."""

ALPHABET = "abcdefghijklmnopqrstuvwxyzαβγδεζ"  # noqa: RUF001
_DATA_AXES = {2: "nc", 3: "ncw", 4: "nchw", 5: "ncdhw"}
_OTHER_AXES = ("x", "oi", "oiw", "oihw", "oidhw", "goiw", "goihw", "goidhw")


def spell(order: Order, blocks: Blocks, letters: str | None = None) -> str:
    """The tag, by default in the letters of data: "nchw" where there are four axes."""
    letters = letters or _DATA_AXES.get(len(order), ALPHABET)
    blocked = {axis for axis, _ in blocks}
    outer = (letters[axis].upper() if axis in blocked else letters[axis] for axis in order)
    return "".join(outer) + "".join(f"{size}{letters[axis]}" for axis, size in blocks)


def parse(tag: str) -> tuple[Order, Blocks]:
    if match := re.fullmatch(r"(\D*)((?:[1-9]\d?\d?[a-z])*)", tag):
        outer, inner = match[1].lower(), re.findall(r"(\d+)(\D)", match[2])
        for letters in (ALPHABET[: len(outer)], *_DATA_AXES.values(), *_OTHER_AXES):
            if sorted(letters) == sorted(outer) and all(axis in letters for _, axis in inner):
                order = tuple(map(letters.index, outer))
                blocks = tuple((letters.index(axis), int(size)) for size, axis in inner)
                if spell(order, blocks, letters) == tag:
                    return order, blocks
    raise ParameterError(
        f"layout={tag!r}, expected a oneDNN tag such as 'nchw', 'nhwc', 'nChw16c' or 'OIhw16i16o'"
    )


@dataclass(frozen=True, repr=False)
class Layout:
    """How an array lies in memory. `str()` gives oneDNN's tag. Get one from `x.layout`."""

    __module__ = "mxdnn"

    _tag: str = field(compare=False)
    is_default: bool
    """Whether the array is dense and row-major, ignoring axes of size one."""
    _structure: tuple[Order, Blocks] = field(init=False)

    def __post_init__(self) -> None:
        order, blocks = parse(self._tag)
        structure = tuple(sorted(order)) if self.is_default else order, blocks
        object.__setattr__(self, "_structure", structure)

    @property
    def is_blocked(self) -> bool:
        """Whether an axis is cut into blocks, which NumPy's strides cannot describe."""
        return bool(self._structure[1])

    def __str__(self) -> str:
        return self._tag

    def __repr__(self) -> str:
        return f"<Layout {self._tag}>"

"""What the commands print. Names, labels and paths come from files, so all of it is escaped."""

import sys
from collections.abc import Sequence

from .._native.errors import printable


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def note(message: str) -> None:
    """To standard error. The message may have several lines."""
    print("mxdnn:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Its lines. Each column is aligned by its "<" or ">"."""
    columns = [
        [f"{cell:{align}{max(map(len, cells))}}" for cell in cells]
        for cells, align in zip(zip(*rows), alignments)
    ]
    return ["  ".join(row).rstrip() for row in zip(*columns)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""What the commands print. Names, labels and paths come from files, so all of it is escaped."""

import sys

from .._native.errors import printable


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def note(message: str) -> None:
    """To standard error. The message may have several lines."""
    print("mxdnn:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)

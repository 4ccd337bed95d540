from collections.abc import Hashable

from .steps import Block, Step

def fold(
    steps: list[Step],
) -> tuple[list[Step], list[tuple[Block, list[Step], list[Block], Hashable]]]: ...

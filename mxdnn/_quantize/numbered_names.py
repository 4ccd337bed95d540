"""The ranges in pickles of version 1, which knew a value by the numbered name of a node.

That node was the first of those that were fused into the one that gave the value. Which names the
pickle has tells which were, whatever is fused now.
"""

import re
from collections.abc import Collection

from .._ir.composite import Composite
from .._ir.node import Node
from .._ir.symbol import Symbol
from .._ir.walk import ordered
from .._ops.batch_norm import BatchNorm
from .._ops.copy import Cast
from .._ops.elementwise import Elementwise


def name_among(names: Collection[str], x: Symbol) -> str | None:
    """What `x`, a value of a fused graph, was called."""
    while isinstance(x._node.op, Cast):
        (x,) = x._node.inputs
    operands = {_imported(operand._node) for operand in x._node.inputs}
    last = Symbol(_imported(x._node))
    for node in reversed(ordered([last], until=lambda y: y._node in operands)):
        # An importer may spell a file's node out in more or fewer nodes than it did.
        is_respelled = node.name not in names and not (x._node.op and x._node.op.weights)
        is_whole = is_respelled or isinstance(node.op, Composite)
        name = _last_part(str(node.name), names) if is_whole else str(node.name)
        name = f"{name}:{x._output}" if x._output else name
        if name in names and (node.op or node is last._node):
            return name
        if node.op and node.op.weights and not isinstance(node.op, BatchNorm):
            return None
    op = x._node.op
    is_activation = isinstance(op, Elementwise) and op.function.is_activation
    is_epilogue = is_activation and isinstance(x._node.inputs[0]._node.op, Composite)
    return name_among(names, x._node.inputs[0]) if is_epilogue else None


def _imported(node: Node) -> Node:
    return node.origin.node if node.origin and node.origin.node else node


def _last_part(name: str, names: Collection[str]) -> str:
    """Of the nodes that one of a file became: "norm", "norm#1", and so on."""
    stem = re.sub(r"#\d+$", "", name)
    parts = (each.rpartition("#") for each in names)
    numbers = [int(number) for start, _, number in parts if start == stem and number.isdecimal()]
    return f"{stem}#{max(numbers)}" if numbers else name

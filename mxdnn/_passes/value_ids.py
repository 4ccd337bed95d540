"""Gives each value of an imported graph an id, which calibration keeps its range under.

A value that a file names is known by that name. Any other is known by its *lineage*: the inputs,
parameters, numbers and operators that lead to it, without what follows sizes. So a function's
traces at different sizes agree on the values that they share.

Pickles hold these ids. A change to how they are made takes a new version of the format.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from numbers import Real

import numpy as np

from .._ir.graph import Dynamic, Graph
from .._ir.node import Node, Origin
from .._ir.op import Op
from .._ir.symbol import Symbol, outputs_of, placeholder
from .._ir.walk import Constants, ordered, rewrite
from .._native.array import as_array
from .._ops.concat import Concat
from .._ops.copy import Cast, Copy
from .._ops.elementwise import Elementwise
from .._ops.rearrange import Pad
from .._ops.views import Index, Reshape, Span, Transpose

_TRAITS = "kind", "parameters", "pool_type", "scales", "temperature", "value"
"""The fields of operators that count. The others are sizes and axes, or hardly change a range."""
_PART = "/"
_NAMED = "file:"
"""In an Origin, it precedes a name that is not digested yet. Most graphs never need their ids."""


def name_values(values: Iterable[Symbol], names: Iterable[str], leaves: Container[Symbol]) -> None:
    """For importers: these are the file's values of these names, unless they have one already.

    The `leaves` that the importer started from belong to the graph around it.
    """
    for y, name in zip(values, names):
        if (node := y._node).op is not None and name and y not in leaves:
            ids = list(node.origin.ids if node.origin else [""] * node.op.output_count)
            ids[y._output or 0] = ids[y._output or 0] or _NAMED + name
            node.origin = Origin(tuple(ids))


def forget_names(outputs: Sequence[Symbol], inputs: Sequence[Symbol] = ()) -> None:
    """Within another graph a file's names mean nothing, since it may be called twice."""
    for node in ordered(outputs, until=set(inputs).__contains__):
        node.origin = None
        for subgraph in node.op.subgraphs if isinstance(node.op, Dynamic) else ():
            forget_names(subgraph.outputs)


def id_of(x: Symbol) -> str:
    """It is empty for a value that a pass made, and that stands for none of the imported ones."""
    if origin := x._node.origin:
        known = origin.ids[x._output or 0]
        return _digest("file", known.removeprefix(_NAMED)) if known.startswith(_NAMED) else known
    return _leaf_id(x._node) if x._node.op is None else ""


def wholes_of(value_id: str) -> Iterator[str]:
    """The id itself, then those of the values that it is a slice of."""
    while value_id:
        yield value_id
        value_id = value_id.rpartition(_PART)[0]


def identify_values(graph: Graph, scope: str = "") -> Graph:
    """The same graph, with an Origin for each node."""
    ids = _ids(graph.nodes, scope)

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if (op := node.op) is None:
            return None
        origin = Origin(tuple(ids[y] for y in outputs_of(node)), node)
        if isinstance(op, Dynamic) and op.subgraphs:
            scopes = (_digest(origin.ids[0], n) for n in range(len(op.subgraphs)))
            subgraphs = (_capturing(subgraph, inputs) for subgraph in op.subgraphs)
            op = op.with_subgraphs(list(map(identify_values, subgraphs, scopes)))
        return outputs_of(Node(op, tuple(inputs), node.specs, origin=origin))

    return Graph(graph.inputs, tuple(rewrite(graph.outputs, rule)))


def _capturing(subgraph: Graph, operands: Sequence[Symbol]) -> Graph:
    """Its inputs are the last of its node's operands, and so get their ids."""
    inputs = {x: placeholder(x._known_spec, x._node.name) for x in subgraph.inputs}
    for inner, outer in zip(reversed(inputs.values()), reversed(operands)):
        inner._node.origin = Origin((id_of(outer),))
    return Graph(tuple(inputs.values()), tuple(rewrite(subgraph.outputs, replaced=inputs)))


def _ids(nodes: Sequence[Node], scope: str) -> dict[Symbol, str]:
    """Values of one lineage, as from a layer that is applied to two slices, are told apart by their
    order. Their number counts too, so that none takes the place of one that a trace lacks.
    """
    lineages = _lineages(nodes, scope)
    results = [y for node in nodes if node.op for y in outputs_of(node)]
    families = {
        y: (lineages[y], _is_move(y._node.op))
        for y in results
        if not id_of(y) and (isinstance(y._node.op, Index) or not _is_move(y._node.op))
    }
    sizes, seen = Counter(families.values()), Counter[tuple[str, bool]]()
    ids = {y: lineage for y, lineage in lineages.items() if y._node.op is None or id_of(y)}
    for y in results:
        if family := families.get(y):
            own = _digest(lineages[y], seen[family], sizes[family])
            seen[family] += 1
            is_slice = isinstance(y._node.op, Index)
            ids[y] = f"{ids[y._node.inputs[0]]}{_PART}{own}" if is_slice else own
        elif y not in ids:
            ids[y] = ids[y._node.inputs[0]]
    return ids


def _lineages(nodes: Sequence[Node], scope: str) -> Mapping[Symbol, str]:
    constants, lineages = Constants(), dict[Symbol, str]()

    def operand(x: Symbol, y: Symbol) -> str:
        """A mask or a table of positions is made anew for each size."""
        is_table = isinstance(y._node.op, Elementwise | Concat) and sum(n != 1 for n in x.shape) > 1
        return "table" if is_table and x in constants and y not in constants else lineages[x]

    for node in nodes:
        for output, y in enumerate(outputs_of(node)):
            if (known := id_of(y)) or node.op is None:
                lineages[y] = known
            elif _is_move(node.op):
                lineages[y] = lineages[node.inputs[0]]
            else:
                operands = (operand(x, y) for x in node.inputs)
                lineages[y] = _digest(scope, node.op.name, _traits(node.op), output, *operands)
    return lineages


def _is_move(op: Op | None) -> bool:
    """Whether its result holds the input's numbers, or zeros, and may come and go with sizes."""
    if isinstance(op, Index):
        return not _first_channel(op)
    return (
        not op.value if isinstance(op, Pad) else isinstance(op, Cast | Copy | Reshape | Transpose)
    )


def _first_channel(op: Index) -> int:
    item = op.items[1] if len(op.items) > 1 and op.items[0] is not Ellipsis else None
    start = item.start if isinstance(item, Span) else item
    return start if type(start) is int else 0


def _traits(op: Op) -> tuple[object, ...]:
    def plain(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        return float(value) if isinstance(value, Real) else value if type(value) is str else None

    if isinstance(op, Index):
        return (_first_channel(op),)
    return tuple(plain(getattr(op, name, None)) for name in _TRAITS)


def _leaf_id(leaf: Node) -> str:
    if leaf.is_variable or (leaf.name and not leaf.is_literal):
        return _digest("named", leaf.name)
    values = np.ascontiguousarray(as_array(leaf.data).to_numpy())
    return _digest("array", _sha256(values.reshape(-1).view(np.uint8).data))


def _digest(*parts: object) -> str:
    return _sha256(repr(parts).encode())[:16]


def _sha256(data: bytes | memoryview) -> str:
    import hashlib  # it loads OpenSSL, which takes longer than reading a small model

    return hashlib.sha256(data).hexdigest()

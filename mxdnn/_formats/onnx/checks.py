"""Checks that an importer cannot make, as they concern sizes from the data or a subgraph."""

from collections.abc import Iterable, Sequence

from ..._ir.dim import Dim
from ..._ir.fresh import revealed_in
from ..._ir.graph import Dynamic
from ..._ir.guards import unchecked_assumptions
from ..._ir.node import Node
from ..._ir.symbol import Symbol, spec_of, trace
from ..._ops.revealing import Checked
from ..._ops.sizes import FromSizes
from ..limits import Allowance

_MISMATCH = "it does not take inputs of shapes {} with the sizes or indices that it is given"
_TOO_LARGE = "it asks for values of shapes {}, which is past the limit for these inputs and weights"


def with_checks(
    results: Sequence[Symbol],
    nodes: Sequence[Node],
    inputs: Iterable[Symbol | None],
    assumed: set[Dim],
    allowance: Allowance,
) -> Sequence[Symbol]:
    """The results of the `nodes` that an importer made, which fail if it `assumed` wrongly."""
    if not assumed and not revealed_in([size for y in results for size in y.shape]):
        return results
    shapes = tuple(x.shape for x in inputs if x is not None)
    if assumed:
        with unchecked_assumptions() as repeated:  # whenever a plan is made, with integers
            for node in nodes:
                if node.op:
                    node.op.infer(*map(spec_of, node.inputs))
        results = _checked(results, assumed - repeated, _MISMATCH, shapes)
    made = tuple(y.shape for y in results if not isinstance(y._node.op, Dynamic))
    if revealed_in(sum(made, ())) - revealed_in(sum(shapes, ())):
        with unchecked_assumptions() as limits:
            allowance.require_room(*made, anew=True)
        results = _checked(results, limits, _TOO_LARGE, made)
    return results


def _checked(
    results: Sequence[Symbol], violations: set[Dim], message: str, shown: object
) -> Sequence[Symbol]:
    if not violations:
        return results
    op = Checked(tuple(violations), message, (shown,))
    return [trace(op, [y])[0] if _is_computed(y) else y for y in results]


def _is_computed(y: Symbol) -> bool:
    return y.dtype.kind != "O" and not isinstance(y._node.op, FromSizes | None)

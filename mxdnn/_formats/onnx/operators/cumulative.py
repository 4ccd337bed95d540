"""Running sums and products."""

import math
from functools import partial
from operator import add

from ...._ir.dim import Dim
from ...._ir.dispatch import apply
from ...._ir.graph import Graph
from ...._ir.op import Data, Spec, Tensor
from ...._ir.symbol import Symbol, placeholder
from ...._ops.cumulative import UFUNCS, Cumulative
from ...._ops.elementwise import elementwise
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports
from .gather import only


def _cumulative(
    kind: str, x: Symbol, axis: Data, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    op = Cumulative(kind, only("axis", axis), bool(exclusive), bool(reverse))
    return apply(op, x).astype(x.dtype)


imports("CumSum", static="axis")(partial(_cumulative, "sum"))
imports("CumProd", static="axis")(partial(_cumulative, "prod"))


@imports("LogCumSumExp")
def _log_cum_sum_exp(x: Symbol, *, axis: int = 0) -> Tensor:
    return apply(Cumulative("logsumexp", axis), x)


@exports(Cumulative)
def _write_cumulative(graph: GraphBuilder, op: Cumulative, x: ValueInfo) -> str:
    lanes, shape = graph.reshape(x, [-1]) if op.axis is None else x, graph.result.shape
    axis = (op.axis or 0) % len(shape)
    if op.kind == "sum":
        flags = {"exclusive": int(op.exclusive), "reverse": int(op.reverse)}
        return graph.add("CumSum", lanes, graph.scalar(axis), **flags)
    # The opset that is written has the others only as a Scan. ONNX Runtime crashes on an empty one,
    # so each axis that may be empty gets one more cell.
    identity, extra = UFUNCS[op.kind].identity, [int(isinstance(n, Dim) or not n) for n in shape]
    padded = graph.pad(lanes, [(0, n) for n in extra], identity)
    y = _scan(graph, op, ValueInfo(padded, tuple(map(add, shape, extra)), x.dtype), axis)
    return graph.slice(y, {a: (0, -1, 1) for a, n in enumerate(extra) if n})


def _scan(graph: GraphBuilder, op: Cumulative, x: ValueInfo, axis: int) -> str:
    row = Spec(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)
    total, term = placeholder(row), placeholder(row)
    following = total * term if op.kind == "prod" else _log_add_exp(total, term)
    step = Graph((total, term), (following, total if op.exclusive else following))
    own = [ValueInfo(graph.fresh(name), *row) for name in ("total", "term")]
    first = graph.add("Expand", graph.constant(UFUNCS[op.kind].identity), graph.integers(row.shape))
    return graph.add_several(
        "Scan",
        [first, x],
        2,
        body=graph.subgraph(step, own)._replace(inputs=own),
        num_scan_inputs=1,
        scan_input_axes=[axis],
        scan_output_axes=[axis],
        scan_input_directions=[int(op.reverse)],
        scan_output_directions=[int(op.reverse)],
    )[1]


def _log_add_exp(a: Tensor, b: Tensor) -> Tensor:
    """Equal infinities have no difference, so equals are a case of their own."""
    apart = elementwise("maximum", a, b) + elementwise("softrelu", -abs(a - b))
    return elementwise("where", elementwise("equal", a, b), a + math.log(2), apart)

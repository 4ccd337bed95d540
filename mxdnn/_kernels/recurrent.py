"""Recurrent layers: one product for the inputs of all steps, and then mxdnn's loop over time."""

from .._ir.op import FLOAT32
from .._native.layout import packed
from .._native.recurrent import RecurrentPacking, RecurrentRoutine
from .._ops.matmul import FullyConnected
from .._ops.recurrent import Recurrent
from .._plan.builder import Builder
from .._plan.steps import Value
from .registry import PREFERRED, kernel


@kernel(Recurrent, cost=PREFERRED, own=True)
def recurrent(
    plan: Builder, op: Recurrent, x: Value, w: Value, r: Value, *others: Value
) -> tuple[Value, ...]:
    (steps, batch, features), (count, rows, size), given = x.shape, r.shape, op.named(others)
    layer, vectors = [plan.reshape(w, (count * rows, features))], []
    if bias := given.get("bias"):
        halves = [plan.index(bias, [range(count), range(n, n + rows)]) for n in (0, rows)]
        layer.append(plan.reshape(halves[0], (count * rows,)))
        vectors.append(halves[1])
    if peepholes := given.get("peepholes"):
        vectors.append(peepholes)
    packing = RecurrentPacking(op, size)
    weights = plan.packed_by(packing, list(map(plan.default, (r, *vectors))), packing.result)

    # Where the batch comes first in memory it stays there, and the graph's transposes are free.
    x = plan.unblocked(x)
    is_batch_major = x.desc.order.index(1) < x.desc.order.index(0)
    x = plan.transpose(x, (1, 0, 2)) if is_batch_major else x
    projected = plan.default(plan.apply(FullyConnected(flatten=False), x, *layer))

    routine = RecurrentRoutine(op, steps, batch, size, is_batch_major)
    lengths, h, c = (given.get(name) for name in ("lengths", "h", "c"))
    reads = [plan.default(each) for each in (lengths, projected, weights, h, c) if each]
    order = (2, 0, 1, 3) if is_batch_major else (0, 2, 1, 3)
    y = plan.new(packed((steps, count, batch, size), FLOAT32, order))
    states = [plan.new(packed((count, batch, size), FLOAT32)) for _ in op.states]
    plan.add(routine, reads, [y, *states, plan.new(routine.scratch)])
    return y, *states

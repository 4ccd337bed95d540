"""The recurrent layers in their usual forms, on whole sequences."""

from ..._ir.op import FLOAT32
from ..._native import primitives
from ..._native.kernel import create
from ..._native.layout import packed, unspecified
from ..._native.primitives import RecurrentRole as Role
from ..._ops.concat import Concat
from ..._ops.elementwise import Elementwise
from ..._ops.recurrent import GATES, Recurrent
from ..._plan.builder import Builder
from ..._plan.steps import Value
from ..registry import kernel

_LSTM_GATES = 0, 2, 3, 1  # oneDNN's are input, forget, cell, output


def _is_usual(op: Recurrent, *_: Value) -> bool:
    has_options = op.activations or op.clip or op.input_forget
    return not has_options and {"lengths", "peepholes"}.isdisjoint(op.optional)


@kernel(Recurrent, supports=_is_usual)
def recurrent(
    plan: Builder, op: Recurrent, x: Value, w: Value, r: Value, *others: Value
) -> tuple[Value, ...]:
    (steps, batch, _), (count, _, size), given = x.shape, r.shape, op.named(others)
    w, r = (plan.transpose(_by_gate(plan, op, each), (0, 1, 4, 2, 3)) for each in (w, r))
    bias = _bias(plan, op, given["bias"]) if "bias" in given else None
    state = packed((1, count, batch, size), FLOAT32)
    zeros = plan.broadcast(plan.literal(0), state.shape)
    states = [plan.reshape(given.get(name, zeros), state.shape) for name in op.states]
    cell = "linear_gru" if op.cell == "gru" and op.linear_before_reset else op.cell
    descs = (
        *(packed(*x.spec), state, unspecified(*w.spec), unspecified(*r.spec)),
        *(bias and packed(*bias.spec), packed((steps, batch, count * size), FLOAT32)),
    )
    # Not `plan.primitive`: the kernel that oneDNN calls "ref" here runs on its fast products.
    primitive = create(plan.threads(), primitives.recurrent, cell, op.direction, *descs)
    reads = {
        Role.X: x,
        Role.W: w,
        Role.R: r,
        Role.BIAS: bias,
        **dict(zip((Role.H, Role.C), states)),
    }
    y, *last = plan.emit_all(
        primitive, reads, [Role.Y, Role.LAST_H, Role.LAST_C][: op.output_count]
    )
    return plan.transpose(plan.reshape(y, (steps, batch, count, size)), (0, 2, 1, 3)), *last


def _by_gate(plan: Builder, op: Recurrent, x: Value) -> Value:
    """From (directions, gates * size, ...) to (1, directions, gates, size, ...)."""
    gates = GATES[op.cell]
    x = plan.reshape(x, (1, x.shape[0], gates, x.shape[1] // gates, *x.shape[2:]))
    maps = [_LSTM_GATES if axis == 2 else range(n) for axis, n in enumerate(x.shape)]
    return plan.remap(x, maps) if op.cell == "lstm" else x


def _bias(plan: Builder, op: Recurrent, bias: Value) -> Value:
    """The two are summed, but for a candidate whose reset gate comes between them."""
    count, rows = bias.shape[0], bias.shape[1] // 2
    halves = (plan.index(bias, [range(count), range(n, n + rows)]) for n in (0, rows))
    of_w, of_r = (_by_gate(plan, op, half) for half in halves)
    total = plan.apply(Elementwise("add"), of_w, of_r)
    if not (op.cell == "gru" and op.linear_before_reset):
        return total
    parts = (total, range(2)), (of_w, range(2, 3)), (of_r, range(2, 3))
    size = range(total.shape[3])
    return plan.apply(
        Concat(2), *(plan.index(x, [range(1), range(count), n, size]) for x, n in parts)
    )

"""Local response normalisation and its gradient."""

from ..._native import primitives
from ..._native.errors import Declined
from ..._native.kernel import Primitive, Role
from ..._native.layout import Desc
from ..._ops.lrn import Lrn, LrnGradient
from ..._plan.builder import Builder
from ..._plan.emitter import first_accepted, layouts
from ..._plan.steps import Value
from ..registry import kernel


@kernel(Lrn)
def forward(plan: Builder, op: Lrn, x: Value) -> Value:
    x = _as_image(plan, x)
    primitive = first_accepted(layouts(x), lambda data: _describe(plan, op, data, training=False))
    return plan.emit(primitive, {Role.SRC: x})


# For other sizes its kernel crashes or miscomputes.
@kernel(LrnGradient, supports=lambda op, *_: op.forward.size in (3, 5))
def backward(plan: Builder, gradient: LrnGradient, x: Value, dy: Value) -> Value:
    op, x, dy = gradient.forward, _as_image(plan, x), _as_image(plan, dy)

    def describe(data: Desc) -> tuple[Primitive, Primitive]:
        hint = _describe(plan, op, data, training=True)
        constants = op.size, op.alpha, op.beta, op.k
        return hint, plan.primitive(primitives.lrn_backward, data, *constants, hint)

    hint, primitive = first_accepted(layouts(x), describe)
    saved = plan.emit_all(hint, {Role.SRC: x}, [Role.DST, Role.WORKSPACE])[-1]
    reads = {Role.SRC: x, Role.DIFF_DST: dy, Role.WORKSPACE: saved}
    return plan.emit_all(primitive, reads, [Role.DIFF_SRC])[0]


def _describe(plan: Builder, op: Lrn, data: Desc, *, training: bool) -> Primitive:
    if op.size % 2 == 0:
        raise Declined("for an even size oneDNN's window is narrower than ONNX defines")
    return plan.primitive(primitives.lrn, data, op.size, op.alpha, op.beta, op.k, training)


def _as_image(plan: Builder, x: Value) -> Value:
    """oneDNN's fast kernels take four axes only."""
    batch, channels = x.shape[:2]
    return x if x.ndim == 4 else plan.reshape(x, (batch, channels, 1, x.size // batch // channels))

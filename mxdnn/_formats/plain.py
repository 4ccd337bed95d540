"""Templates as built-in types and NumPy arrays, which is how pickles hold them.

An operator or one of its parameters is a dict of its fields, with its class's name under "". These
names are the format: renaming a class or a field takes a new version, and a step in `migrations`.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from .._ir.dim import Dim
from .._ir.fields import find
from .._ir.graph import Dynamic
from .._ir.node import Macro
from .._ir.op import OPERATORS, Op, Spec
from .._ir.quantization import QuantParams
from .._ir.symbol import WeakScalar
from .._native.errors import UnsupportedError
from .._ops import modules
from .._ops.random import RandomStream
from .._ops.views import Span
from .._ops.window import Axis, Window
from .._tracing.sizes import Size
from .._tracing.template import Literal, Named, Revealed, Template, TemplateConstant, TemplateStep
from .migrations import PowerGradient

modules()
_OTHERS = (
    *(Axis, Literal, Named, PowerGradient, QuantParams, RandomStream),
    *(Revealed, Size, Span, Spec, WeakScalar, Window),
)
CLASSES: dict[str, type] = {
    **{name: op for name, op in OPERATORS.items() if not issubclass(op, Macro)},
    **{cls.__name__: cls for cls in _OTHERS},
}


def plain_template(template: Template) -> dict[str, Any]:
    steps = [(_plain(what), inputs, name) for what, inputs, name in template.steps]
    return {"steps": steps, "outputs": template.outputs}


def restored_template(plain: dict[str, Any]) -> Template:
    steps = (TemplateStep(_restored(what), inputs, name) for what, inputs, name in plain["steps"])
    return Template(tuple(steps), plain["outputs"])


def _plain(value: Any) -> Any:
    if isinstance(value, TemplateConstant):
        return {"": "Constant", "values": value.values}
    kind = type(value).__name__
    # A subgraph, or the name of a size, belongs to one graph alone.
    is_bound = isinstance(value, Dynamic) and (value.subgraphs or list(find(Dim, value)))
    if type(value) in CLASSES.values() and not is_bound:
        names = [entry.name for entry in fields(value)] if is_dataclass(value) else value._fields
        return {"": kind, **{name: _plain(getattr(value, name)) for name in names}}
    if isinstance(value, Op):
        raise UnsupportedError(f"a graph with the operator {value.name!r} cannot be pickled")
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_restored, value)) if isinstance(value, tuple) else value
    if value[""] == "Constant":
        return TemplateConstant.of(value["values"])
    if value[""] not in CLASSES:
        raise UnsupportedError(f"this pickle has an operator {value['']!r}: upgrade mxdnn")
    return CLASSES[value[""]](**{name: _restored(part) for name, part in value.items() if name})

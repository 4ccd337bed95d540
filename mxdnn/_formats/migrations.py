"""Brings what an earlier release pickled to the current format."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from .._ir.composite import Composite
from .._ir.immutable import immutable
from .._ir.op import Tensor
from .._ops.elementwise import elementwise

Plain = dict[str, Any]
"""An operator or one of its parameters; see `plain`."""


def model(version: int, state: dict[str, Any]) -> dict[str, Any]:
    if version < 2 and state["source"] == "function":
        variants = state["graph"]["variants"]
        variants = [each | {"template": template(version, each["template"])} for each in variants]
        state = state | {"graph": state["graph"] | {"variants": variants}}
    if version < 2 and (calibration := state["calibration"]):
        # Which value a name stood for shows only in a graph, which a model has once it is called.
        by_name = {"ranges": {}, "ranges_by_name": calibration["ranges"]}
        state = state | {"calibration": calibration | by_name}
    return state


def template(version: int, plain: dict[str, Any]) -> dict[str, Any]:
    if version < 2:
        steps = [(_from_version_1(what), inputs, name) for what, inputs, name in plain["steps"]]
        plain = plain | {"steps": steps}
    return plain


def onnx_graph(graph: dict[str, Any]) -> dict[str, Any]:
    """Versions 1 and 2 have `operations`: one list, in which each has the conditions it runs under.

    An If's inputs are then its condition, and the outputs of each branch in turn.
    """
    if "operations" not in graph:
        return graph
    operations = graph.pop("operations")
    nodes: dict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for kind, name, inputs, outputs, attributes, *rest in operations:
        conditions, opset = rest[0] if rest else (), rest[1] if rest[1:] else 0
        reads, options = inputs, attributes
        if kind == "If":
            reads, half = inputs[:1], len(inputs) // 2
            options = {
                key: {
                    "inputs": [],
                    "nodes": nodes[*conditions, (inputs[0], truth)].copy(),
                    "outputs": inputs[first : first + len(outputs)],
                }
                for key, truth, first in (
                    ("then_branch", True, 1),
                    ("else_branch", False, 1 + half),
                )
            }
        nodes[conditions].append((kind, name, reads, outputs, options, opset or graph["opset"]))
    for key in ("inputs", "output_ports"):
        graph[key] = [
            {
                "name": name,
                "dtype": dtype,
                "shape": shape,
                "axis_names": rest[1] if rest[1:] else (),
            }
            for name, dtype, shape, *rest in graph.get(key, ())
        ]
    custom = {operations[position][3]: op for position, op in graph.get("custom", {}).items()}
    return graph | {"nodes": nodes[()], "custom": custom}


@immutable
class PowerGradient(Composite):
    """Version 1 had both of a power's gradients as the results of one step."""

    name = "power_gradient"

    @property
    def output_count(self) -> int:
        return 2

    def decompose(self, a: Tensor, b: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        return dy * elementwise("power_by_base", a, b), dy * elementwise("power_by_exponent", a, b)


def _from_version_1(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_from_version_1, value)) if isinstance(value, tuple) else value
    kind: str = value[""]
    fields = {name: _from_version_1(part) for name, part in value.items() if name}
    if "grid" in fields:
        fields["qparams"] = fields.pop("grid")
    if kind in _REDEFINED:
        return _REDEFINED[kind](**fields)
    return {"": _KINDS.get(kind) or kind.title().replace("_", ""), **fields}


_KINDS = {
    "grid": "QuantParams",
    "matmul": "MatMul",
    "pick": "Gather",
    "pick_gradient": "GatherGradient",
    "prelu": "PRelu",
}


def _elementwise(kind: str, parameters: tuple[float, ...] = ()) -> Plain:
    return {"": "Elementwise", "kind": kind, "parameters": parameters}


def _resize(mode: str, **fields: Any) -> Plain:
    return {"": "Resize", "mode": mode, **fields}


def _interpolate(sampling: Plain, cubic: float | None, **flags: bool) -> Plain:
    if cubic is None:
        return _resize("linear", **sampling, **flags)
    return _resize("cubic", cubic_coefficient=cubic, **sampling, **flags)


def _target(size: Any, scale: Any) -> Plain:
    return {"sizes": size, "scales": scale if size is None else None, "is_spatial": True}


def _remap_gradient(forward: Plain, shape: Any) -> Plain:
    kind = "ResizeGradient" if forward[""] == "Resize" else "RemapGradient"
    return {"": kind, "forward": forward, "shape": shape}


_REDEFINED: dict[str, Callable[..., Plain]] = {
    "activation": lambda act_type, parameters: _elementwise(act_type, parameters),
    "activation_gradient": lambda forward: {"": "ElementwiseGradient", "forward": forward},
    "arithmetic": _elementwise,
    "pointwise": _elementwise,
    "share": lambda: _elementwise("share"),
    "sampling": dict,
    "target": _target,
    "interpolate": _interpolate,
    "nearest": lambda sampling, rounding: _resize("nearest", rounding=rounding, **sampling),
    "resize_nearest": lambda target: _resize("nearest", **target),
    "resize_linear": lambda target: _resize("linear", **target),
    "remap_gradient": _remap_gradient,
    "resize_linear_gradient": lambda shape: _remap_gradient(
        _resize("linear", is_spatial=True), shape
    ),
}

"""Brings what an earlier release pickled to the current format."""

from collections.abc import Callable
from typing import Any

Plain = dict[str, Any]
"""An operator or one of its parameters; see `plain`."""


def model(version: int, state: dict[str, Any]) -> dict[str, Any]:
    if version < 2 and state["source"] == "function":
        variants = state["graph"]["variants"]
        variants = [each | {"template": template(version, each["template"])} for each in variants]
        state = state | {"graph": state["graph"] | {"variants": variants}}
    return state


def template(version: int, plain: dict[str, Any]) -> dict[str, Any]:
    if version < 2:
        steps = [(_from_version_1(what), inputs, name) for what, inputs, name in plain["steps"]]
        plain = plain | {"steps": steps}
    return plain


def _from_version_1(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_from_version_1, value)) if isinstance(value, tuple) else value
    kind: str = value[""]
    fields: Plain = {
        _FIELDS.get(name, name): _from_version_1(v) for name, v in value.items() if name
    }
    if kind in _REDEFINED:
        return _REDEFINED[kind](**fields)
    return {"": _KINDS.get(kind) or kind.title().replace("_", ""), **fields}


_FIELDS = {"grid": "qparams"}
_KINDS = {
    "grid": "QuantParams",
    "matmul": "MatMul",
    "pick": "Gather",
    "pick_gradient": "GatherGradient",
    "prelu": "PRelu",
}
_REDEFINED: dict[str, Callable[..., Plain]] = {}

"""The functions that an ONNX file defines, and the limits on what their calls expand to."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..._native.errors import ModelError

if TYPE_CHECKING:
    from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

_DEEPEST = 100
_MOST_NODES = 1 << 16
_MOST_BYTES = 16 << 20
_MOST_COPIES = 64


class Functions:
    """Calls that nest multiply, so each inlined node is charged to an allowance."""

    def __init__(self, model: "ModelProto") -> None:
        self._protos = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._taken = {name for node in model.graph.node for name in node.output}
        self._taken |= {value.name for value in (*model.graph.input, *model.graph.initializer)}
        self._nodes_left = _MOST_NODES + sum(len(f.node) for f in model.functions)
        self._bytes_left = _MOST_BYTES + (_MOST_COPIES * model.ByteSize() if self._protos else 0)
        self.calls = 0

    def called_by(self, node: "NodeProto") -> "FunctionProto | None":
        return self._protos.get((node.domain, node.op_type, node.overload))

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def charge(self, node: "NodeProto", attributes: Iterable["AttributeProto"], depth: int) -> None:
        self._nodes_left -= 1
        self._bytes_left -= node.ByteSize() + sum(each.ByteSize() for each in attributes)
        if depth > _DEEPEST:
            raise ModelError(f"its functions call themselves, or nest more than {_DEEPEST} deep")
        if self._nodes_left < 0:
            raise ModelError(f"its functions expand past the limit of {_MOST_NODES:,} more nodes")
        if self._bytes_left < 0:
            raise ModelError(
                f"its functions expand past the limit of {_MOST_BYTES >> 20} MiB plus "
                f"{_MOST_COPIES} times the size of its graph"
            )

"""Interprets an ONNX graph with mxdnn's operators."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._array.layout_array import LayoutArray
from ..._ir.node import named
from ..._ir.op import Data, DType, several
from ..._ir.symbol import Symbol
from ..._native.errors import Error, ModelError, UnsupportedError, blame
from ..._ops.custom import CustomOp
from ..._runtime.network import Network, Port
from ..limits import Allowance
from . import elementwise, layers  # noqa: F401 (they fill the table of translations)
from .graph import Operation
from .shapes import MEASURES
from .translation import FLOAT, FLOAT16, Constant, translation_of, value_of

_LARGEST_FOLDED = 4096
"""Larger constants are left to the planner, which shares them between plans."""
_LARGEST_COMPUTED_ATTRIBUTE = 1 << 16


@dataclass(eq=False)
class OnnxNetwork(Network):
    opset: int
    operations: list[Operation]
    constants: dict[str, Data]
    params: dict[str, LayoutArray]
    inputs: tuple[Port, ...] = ()
    outputs: tuple[str, ...] = ()
    internals: tuple[str, ...] = ()
    output_types: dict[str, DType] = field(default_factory=dict)
    """Of the outputs that are computed in a wider type than the file declares."""
    custom: dict[int, CustomOp] = field(default_factory=dict)
    """By position among the operations."""
    halves: frozenset[str] = frozenset()
    """The values that are float16 in the file."""

    def __post_init__(self) -> None:
        self._leaves = {
            name: Constant(value, name, is_half=name in self.halves)
            for name, value in self.constants.items()
        }

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        known = {**self._leaves, **values}
        allowance = Allowance(known.values())
        for port in self.inputs:
            if port.is_static:
                known[port.name] = Constant(value_of(known[port.name]), port.name)
        for position, operation in enumerate(self.operations):
            if not all(
                value_of(known[name]).all() == truth for name, truth in operation.conditions
            ):
                continue
            inputs = [known.get(name) if name else None for name in operation.inputs]
            try:
                with named(operation.name):
                    if position in self.custom:
                        results = _customized(self.custom[position], operation, inputs)
                    else:
                        results = self._translated(operation, inputs, allowance)
            except Error as error:
                blame(error, f"node {operation.name!r} ({operation.kind})")
                raise
            known.update(zip(operation.outputs, results))
        allowance.require_room(*(known[name].shape for name in self.outputs))
        return [known[n].astype(self.output_types.get(n, known[n].dtype)) for n in self.outputs]

    def _translated(
        self, operation: Operation, inputs: list[Symbol | None], allowance: Allowance
    ) -> list[Symbol]:
        is_half = not self.halves.isdisjoint(operation.outputs[:1])
        if is_half and operation.kind in ("Cast", "CastLike"):
            # Only the file's types tell a cast that rounds from one that changes nothing.
            to = FLOAT if operation.inputs[0] in self.halves else FLOAT16
            operation, inputs = operation._replace(kind="Cast", attributes={"to": to}), inputs[:1]
        translation = translation_of(operation.kind, operation.opset)
        assert translation is not None
        arguments = [
            self._static(name, x) if position in translation.static and x is not None else x
            for position, (name, x) in enumerate(zip(operation.inputs, inputs))
        ]
        try:
            returned = translation.function(*arguments, **translation.keywords(operation))
            results = returned if isinstance(returned, list) else [returned]
            allowance.check(results)
            if all(x is None or isinstance(x, Constant) for x in inputs):
                return [_folded(y, is_half) for y in results]
        except Error:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise ModelError(f"its inputs or attributes are not valid: {error}") from error
        return results

    def _static(self, name: str, x: Symbol) -> Data:
        if x.size > _LARGEST_COMPUTED_ATTRIBUTE and name not in self.constants:
            raise UnsupportedError(
                f"{name!r} is a shape or an attribute of {x.size:,} numbers, and the limit for a "
                f"computed one is {_LARGEST_COMPUTED_ATTRIBUTE:,}"
            )
        return value_of(x)

    def state(self) -> dict[str, Any]:
        """All but the parameters, in types that a later version of mxdnn can unpickle."""
        return {
            "opset": self.opset,
            "operations": list(map(tuple, self.operations)),
            "constants": self.constants,
            "inputs": list(map(tuple, self.inputs)),
            "outputs": self.outputs,
            "internals": self.internals,
            "output_types": self.output_types,
            "custom": self.custom,
            "halves": self.halves,
        }


def _folded(y: Symbol, is_half: bool) -> Symbol:
    if isinstance(y, Constant) or y.size > _LARGEST_FOLDED:
        return y
    return Constant(value_of(y), is_half=is_half)


def _customized(
    op: CustomOp, operation: Operation, inputs: list[Symbol | None]
) -> Sequence[Symbol]:
    results = several(op(*inputs))
    if len(results) < len(operation.outputs):
        raise ModelError(
            f"it has {len(operation.outputs)} outputs, "
            f"but {type(op).__name__}.infer() gives {len(results)}"
        )
    return results


def static_values(operations: Iterable[Operation]) -> dict[str, str]:
    """The values that decide shapes or attributes, each with a node for which it does."""
    static: dict[str, str] = {}
    for operation in reversed(list(operations)):
        user = next((static[name] for name in operation.outputs if name in static), None)
        if user is not None and operation.kind not in MEASURES:
            read = operation.inputs[: 1 if operation.kind == "CastLike" else None]
            static |= dict.fromkeys(read, user)
        if translation := translation_of(operation.kind, operation.opset):
            chosen = (n for at, n in enumerate(operation.inputs) if at in translation.static)
            static |= dict.fromkeys(chosen, operation.name)
        static.pop("", None)
    return static

"""The table of the ONNX operators that can be imported.

An importer is a function whose signature mirrors the operator: inputs by position, attributes by
keyword. So one parameter serves for an attribute that a later opset turned into an input, and an
attribute that it does not name is refused.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

from ..._native.errors import ModelError
from .graph import Operation

OLDEST_OPSET = 7


_Function = TypeVar("_Function", bound=Callable[..., Any])


class Importer(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    static: frozenset[int]
    """The inputs that decide shapes or attributes. They arrive as NumPy arrays."""
    sizes: frozenset[int]
    """Those among them whose elements may be Dims. In the others, a free size becomes a guard."""
    weights: Collection[int]
    """The inputs that are parameters even if they hold a single number."""
    outputs: int | None
    """How many it can give, or None for any number."""

    def objection(self, operation: Operation) -> str | None:
        """What keeps it from importing the node, as far as that is known without shapes."""
        if unknown := sorted(operation.attributes.keys() - self.signature.parameters.keys()):
            return f"{operation.kind} with the attribute {unknown[0]!r}"
        if self.outputs is not None and len(operation.outputs) > self.outputs:
            return f"{operation.kind} with {len(operation.outputs)} outputs"
        return None

    def keywords(self, operation: Operation, inputs: Sequence[Any]) -> dict[str, Any]:
        """The attributes, and whichever facts about the node it asks for."""
        facts = {
            "output_count": len(operation.outputs),
            "input_dtype": getattr(inputs[0], "dtype", None) if inputs else None,
        }
        return operation.attributes | {k: facts[k] for k in facts if k in self.signature.parameters}

    def check(self, operation: Operation) -> None:
        try:
            self.signature.bind(*operation.inputs, **self.keywords(operation, ()))
        except TypeError as error:
            raise ModelError(f"node {operation.name!r}: {operation.kind}: {error}") from None


IMPORTERS: dict[str, dict[int, Importer]] = {}
"""By `Operation.kind`, then by the first of ONNX's own opsets that each serves."""


def imports(
    kind: str,
    *,
    domain: str = "",
    since: int = 1,
    static: str = "",
    sizes: str = "",
    weights: Collection[int] = (),
    outputs: int | None = 1,
) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        signature = inspect.signature(function)
        fixed, free = (
            frozenset(map(list(signature.parameters).index, names.split()))
            for names in (static, sizes)
        )
        importer = Importer(function, signature, fixed | free, free, weights, outputs)
        IMPORTERS.setdefault(f"{domain}.{kind}" if domain else kind, {})[since] = importer
        return function

    return register


def importer_of(kind: str, opset: int) -> Importer | None:
    versions = IMPORTERS.get(kind, {})
    return versions.get(max((since for since in versions if since <= opset), default=0))

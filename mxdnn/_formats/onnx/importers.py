"""The table of the ONNX operators that can be imported.

An importer is a function whose signature mirrors the operator: inputs by position, attributes by
keyword. So one parameter serves for an attribute that a later opset turned into an input, and an
attribute that it does not name is refused.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeVar

from ..._native.errors import ModelError, warn
from .graph import Operation
from .operators import INDEX

NEWEST_OPSET = 29
MEASURES = ("Shape", "Size", "SequenceLength", "OptionalHasElement")
"""Their results are known whatever their inputs hold."""
TAKE_SEQUENCES = {
    *("SequenceInsert", "SequenceErase", "SequenceAt", "SequenceLength", "ConcatFromSequence"),
    *("Optional", "OptionalHasElement", "OptionalGetElement", "Identity", "Loop"),
}
_NO_END = 2**63
_OBSOLETE = "consumed_inputs", "is_test", "output_sequence"
"""Attributes from before opset 7, which change no result of inference."""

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
    constants: Collection[int] = ()
    """The inputs that are no parameters where they are stored, though they may be computed."""

    def objection(self, operation: Operation) -> str | None:
        """What keeps it from importing the node, as far as that is known without shapes."""
        if unknown := sorted(_attributes(operation).keys() - self.signature.parameters.keys()):
            return f"{operation.kind} with the attribute {unknown[0]!r}"
        if self.outputs is not None and len(operation.outputs) > self.outputs:
            return f"{operation.kind} with {len(operation.outputs)} outputs"
        return None

    def keywords(self, operation: Operation, inputs: Sequence[Any]) -> dict[str, Any]:
        """The attributes, and whichever facts about the node it asks for."""
        keywords, wanted = dict(_attributes(operation)), self.signature.parameters
        if "node_name" in wanted:
            keywords["node_name"] = operation.name
        if "output_count" in wanted:
            keywords["output_count"] = len(operation.outputs)
        return keywords

    def check(self, operation: Operation) -> None:
        try:
            self.signature.bind(*operation.inputs, **self.keywords(operation, ()))
        except TypeError as error:
            raise ModelError(f"node {operation.name!r}: {operation.kind}: {error}") from None


def _attributes(operation: Operation) -> dict[str, Any]:
    if operation.opset >= 7:
        return operation.attributes
    return {key: value for key, value in operation.attributes.items() if key not in _OBSOLETE}


IMPORTERS: dict[str, dict[range, Callable[[], Importer]]] = {}
"""By `Operation.kind`, then by those of ONNX's own opsets that each serves. Signatures are slow to
read and a file uses few, so each importer is made when it is asked for. It has only those of the
modules imported so far.
"""


def imports(
    kind: str,
    *,
    domain: str = "",
    since: int = 1,
    before: int = _NO_END,
    static: str = "",
    sizes: str = "",
    weights: Collection[int] = (),
    constants: Collection[int] = (),
    outputs: int | None = 1,
) -> Callable[[_Function], _Function]:
    def made(function: Callable[..., Any]) -> Importer:
        signature = inspect.signature(function)
        fixed, free = (
            frozenset(map(list(signature.parameters).index, names.split()))
            for names in (static, sizes)
        )
        return Importer(function, signature, fixed | free, free, weights, outputs, constants)

    def register(function: _Function) -> _Function:
        versions = IMPORTERS.setdefault(f"{domain}.{kind}" if domain else kind, {})
        versions[range(since, before)] = functools.partial(made, function)
        _registered.cache_clear()
        return function

    return register


@functools.lru_cache(1024)
def _registered(kind: str, opset: int) -> Importer | None:
    """Of those that serve the opset, the one that starts last, and then ends first."""
    INDEX.load(kind.rpartition(".")[2])
    versions = IMPORTERS.get(kind, {})
    if serving := [opsets for opsets in versions if opset in opsets]:
        return versions[min(serving, key=lambda opsets: (-opsets.start, opsets.stop))]()
    return None


def importer_of(kind: str, opset: int) -> Importer | None:
    if importer := _registered(kind, opset):
        return importer
    if "." in kind or opset < 1 or find_spec("onnx") is None:
        return None
    from .schemas import function_importer  # it needs all of onnx, which is slow to import

    return function_importer(kind, opset)


def warn_if_newer(opset: int) -> None:
    if opset > NEWEST_OPSET:
        warn(
            f"the model uses ONNX opset {opset}, and mxdnn knows those up to {NEWEST_OPSET}. "
            f"Its operators are taken to mean what they do in opset {NEWEST_OPSET}",
        )

"""The Models behind a session: one for each choice of outputs and of initializers to override."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from .._formats.files import Source, reading, require_onnx_file
from .._formats.onnx.document import Document
from .._formats.onnx.network import OnnxNetwork
from .._formats.onnx.reader import network_of
from .._ir.op import Data
from .._ir.symbol import Symbol
from .._model import Model
from .._native.errors import Error
from .._native.plan import Cache
from .._runtime.network import Network
from ._errors import InvalidProtobuf, translated

if TYPE_CHECKING:
    from onnx import TypeProto

_CHOICES_KEPT = 64


def open_document(source: Source) -> Document:
    try:
        require_onnx_file(source)
        with reading(source):
            return Document(source)
    except Error as error:
        raise translated(error, InvalidProtobuf) from error


class Models:
    """Any number of threads may use it. Two that make the same new choice both build its Model."""

    def __init__(
        self, document: Document, initializers: Mapping[str, Data], precision: str
    ) -> None:
        params = {name: x for name, x in initializers.items() if name in document.tensors}
        self.network = network_of(document, params)
        self.overridable = _overridable(document)
        self._document = document if self.overridable else None  # it may hold the file's bytes
        self._precision, self._whole = precision, Model(self.network, precision)
        self._chosen = Cache(_CHOICES_KEPT)

    def get(self, outputs: frozenset[str], overridden: frozenset[str]) -> Model:
        if not overridden and outputs.issuperset(self.network.outputs):
            return self._whole
        model: Model | None = self._chosen.get(key := (outputs, overridden))
        if model is None:
            network = self._taking(overridden) if overridden else self.network
            model = self._chosen.put(key, Model(_Selection(network, outputs), self._precision))
        return model

    def _taking(self, overridden: frozenset[str]) -> Network:
        """Imported afresh, since an importer may rely on an initializer's value.

        The other initializers come from memory, as the file may be gone.
        """
        assert self._document is not None
        assert isinstance(self.network, OnnxNetwork)
        document = copy.copy(self._document)
        document.inputs = document.inputs | {name: self.overridable[name] for name in overridden}
        document.tensors = {n: x for n, x in document.tensors.items() if n not in overridden}
        arrays = {**self.network.constants, **self.network.params}
        network = network_of(document, {n: x for n, x in arrays.items() if n not in overridden})
        network.params = {n: self.network.params.get(n, x) for n, x in network.params.items()}
        return network


def _overridable(document: Document) -> dict[str, "TypeProto"]:
    """The initializers that are inputs too. Before IR version 4, all of them had to be."""
    inputs = document.proto.graph.input if document.proto.ir_version >= 4 else ()
    return {value.name: value.type for value in inputs if value.name not in document.inputs}


class _Selection(Network):
    """Some of a network's outputs, on the same parameters."""

    def __init__(self, network: Network, outputs: Collection[str]) -> None:
        self._network, self.inputs, self.params = network, network.inputs, network.params
        self.outputs = tuple(name for name in network.outputs if name in outputs)

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        results = dict(zip(self._network.outputs, self._network.trace(values)))
        return [results[name] for name in self.outputs]

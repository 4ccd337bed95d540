"""ONNX files as networks."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..._array.creation import array
from ..._array.layout_array import LayoutArray
from ..._array.protocols import readable
from ..._ir import dtypes
from ..._ir.op import FLOAT32
from ..._native.errors import ModelError, ParameterError, ShapeError, listed
from ..._ops.custom import CustomOp, CustomOps
from ..._runtime.network import Network, Port
from ..files import Source, reading
from ..survey import Survey, require_no_refusals
from .document import Document
from .graph import Operation, check_subgraphs, flattened, needed
from .halves import halves_among
from .importers import MEASURES, importer_of, warn_if_newer
from .network import OnnxNetwork
from .network import restore as restore
from .stored import require_whole_bytes

_HALF = np.dtype(np.float16)


def read(
    path: Source,
    params: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    custom_ops: CustomOps | None = None,
) -> Network:
    """`params` replace initializers, and `outputs` names the inner values to stop at."""
    with reading(path):
        return network_of(Document(path), params, outputs, custom_ops)


def network_of(
    document: Document,
    params: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    custom_ops: CustomOps | None = None,
) -> Network:
    warn_if_newer(document.opset)
    outputs = _chosen(document, outputs)
    operations = _leading_to(document, outputs)
    custom = _custom(operations, custom_ops or {})
    standard = [op for op in flattened(operations) if op.outputs not in custom]
    _require_supported(standard)
    document.require_tensors(outputs)
    require_whole_bytes(flattened(operations), document.tensors)

    used = _used(operations, outputs)
    ports = tuple(_port(document, name) for name in _inputs(document, outputs, used))
    tensors = _tensors(document, used, params or {})
    weights = _weights(standard, tensors) - _static_values(standard, tensors)
    results = tuple(map(document.output_port, outputs))
    return OnnxNetwork(
        document.opset,
        operations,
        {name: readable(value).copy() for name, value in tensors.items() if name not in weights},
        {name: value for name, value in tensors.items() if name in weights},
        ports,
        outputs,
        document.internals,
        {port.name: _HALF for port in results if port.dtype == _HALF},
        custom,
        frozenset(halves_among(operations, document.halves)),
        results,
        document.metadata,
        document.properties,
    )


def survey(path: Source, outputs: Sequence[str] | None = None) -> Survey:
    with reading(path):
        document = Document(path)
        outputs = _chosen(document, outputs)
        operations = _leading_to(document, outputs)
        inputs = _inputs(document, outputs, _used(operations, outputs))
        return Survey(
            tuple(_port(document, name) for name in inputs),
            tuple(map(document.output_port, outputs)),
            Counter(operation.kind for operation in flattened(operations)),
            tuple(sorted({op.kind for op in flattened(operations) if _objection(op)})),
            document.internals,
        )


def _chosen(document: Document, outputs: Sequence[str] | None) -> tuple[str, ...]:
    if outputs is None:
        return document.outputs
    if unknown := set(outputs) - {*document.internals, *document.inputs, *document.tensors}:
        raise ParameterError(
            f"outputs={listed(sorted(unknown))} are not in the model. Its last inner values are "
            f"{list(document.internals[-5:])}"
        )
    return tuple(outputs)


def _leading_to(document: Document, outputs: Sequence[str]) -> list[Operation]:
    if "" in outputs:
        raise ModelError("one of its outputs has no name")
    operations = needed(document.operations, {*document.inputs, *document.tensors}, outputs)
    used = _used(operations, outputs)
    # A pool that need not give the indices of its maxima has faster kernels.
    return [
        op._replace(outputs=op.outputs[:1])
        if op.kind == "MaxPool" and used.isdisjoint(op.outputs[1:])
        else op
        for op in operations
    ]


def _used(operations: list[Operation], outputs: Sequence[str]) -> set[str]:
    return {*outputs, *(name for operation in operations for name in operation.reads)}


def _inputs(document: Document, outputs: tuple[str, ...], used: set[str]) -> list[str]:
    """An input that the file's own outputs ignore is still one that its callers pass."""
    return [name for name in document.inputs if name in used or outputs == document.outputs]


def _custom(operations: list[Operation], custom_ops: CustomOps) -> dict[tuple[str, ...], CustomOp]:
    """An operator of another domain is found with or without the domain's name."""
    custom = {}
    for operation in flattened(operations):
        kind = operation.kind
        if make := custom_ops.get(kind) or custom_ops.get(kind.rpartition(".")[2]):
            custom[operation.outputs] = op = make(dict(operation.attributes))
            if not isinstance(op, CustomOp):
                raise ParameterError(f"custom_ops gave {op!r:.60} for {kind}, expected a CustomOp")
    return custom


def _objection(operation: Operation) -> str | None:
    importer = importer_of(operation.kind, operation.opset)
    return operation.kind if importer is None else importer.objection(operation)


def _require_supported(operations: list[Operation]) -> None:
    refused: dict[str, list[str]] = {}
    firsts: dict[object, Operation] = {}  # an importer takes all nodes of one form, or none
    samples = [firsts.setdefault(_form(operation), operation) for operation in operations]
    objections = {id(sample): _objection(sample) for sample in firsts.values()}
    for operation, sample in zip(operations, samples):
        if objection := objections[id(sample)]:
            refused.setdefault(objection, []).append(operation.name)
    require_no_refusals(refused)
    for operation, sample in zip(operations, samples):
        if operation is sample and (importer := importer_of(operation.kind, operation.opset)):
            importer.check(operation)
        check_subgraphs(operation)


def _form(op: Operation) -> tuple[object, ...]:
    return op.kind, op.opset, len(op.inputs), len(op.outputs), *op.attributes


def _port(document: Document, name: str) -> Port:
    port = document.input_port(name)
    return port._replace(dtype=dtypes.working(port.accepts(FLOAT32)))


def _static_values(operations: list[Operation], tensors: Collection[str]) -> set[str]:
    """The values that decide shapes, attributes or scales with no help from an input's elements."""
    fixed = {"", *tensors}
    for operation in operations:
        if operation.kind in MEASURES or fixed.issuperset(_elements_read(operation)):
            fixed.update(operation.outputs)
    static: set[str] = set()
    for operation in reversed(operations):
        if not static.isdisjoint(operation.outputs) and operation.kind not in MEASURES:
            static.update(_elements_read(operation))
        if importer := importer_of(operation.kind, operation.opset):
            places = {*importer.static, *importer.constants}
            chosen = (n for at, n in enumerate(operation.inputs) if at in places)
            static |= fixed.intersection(chosen)
        static.discard("")
    return static


def _elements_read(operation: Operation) -> tuple[str, ...]:
    return operation.reads[: 1 if operation.kind == "CastLike" else None]


def _tensors(
    document: Document, used: set[str], replacements: Mapping[str, Any]
) -> dict[str, LayoutArray]:
    if unknown := sorted(replacements.keys() - document.tensors.keys()):
        raise ParameterError(f"params has {listed(unknown)}, which are not among its initializers")
    tensors = {}
    for name, stored in document.tensors.items():
        if name in used:
            dtype = dtypes.working(stored.dtype)
            value = array(replacements[name], dtype) if name in replacements else stored.read()
            if value.shape != stored.shape:
                raise ShapeError(
                    f"params[{name!r}] has shape {value.shape}, expected {stored.shape}"
                )
            tensors[name] = value if value.dtype == dtype else array(value, dtype)
    return tensors


def _weights(operations: list[Operation], tensors: dict[str, LayoutArray]) -> set[str]:
    """Arrays of floats, and whatever a layer takes as its weights. A lone number is a constant."""
    weights = {name for name, x in tensors.items() if dtypes.is_floating(x.dtype) and x.size > 1}
    for operation in operations:
        if importer := importer_of(operation.kind, operation.opset):
            weights.update(n for at, n in enumerate(operation.inputs) if at in importer.weights)
    return weights

"""`Model.save`: checks what it is asked for, and writes the model's graph as ONNX."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._ir.dim import Dim, UnknownSize, is_static
from ..._ir.fresh import fresh_size
from ..._ir.graph import Graph
from ..._ir.node import Node
from ..._ir.op import Spec
from ..._ir.symbol import Symbol, placeholder, spec_of, trace
from ..._ir.walk import Constants, rewrite
from ..._native.errors import Error, ParameterError, UnsupportedError, blame, listed
from ..._ops.arguments import integer, is_sequence
from ..._ops.quantize import Dequantize
from ..._passes.pipeline import canonicalize_qdq, fold
from ..._runtime.guessing import Pattern
from ..._runtime.network import Port
from ..._runtime.specs import TensorSpec, named_axes
from ..._tracing.probing import Signature
from .builder import GraphBuilder, OnnxGraph
from .free_axes import Patterns, written_with_free_axes
from .network import OnnxNetwork
from .package import require_onnx

if TYPE_CHECKING:
    from ..._model import Model


def save(model: "Model", path: str | os.PathLike[str], shapes: object) -> None:
    require_onnx()
    try:
        if not isinstance(path, str | os.PathLike):
            raise ParameterError(f"path={path!r}, expected a string or a path")
        _save(model, Path(path), shapes)
    except Error as error:
        blame(error, "save")
        raise


def _save(model: "Model", path: Path, shapes: object) -> None:
    from .source_copy import can_copy, save_copy

    network = model._network
    if not all(isinstance(text, str) for entry in network.metadata.items() for text in entry):
        raise ParameterError(f"metadata={network.metadata!r:.200}, expected a dict of strings")
    history = [dict(signature) for signature in model._runner.signatures]
    latest = history[-1] if history else {}
    patterns = _patterns(model, shapes, latest)
    if isinstance(network, OnnxNetwork) and model._precision != "int8" and can_copy(network):
        inputs = _told(network, patterns, latest)
        if all(port.shape is not None for port in inputs):
            require = cache(partial(_require_one_graph, network, inputs))
            try:
                _save_graph(model, path, patterns, history, require)
            except (_NoOneGraph, UnsupportedError):
                save_copy(network, inputs, path)
            return
    _save_graph(model, path, patterns, history)


def _save_graph(
    model: "Model",
    path: Path,
    patterns: Patterns,
    history: Sequence[Signature],
    before_fixing: Callable[[], object] = lambda: None,
) -> None:
    from .output_file import write
    from .protos import model_proto

    network, is_quantized = model._network, model._precision == "int8"

    def finish(graph: Graph) -> Graph:
        if not is_quantized or (lower_precision := model._runner.lower_precision) is None:
            return graph
        quantized = fold(graph).transformed(lower_precision)
        return quantized.transformed(_with_weights_as_planned)

    def written(graph: Graph) -> tuple[Graph, GraphBuilder, OnnxGraph]:
        builder = GraphBuilder([port.name for port in patterns], network.params, folds=is_quantized)
        return graph, builder, builder.model_graph(graph, network.outputs)

    graph, builder, nodes = written_with_free_axes(
        network, patterns, history, finish, written, before_fixing
    )
    takes, gives = _declarations(graph, list(patterns), network.declared_outputs)
    inputs = {port.name: spec for port, spec in zip(patterns, takes)}
    write(*model_proto(builder, nodes, inputs, gives, network.metadata, network.properties), path)


def _told(network: OnnxNetwork, patterns: Patterns, latest: Signature) -> list[Port]:
    """The inputs with the caller's shapes, or the file's, or else the latest call's ranks."""

    def told(port: Port, declared: Port) -> Port:
        called = [None] * latest[port].ndim if port in latest else None
        shape = next((s for s in (patterns[port], port.shape, called) if s is not None), None)
        return declared._replace(shape=None if shape is None else tuple(shape))

    return list(map(told, network.inputs, network.declared_inputs))


class _NoOneGraph(Exception):
    """It is no Error, so that it ends the search for free axes."""


def _require_one_graph(network: OnnxNetwork, inputs: Sequence[Port]) -> None:
    """That the graph needs no more of these inputs than their sizes, as expressions.

    A valid file gives each output a rank. If the source has none, fixing an axis may give it one.
    """
    fixes = any(port.shape is None for port in network.declared_outputs)
    ports = [
        port._replace(shape=tuple(2 if fixes and n is None else n for n in told.shape or ()))
        for port, told in zip(network.inputs, inputs)
    ]
    try:
        network.declared_graph(ports)
    except Error as error:  # the search will put any other better
        if isinstance(error, UnknownSize):
            raise _NoOneGraph from None


def _with_weights_as_planned(outputs: Sequence[Symbol]) -> list[Symbol]:
    """Without VNNI a plan rounds them again, to 7 bits, and the file is to compute the same."""

    def rule(node: Node, inputs: list[Symbol]) -> list[Symbol] | None:
        if node.op is None or not node.op.weights or len(inputs) < 2:
            return None
        x, weight, *rest = inputs
        if not isinstance(weight._node.op, Dequantize) or weight not in constants:
            return None
        alone = trace(node.op, [placeholder(spec_of(x)), weight, *rest])
        planned = canonicalize_qdq(alone)[0]._node.inputs[1]
        return (
            trace(node.op, [x, planned, *rest])
            if isinstance(planned._node.op, Dequantize)
            else None
        )

    constants = Constants()
    return rewrite(outputs, rule)


def _patterns(model: "Model", shapes: object, latest: Mapping[Port, Spec]) -> dict[Port, Any]:
    """What `shapes` says of each input, or None."""
    shapes = {} if shapes is None else shapes
    if not isinstance(shapes, Mapping):
        raise ParameterError(f"shapes={shapes!r}, expected a dict from input names to shapes")
    names = list(dict.fromkeys([*model.inputs, *(port.name for port in latest)]))
    if unknown := [name for name in shapes if name not in names]:
        try:  # a function may have optional inputs
            ports = list(model._network.arrange((), dict.fromkeys([*names, *map(str, unknown)])))
        except ParameterError:
            raise ParameterError(
                f"shapes names {listed(unknown)}, but the inputs are {listed(names)}"
            ) from None
    else:
        ports = list(latest or model._network.inputs)
    return {p: _pattern(p.name, shapes[p.name]) if p.name in shapes else None for p in ports}


def _pattern(name: str, shape: object) -> Pattern:
    argument = f"shapes[{name!r}]"
    if not is_sequence(shape):
        raise ParameterError(f"{argument}={shape!r}, expected sizes, with None for a free axis")
    return [None if size is None else integer(argument, size, 0, within=shape) for size in shape]


def _declarations(
    graph: Graph, inputs: Sequence[Port], outputs: Sequence[Port]
) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """An output keeps each axis that its file names, unless an input has lost a free one."""
    sizes = [
        pair for port, x in zip(inputs, graph.inputs) for pair in zip(port.shape or (), x.shape)
    ]
    are_all_kept = all(isinstance(size, Dim) for declared, size in sizes if declared is None)
    keeps_names = are_all_kept and not is_static(size for _, size in sizes)

    def declared(port: Port, y: Symbol) -> Spec:
        if not keeps_names or len(port.axis_names) != y.ndim:
            return spec_of(y)
        axes = zip(port.axis_names, y.shape)
        return Spec(tuple(fresh_size(name) if name else size for name, size in axes), y.dtype)

    return named_axes(
        list(zip(inputs, map(spec_of, graph.inputs))),
        [(port, declared(port, y)) for port, y in zip(outputs, graph.outputs)],
    )

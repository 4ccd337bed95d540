"""If, Loop and Scan."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ...._ir.dim import LARGEST_SIZE, UnknownSize
from ...._ir.graph import varies
from ...._ir.guards import mismatch
from ...._ir.op import Spec, Tensor
from ...._ir.symbol import Symbol
from ...._ir.value_types import sequence_type
from ...._ir.walk import ordered
from ...._native.errors import ModelError, ShapeError
from ...._ops.arguments import axis_of
from ...._ops.control import Fail, If, Iteration, Loop, if_else, loop
from ...._ops.rearrange import pad
from ...._ops.revealing import After, Checked, Reveal
from ...._passes.size_folding import as_sizes, sizes_in
from ..arguments import ConstantSymbol, sliced
from ..builder import GraphBuilder, OnnxGraph, ValueInfo, exports
from ..graph import Body
from ..importers import imports
from ..size_arithmetic import INT64

_BOOL = np.dtype(bool)


def _known(x: Symbol) -> Any:
    """Its one element, which may be a Dim, unless that depends on data or on a parameter."""
    if varies(x) or any(node.op is None and not node.is_literal for node in ordered([x])):
        return None
    sizes = as_sizes(x)
    return None if sizes is None or sizes.size != 1 else sizes.item()


@imports("If", outputs=None)
def _if(condition: Symbol, *, then_branch: Body, else_branch: Body) -> Tensor:
    """One on the inputs' sizes becomes a guard, and leaves only its chosen branch in the graph."""
    truth = _known(condition)
    with suppress(UnknownSize):
        truth = truth if truth is None else bool(truth)
    if isinstance(truth, bool):
        return (then_branch if truth else else_branch)()
    return if_else(condition, then_branch, else_branch)


@exports(If)
def _write_if(graph: GraphBuilder, op: If, condition: ValueInfo, *inputs: ValueInfo) -> list[str]:
    truth = graph.cast(condition, _BOOL)
    then, otherwise = (graph.subgraph(branch, inputs, truth) for branch in op.branches)
    return graph.add_several(
        "If", [truth], op.output_count, then_branch=then, else_branch=otherwise
    )


@exports(Fail)
def _write_fail(graph: GraphBuilder, op: Fail) -> list[str]:
    """An index out of bounds. It depends on the condition, or a runtime would meet it at once."""
    beyond = graph.add("Add", graph.cast(graph.condition, INT64), graph.scalar(1))

    def failing(y: Spec) -> str:
        if kind := sequence_type(y.dtype):
            return graph.add("SequenceConstruct", failing(kind.element))
        index = graph.reshape(beyond, [1] * y.ndim)
        return graph.add("Gather", graph.constant([0], y.dtype), index)

    return list(map(failing, op.results))


@imports("Loop", outputs=None)
def _loop(
    trips: Symbol | None = None, condition: Symbol | None = None, *initial: Symbol, body: Body
) -> Tensor:
    """As in ONNX Runtime, the body's condition counts even if the node is given none."""
    counter_shape, truth_shape = ((1,) * len(port.shape or ()) for port in body.graph.inputs[:2])
    holds = ConstantSymbol(np.ones(truth_shape, bool))  # or the body would not be running

    def step(iteration: Symbol, *carried: Symbol) -> Iteration:
        number = iteration.reshape(counter_shape) if counter_shape else iteration
        goes_on, *results = body(number, holds, *carried)
        count = len(carried)
        return Iteration(results[:count], results[count:], _unless_true(goes_on))

    known = None if trips is None or trips.dtype != INT64 else _known(trips)
    return loop(step, initial, trips if known is None else known, _unless_true(condition))


def _unless_true(condition: Symbol | None) -> Symbol | None:
    return None if condition is None or _known(condition) is True else condition


@exports(Loop)
def _write_loop(
    graph: GraphBuilder, op: Loop, trips: ValueInfo, condition: ValueInfo, *inputs: ValueInfo
) -> list[str]:
    count, specs = op.carried_count, op.body.inputs
    own = [ValueInfo(graph.fresh("carried"), x.shape, x.dtype) for x in specs[: 1 + count]]
    holds = ValueInfo(graph.fresh("condition"), (), _BOOL)

    def with_condition(results: list[ValueInfo]) -> list[ValueInfo]:
        if not op.may_break:
            return [holds, *results]
        return [holds._replace(name=graph.reshape(results[0], ())), *results[1:]]

    nodes, results, _ = graph.subgraph(op.body, [*own, *inputs[count:]], finish=with_condition)
    body = OnnxGraph(nodes, results, [own[0], holds, *own[1:]])
    limits = [graph.reshape(x, ()) for x in (trips, condition)]
    return graph.add_several("Loop", [*limits, *inputs[:count]], op.output_count, body=body)


@imports("Scan", since=9, outputs=None)
def _scan(
    *inputs: Symbol,
    body: Body,
    num_scan_inputs: int,
    output_count: int,
    scan_input_axes: list[int] | None = None,
    scan_input_directions: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
    scan_output_directions: list[int] | None = None,
) -> Tensor:
    """A loop over the slices of the last inputs."""
    count = len(inputs) - num_scan_inputs
    if not 0 <= count < len(inputs) or count > output_count:
        raise ModelError(f"num_scan_inputs={num_scan_inputs} does not fit its inputs and outputs")
    sources = [
        _flipped(_moved(x, axis, 0), backwards)
        for x, axis, backwards in _with_options(
            inputs[count:], scan_input_axes, scan_input_directions
        )
    ]
    length = sources[0].shape[0]
    if any(mismatch(x.shape[0], length) for x in sources):
        raise ShapeError(f"its scan inputs have the lengths {[x.shape[0] for x in sources]}")

    def step(iteration: Symbol, *state: Symbol) -> Iteration:
        results = body(*state, *(x[iteration] for x in sources))
        return Iteration(results[:count], results[count:])

    results = loop(step, inputs[:count], length)
    stacks = _with_options(results[count:], scan_output_axes, scan_output_directions)
    return results[:count] + [_moved(_flipped(y, back), 0, axis) for y, axis, back in stacks]


def _with_options(values: Sequence[Symbol], *options: list[int] | None) -> list[tuple[Any, ...]]:
    return list(zip(values, *(each or [0] * len(values) for each in options), strict=True))


def _moved(x: Symbol, source: int, target: int) -> Symbol:
    if source == target:
        return x
    order = list(range(_ranked(x).ndim))
    order.insert(axis_of(x.shape, target), order.pop(axis_of(x.shape, source)))
    return x.transpose(order)


def _flipped(x: Symbol, backwards: int) -> Symbol:
    return _ranked(x)[::-1] if backwards else x


def _ranked(x: Symbol) -> Symbol:
    if x.dtype.kind == "O":
        raise UnknownSize("only running tells how many axes a scan output has")
    return x


@imports("Scan", outputs=None)
def _scan_batches(
    lengths: Symbol | None,
    *inputs: Symbol,
    body: Body,
    num_scan_inputs: int,
    output_count: int,
    directions: list[int] | None = None,
) -> Tensor:
    """In opset 8 every value has a batch axis, and each sample a length of its own."""
    count, (batch, longest) = len(inputs) - num_scan_inputs, inputs[-1].shape[:2]

    def sample(position: Symbol) -> Iteration:
        values = [x[position] for x in inputs]
        if lengths is not None:
            sizes = sizes_in(lengths[position])
            assert sizes is not None
            values[count:] = [sliced(x, {0: slice(sizes.item())}) for x in values[count:]]
        options: dict[str, Any] = {"num_scan_inputs": num_scan_inputs, "output_count": output_count}
        results = _scan(*values, body=body, scan_input_directions=directions, **options)
        if lengths is not None:
            results[count:] = [
                pad(y, [(0, longest - y.shape[0]), *[(0, 0)] * (y.ndim - 1)])
                for y in results[count:]
            ]
        return Iteration([], results)

    return loop(sample, [], batch)


@exports(Reveal)
def _write_reveal(graph: GraphBuilder, op: Reveal, x: ValueInfo) -> ValueInfo:
    """The numbers are clamped as when it runs, or arithmetic on INT64_MAX would wrap around."""
    numbers = graph.cast(x, INT64)
    if x.dtype == INT64:
        numbers = graph.add("Clip", numbers, *map(graph.scalar, (-LARGEST_SIZE, LARGEST_SIZE)))
    graph.define_sizes(op.sizes, graph.reshape(ValueInfo(numbers, x.shape, INT64), [len(op.sizes)]))
    return x


@exports(After, Checked)
def _write_first(graph: GraphBuilder, op: After, x: ValueInfo, *others: ValueInfo) -> ValueInfo:
    return x

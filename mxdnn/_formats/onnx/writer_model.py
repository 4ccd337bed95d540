"""Translates a template, step by step, into an ONNX model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper

from ..._ir import dtypes
from ..._ir.evaluation import evaluate
from ..._ir.fields import find
from ..._ir.op import Data, Op
from ..._native.errors import Error, UnsupportedError, blame
from ..._ops.custom import Custom
from ..._ops.quantize import Dequantize
from ..._tracing.probing import General, Outline
from ..._tracing.sizes import Size
from ..._tracing.template import Constant, Literal, Named, Ref
from ..._version import __version__
from . import writer_math, writer_resize, writer_views, writer_windows
from .writer_graph import Graph, Tensor, name_of

OPSET, IR_VERSION = 17, 8

_TRANSLATIONS: Mapping[type, Any] = {
    **writer_math.TRANSLATIONS,
    **writer_resize.TRANSLATIONS,
    **writer_views.TRANSLATIONS,
    **writer_windows.TRANSLATIONS,
}
_IMAGE_AXES = {3: ("length",), 4: ("height", "width"), 5: ("depth", "height", "width")}


class Translation:
    """With `folds`, what depends on parameters alone is computed now, short of dequantising."""

    def __init__(
        self,
        general: General,
        inputs: Sequence[str],
        outputs: Sequence[str],
        params: Mapping[str, Any],
        folds: bool,
    ) -> None:
        self._general, self._params, self._folds = general, params, folds
        self._graph = graph = Graph([*inputs, *params])
        self._known: dict[Ref, Callable[[], Data]] = {}
        self._inputs = [Tensor(name, *general.results[n][0]) for n, name in enumerate(inputs)]
        self._outputs: list[Tensor] = []
        # An output that is an input may share its name. Other names are taken before any node's.
        names = [
            name if step < len(inputs) and inputs[step] == name else graph.fresh(name)
            for name, (step, _) in zip(outputs, general.template.outputs)
        ]
        wishes = dict(zip(general.template.outputs[::-1], names[::-1]))
        for number, step in enumerate(general.template.steps):
            try:
                self._translate(number, wishes)
            except Error as error:
                if step.name is not None:
                    blame(error, f"node {step.name!r}")
                raise
        for name, ref in zip(names, general.template.outputs):
            if (tensor := graph.tensors[ref]).name != name:
                graph.nodes.append(helper.make_node("Identity", [tensor.name], [name]))
            self._outputs.append(tensor._replace(name=name))

    def _translate(self, number: int, wishes: Mapping[Ref, str]) -> None:
        graph, (what, refs, label) = self._graph, self._general.template.steps[number]
        results = self._general.results[number]
        graph.result = Tensor(label or "constant", *results[0])
        if isinstance(what, Named):
            names = [what.name]
            if number >= len(self._inputs):
                self._known[number, 0] = self._params[what.name].to_numpy
        elif isinstance(what, Constant):
            names = [graph.fresh("constant")]
            self._known[number, 0] = what.values.view
        elif isinstance(what, Literal):
            names = [self._literal(what)]
        elif self._folds and self._is_foldable(what, refs):
            names = [graph.fresh(graph.result.name) for _ in results]
            for output in range(len(results)):
                self._known[number, output] = self._folded(what, refs, results, output)
        else:
            count = len(graph.nodes)
            names = self._apply(what, [graph.tensors[ref] for ref in refs])
            for output, name in enumerate(names):
                # The node that makes a result is given its name, so that `load` finds it.
                last = graph.nodes[-1] if len(graph.nodes) > count else None
                if last is not None and name in last.output:
                    names[output] = wishes.get((number, output)) or graph.fresh(graph.result.name)
                    last.output[list(last.output).index(name)] = names[output]
                    last.name = last.output[0]
        for output, (name, result) in enumerate(zip(names, results)):
            graph.tensors[number, output] = Tensor(name, *result)

    def _apply(self, op: Op, inputs: list[Tensor]) -> list[str]:
        if isinstance(op, Custom):
            raise UnsupportedError(f"{op.name} is a custom operator, which ONNX cannot express")
        if type(op) not in _TRANSLATIONS:
            raise UnsupportedError(f"{op.name} cannot be written as ONNX")
        graph, dtype = self._graph, self._graph.result.dtype
        if op.promotes:
            inputs = [Tensor(graph.cast(x, dtype), x.shape, dtype) for x in inputs]
        made = _TRANSLATIONS[type(op)](graph, op, *inputs)
        return list(map(name_of, made if isinstance(made, list) else [made]))

    def _literal(self, literal: Literal) -> str:
        graph = self._graph
        if len(literal.values) == 1:
            value = graph.constant(literal.values[0])
            return (
                graph.add("Expand", value, graph.integers(literal.shape))
                if literal.shape
                else value
            )
        entries = [graph.reshape(graph.constant(value), [1]) for value in literal.values]
        return graph.reshape(graph.add("Concat", *entries, axis=0), literal.shape)

    def _is_foldable(self, op: Op, refs: Sequence[Ref]) -> bool:
        is_known = all(ref in self._known for ref in refs) and not any(find(Size, op))
        return is_known and op.is_pure and not isinstance(op, Dequantize)

    def _folded(
        self, op: Op, refs: Sequence[Ref], results: Sequence[Outline], output: int
    ) -> Callable[[], Data]:
        def compute() -> Data:
            inputs = [self._known[ref]() for ref in refs]
            values = evaluate(op, inputs, dtypes.working(results[0].dtype))[output]
            return np.asarray(values, results[output].dtype)

        return compute

    def initializers(self) -> dict[str, Data]:
        """The arrays that the nodes read."""
        used = {name for node in self._graph.nodes for name in node.input}
        known = {self._graph.tensors[ref].name: values for ref, values in self._known.items()}
        arrays = {name: values() for name, values in known.items() if name in used}
        return arrays | {n: array for n, array in self._graph.initializers.items() if n in used}

    def model(self) -> ModelProto:
        """All but the initializers."""
        labels: dict[Size, str] = {}

        def described(tensor: Tensor, prefix: str, roles: Sequence[str]) -> ValueInfoProto:
            shape: list[int | str] = []
            for axis, size in enumerate(tensor.shape):
                role = roles[axis] if axis < len(roles) else f"axis{axis}"
                shape.append(
                    labels.setdefault(size, prefix + role) if isinstance(size, Size) else size
                )
            kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
            return helper.make_tensor_value_info(tensor.name, kind, shape)

        inputs = [
            described(
                x, f"{x.name}_" * bool(n), ("batch", "channels", *_IMAGE_AXES.get(x.ndim, ()))
            )
            for n, x in enumerate(self._inputs)
        ]
        outputs = [described(y, f"{y.name}_", ()) for y in self._outputs]
        return helper.make_model(
            helper.make_graph(self._graph.nodes, "model", inputs, outputs),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
            producer_name="mxdnn",
            producer_version=__version__,
        )

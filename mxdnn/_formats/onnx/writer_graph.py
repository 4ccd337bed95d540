"""An ONNX graph under construction: its names, its constants and its arithmetic on sizes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from ..._ir.op import Data, DType
from ..._tracing.merging import Mismatch
from ..._tracing.sizes import Integer, Size
from ..._tracing.template import Ref

INT64: DType = np.dtype(np.int64)
END = 2**63 - 1
"""As the end of a slice, it lies beyond any axis."""

_SIZE_OPERATORS = {
    "add": "Add",
    "multiply": "Mul",
    "remainder": "Mod",
    "maximum": "Max",
    "minimum": "Min",
}


class Tensor(NamedTuple):
    name: str
    shape: tuple[Integer, ...]
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)


Operand = Tensor | str
"""A value of the graph, or just its name."""


class Graph:
    """A translation may read `result`, which is the shape and type of what it must make."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: dict[str, Data] = {}
        self.tensors: dict[Ref, Tensor] = {}
        self.result = Tensor("", (), INT64)
        self._taken, self._counts = set(reserved), Counter[str]()
        self._constants: dict[object, str] = {}
        self._sizes: dict[Size, str] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def add(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        return self.add_several(op_type, inputs, 1, **attributes)[0]

    def add_several(
        self, op_type: str, inputs: Sequence[Operand], count: int, **attributes: Any
    ) -> list[str]:
        for value in attributes.values():
            fixed(value if isinstance(value, list | tuple) else [value])
        names = [item if isinstance(item, str) else item.name for item in inputs]
        outputs = [self.fresh(f"{self.result.name}/{op_type}") for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, names, outputs, outputs[0], **attributes))
        return outputs

    def constant(self, values: Any, dtype: DType | None = None) -> str:
        """By default in the result's type."""
        if isinstance(values, Size):
            return self.cast(self.scalar(values), dtype or self.result.dtype)
        array = np.asarray(values).astype(dtype or self.result.dtype)
        key = array.shape, array.dtype, array.tobytes()
        if key not in self._constants:
            self._constants[key] = self.fresh("constant")
            self.initializers[self._constants[key]] = array
        return self._constants[key]

    def cast(self, x: Operand, dtype: DType) -> str:
        if isinstance(x, Tensor) and x.dtype == dtype:
            return x.name
        return self.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def integers(self, values: Iterable[Integer]) -> str:
        values = list(values)
        if is_fixed(values):
            return self.constant(values, INT64)
        entries = [self._entry(value) for value in values]
        return self.add("Concat", *entries, axis=0) if len(entries) > 1 else entries[0]

    def scalar(self, value: Integer) -> str:
        if isinstance(value, Size):
            return self.add("Squeeze", self._entry(value), self.integers([0]))
        return self.constant(value, INT64)

    def _entry(self, value: Integer) -> str:
        """A vector of one element."""
        if not isinstance(value, Size):
            return self.constant([value], INT64)
        if value not in self._sizes:
            self._sizes[value] = self._computed(value)
        return self._sizes[value]

    def _computed(self, size: Size) -> str:
        if size.kind == "axis":
            step, output, axis = size.operands
            shape = self.add("Shape", self.tensors[step, output])
            return self.add("Gather", shape, self.integers([axis]), axis=0)
        a, b = size.operands
        if size.kind == "scale":
            double = np.dtype(np.float64)
            product = self.add("Mul", self.cast(self._entry(a), double), self.constant([b], double))
            return self.cast(product, INT64)
        if size.kind == "divide":  # Div rounds towards zero, and Mod takes the divisor's sign
            return self.add("Div", self.add("Sub", *map(self._entry, (a, a % b))), self._entry(b))
        return self.add(_SIZE_OPERATORS[size.kind], self._entry(a), self._entry(b))

    def reshape(self, x: Operand, shape: Sequence[Integer]) -> str:
        if any(size == 0 for size in shape):
            return self.add("Reshape", x, self.integers(shape), allowzero=1)
        if isinstance(x, Tensor):
            if x.shape == tuple(shape):
                return x.name
            kept = {
                n for n, (a, b) in enumerate(zip(x.shape, shape)) if isinstance(a, Size) and a == b
            }
            shape = [0 if axis in kept else size for axis, size in enumerate(shape)]
        return self.add("Reshape", x, self.integers(shape))

    def slice(self, x: Operand, spans: dict[int, tuple[Integer, Integer, Integer]]) -> str:
        """`spans` maps axes to their start, end and step."""
        if not spans:
            return name_of(x)
        starts, ends, steps = zip(*spans.values())
        return self.add("Slice", x, *map(self.integers, (starts, ends, spans, steps)))

    def pad(self, x: Operand, pairs: Sequence[tuple[Integer, Integer]], fill: Any = 0) -> str:
        widths = [width for side in zip(*pairs) for width in side]
        if all(width == 0 for width in widths):
            return name_of(x)
        return self.add("Pad", x, self.integers(widths), self.constant(fill))


def name_of(x: Operand) -> str:
    return x if isinstance(x, str) else x.name


def is_fixed(values: Iterable[object]) -> bool:
    return not any(isinstance(value, Size) for value in values)


def fixed(values: Sequence[Any]) -> Sequence[Any]:
    if not is_fixed(values):
        raise Mismatch("a parameter follows the size, and ONNX needs it to be constant")
    return values

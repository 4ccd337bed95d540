"""Low precision within a plan.

To the graph, a bfloat16 or quantised array is float32 that takes few values. Dequantising one adds
a step and notes where the result came from. A kernel that can read the stored value looks it up and
reads that, and then the dequantisation, which nothing reads, is dropped. So an operator that knows
nothing of precision is always right, and no operator has a second definition.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import proxy

from .._ir import dtypes
from .._ir.op import FLOAT32
from .._ir.quantization import BFLOAT16_QPARAMS, QuantParams
from .._native.errors import Declined
from .._native.integers import DequantizeRoutine
from .._native.kernel import Kernel
from .._native.routines import LayoutRoutine, QuantizeRoutine
from .emitter import Emitter, Task, dense_desc, is_movable
from .steps import Value


class Quantized(NamedTuple):
    value: Value
    qparams: QuantParams


class Precision:
    def __init__(self, plan: Emitter) -> None:
        self._plan: Emitter = proxy(plan)  # in a cycle, all its steps would wait for the collector
        self.sources: dict[Value, Quantized] = {}

    def source(self, x: Value) -> Quantized | None:
        """The stored value that `x` was dequantised from, if any."""
        return self.sources.get(x)

    def traced(self, values: Sequence[Value]) -> tuple[Sequence[Value], Hashable]:
        """The values and then their sources, and how each is quantised, if it is."""
        if not self.sources or not any(found := list(map(self.sources.get, values))):
            return values, None
        stored = [known.value for known in found if known]
        return [*values, *stored], tuple(known and known.qparams for known in found)

    def note(self, real: Value, stored: Value, qparams: QuantParams) -> Value:
        self.sources[real] = Quantized(stored, qparams)
        return real

    def as_float32(self, x: Value) -> Value:
        if dtypes.is_bfloat16(x.dtype):
            return self.dequantize(self._plan.cast(x, BFLOAT16_QPARAMS.dtype), BFLOAT16_QPARAMS)
        return self._plan.cast(x, FLOAT32)

    def dequantize(self, stored: Value, qparams: QuantParams) -> Value:
        real = self._plan.new(dense_desc(stored).like(dtype=FLOAT32))
        task = self._plan.moving(stored, real)
        if qparams == BFLOAT16_QPARAMS:
            self._plan.reorder(stored, real, (), task)
        else:
            q = self._plan.dense(stored)
            routine = DequantizeRoutine(q.desc.nbytes, qparams)
            self.add_flat(routine, [q], real, replace(task, op="dequantize"))
        return self.note(real, stored, qparams)

    def quantize(self, x: Value, qparams: QuantParams) -> Value:
        if not is_movable(qparams.dtype):
            raise Declined(f"oneDNN does not round to {qparams.dtype}")
        known = self.source(x)
        if known is not None and known.qparams == qparams:
            return known.value
        if qparams == BFLOAT16_QPARAMS:
            stored = self._plan.new(dense_desc(x).like(dtype=qparams.dtype))
            self._plan.reorder(x, stored, (), self._plan.moving(x, stored))
            return stored
        if known is not None and known.qparams.is_uniform and known.qparams.dtype.itemsize == 1:
            return self._quantize(known.value, known.qparams, qparams)
        return self._quantize(self.as_float32(x), None, qparams)

    def rounded(self, x: Value, qparams: QuantParams) -> Value:
        known = self.source(x)
        return (
            x
            if known and known.qparams == qparams
            else self.dequantize(self.quantize(x, qparams), qparams)
        )

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        known = self.source(x)
        if x.shape == tuple(shape) or known is None or not known.qparams.is_uniform:
            return self._plan.reshape(x, shape)
        return self.dequantize(self._plan.reshape(known.value, shape), known.qparams)

    def _quantize(self, x: Value, source: QuantParams | None, qparams: QuantParams) -> Value:
        x = self._plan.dense(x)
        stored = self._plan.new(x.desc.like(dtype=qparams.dtype))
        task = replace(self._plan.moving(x, stored), op="quantize")
        self.add_flat(QuantizeRoutine(stored.desc.nbytes, source, qparams), [x], stored, task)
        return stored

    def add_flat(self, routine: Kernel, reads: list[Value], result: Value, task: Task) -> None:
        """For a routine that goes through a dense layout's memory, padding and all."""
        self._plan.add(routine, reads, [result], task)
        if result.desc.has_padding:
            self._plan.add(LayoutRoutine("zero_padding", result.desc), [], [result], Task(""))

"""The plan builder: for each operator it validates, then chooses a path, then adds the steps."""

from collections.abc import Callable, Hashable, MutableMapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from .._ir import dtypes
from .._ir.op import FLOAT32, Data, Op, Spec, several
from .._native import context
from .._native.errors import Declined, UnsupportedError
from .._native.fragments import Fragment, signature
from .._native.kernel import HostKernel
from .._native.keys import exact
from .._native.layout import MAX_ONEDNN_AXES, Desc, packed
from .._native.plan import Cache, Constant, Plan
from .._native.post_ops import Accumulate
from . import fallback
from .assembly import assemble
from .check import Check
from .emitter import (
    BYTES_PER_NANOSECOND,
    TERMS_PER_NANOSECOND,
    Emitter,
    Task,
    can_reorder,
    dense_desc,
)
from .precision import Precision
from .steps import Block, Value

_FRAGMENT_LIMIT = 4096


class Shared(NamedTuple):
    """What the plans of one graph reuse, which are made under the same conditions."""

    fragments: Cache
    constants: MutableMapping[Hashable, Constant]

    @classmethod
    def empty(cls) -> "Shared":
        return cls(Cache(_FRAGMENT_LIMIT), WeakValueDictionary())


class Builder(Emitter):
    def __init__(
        self,
        select: Callable[..., Any],
        *,
        flushes_denormals: bool = False,
        shared: Shared | None = None,
    ) -> None:
        """`select(plan, op, *inputs)` adds the steps of the best kernel, or raises Declined."""
        super().__init__()
        self._shared = shared
        self._select = select
        self._flushes_denormals = flushes_denormals
        self.settings = context.settings.get()
        self.allows_int16 = self.settings.int16 and shared is not None  # never for an eager call
        self.precision = Precision(self)
        self._inputs: list[Value] = []

    def fork(self) -> "Builder":
        """A builder that goes on from here, and leaves this one as it is."""
        fork = self._empty()
        fork.steps, fork._converted = self.steps.copy(), self._converted.copy()
        fork._inputs, fork.precision.sources = self._inputs.copy(), self.precision.sources.copy()
        return fork

    def _empty(self) -> "Builder":
        plan = Builder(self._select, flushes_denormals=self._flushes_denormals, shared=self._shared)
        plan._most_threads = self._most_threads
        return plan

    def input(self, desc: Desc, *, is_constant: bool = False) -> Value:
        self._inputs.append(Value(Block(desc.nbytes, is_constant, is_input=True), 0, desc))
        return self._inputs[-1]

    def lower(self, op: Op, *inputs: Value, **options: Any) -> Any:
        """For a kernel that builds on another operator's: no validation, and no fallback."""
        return self._select(self, op, *inputs, **options)

    def apply(self, op: Op, *inputs: Value) -> Value:
        return self.apply_all(op, inputs)[0]

    def apply_all(self, op: Op, inputs: Sequence[Value], node: str | None = None) -> list[Value]:
        node = node or self.task.node
        if self._shared is None or not op.is_pure:
            return self._apply(op, inputs, node)
        operands, all_qparams = self.precision.traced(inputs)
        blocks: dict[Block, int] = {}
        key = exact((op, all_qparams)), signature(operands, blocks), self._most_threads
        fragment: Fragment | None = self._shared.fragments.get(key)
        if fragment is None:
            apart, sources = self._empty(), self.precision.sources
            apart.precision.sources = sources = {x: sources[x] for x in inputs if x in sources}
            results = apart._apply(op, inputs, node)
            fragment = Fragment(blocks, apart.steps, apart._converted, sources, results, node)
            if all(step.kernel.impl != "numpy" for step in apart.steps):  # whose errors name `node`
                self._shared.fragments.put(key, fragment)
        return fragment.add_to(blocks, self.steps, self._converted, self.precision.sources, node)

    def _apply(self, op: Op, inputs: Sequence[Value], node: str | None) -> list[Value]:
        operands = [value.spec for value in inputs]
        specs: tuple[Spec, ...] = several(op.infer(*operands))
        descs = [packed(*spec) for spec in specs]
        if op.is_pure and not any(desc.nbytes for desc in descs):
            return [self.new(desc) for desc in descs]

        terms = op.terms(*operands)
        arrays = [value.desc for value in inputs] + descs
        nbytes = sum([desc.size * desc.dtype.itemsize for desc in arrays])
        work = nbytes / BYTES_PER_NANOSECOND + descs[0].size * terms / TERMS_PER_NANOSECOND
        outer, first_step = self.task, len(self.steps)
        self.task = Task(op.name, node, work)
        try:
            results = self._take_a_path(op, inputs, descs)
            if self.settings.check and self.settings.backend != "numpy":
                self._check(op, inputs, results, terms, first_step)
            return results
        finally:
            self.task = outer

    def in_numpy(self, op: Op, x: Value, reason: str) -> Value:
        """One step of a lowering that runs the reference, and is dropped if nothing reads it."""
        descs = [packed(*several(op.infer(x.spec))[0])]
        if x.is_constant:
            return self._in_numpy(op, [x], descs, "constant", None)[0]
        return self._in_numpy(op, [x], descs, "numpy", reason)[0]

    def _take_a_path(self, op: Op, inputs: Sequence[Value], descs: list[Desc]) -> list[Value]:
        computes = op.is_pure and op.promotes and op.result_qparams is None
        if computes and all(value.is_constant for value in inputs):
            # It runs once, and NumPy is done before oneDNN would have generated a kernel.
            self.task.op = "fold"
            return self._in_numpy(op, inputs, descs, "constant", None)
        if self.settings.backend == "numpy" and not op.is_plumbing:
            return self._in_numpy(op, inputs, descs, "numpy", "the backend is 'numpy'")
        try:
            return self._natively(op, inputs, descs)
        except Declined as refusal:
            reason = str(refusal)

        dtype = descs[0].dtype
        if self.settings.backend == "onednn" and op.is_pure and all(v.size for v in inputs):
            self.task.accepts_slow_kernels = True
            with suppress(Declined):
                return self._natively(op, inputs, descs)
            raise UnsupportedError(f"backend='onednn' forbids the NumPy fallback, but {reason}")
        avoidable = (dtype.kind == "f" or op.weights) and any(x.size > 1 for x in inputs)
        if op.promotes and avoidable and dtype != FLOAT32 and not dtypes.is_bfloat16(dtype):
            fallback.warn_of_dtype(op, dtype)
        return self._in_numpy(op, inputs, descs, "numpy", reason)

    def _natively(self, op: Op, inputs: Sequence[Value], descs: list[Desc]) -> list[Value]:
        axes = max([value.ndim for value in inputs] + [desc.ndim for desc in descs])
        if axes > MAX_ONEDNN_AXES and not op.is_plumbing:
            raise Declined(f"oneDNN takes at most {MAX_ONEDNN_AXES} axes, not {axes}")
        dtype = FLOAT32
        if op.promotes:
            if not all(value.size for value in inputs):
                raise Declined("an input is empty")
            if (dtype := descs[0].dtype) == FLOAT32 or dtypes.is_bfloat16(dtype):
                dtype, inputs = FLOAT32, [self.precision.as_float32(value) for value in inputs]
            else:
                inputs = [self.cast(value, dtype) for value in inputs]
        results = self._on_quantized_values(op, inputs, descs)
        results = results or [*several(self.lower(op, *inputs, dtype=dtype))]
        return [
            self.cast(self.precision.reshape(y, d.shape), d.dtype) for y, d in zip(results, descs)
        ]

    def _on_quantized_values(
        self, op: Op, inputs: Sequence[Value], descs: list[Desc]
    ) -> list[Value]:
        if not self.precision.sources:
            return []
        sources = [known for value in inputs if (known := self.precision.source(value))]
        all_qparams = {known.qparams for known in sources}
        if len(sources) == len(inputs) and len(all_qparams) == 1:
            (qparams,) = all_qparams
            if qparams.is_uniform and op.keeps(qparams) and all(desc.nbytes for desc in descs):
                with suppress(Declined):
                    results = several(self.lower(op, *(known.value for known in sources)))
                    return [self.precision.dequantize(y, qparams) for y in results]
        return []

    def _in_numpy(
        self, op: Op, inputs: Sequence[Value], descs: list[Desc], impl: str, reason: str | None
    ) -> list[Value]:
        results = [self.new(desc) for desc in descs]
        kernel = HostKernel(fallback.Fallback(op, self.task.node), op, impl)
        step = self.add(kernel, [self.default(value) for value in inputs], results)
        step.reason = reason
        if not op.is_pure:
            step.has_effects = True
            for value in results:
                value.block.is_constant = False
        return results

    def _check(
        self, op: Op, inputs: Sequence[Value], results: list[Value], terms: int, first_step: int
    ) -> None:
        if op.is_plumbing or all(value.is_constant for value in results):
            return
        own = (step for step in self.steps[first_step:] if step.op not in ("", "reorder", "check"))
        kernels = tuple(dict.fromkeys(step.kernel.impl for step in own))
        layouts = tuple(v.desc for v in inputs), tuple(v.desc for v in results)
        check = Check(op, self.task.node, *layouts, kernels, terms)
        arrays = [self.default(value) for value in (*inputs, *results)]
        step = self.add(HostKernel(check, check, "numpy"), arrays, [], Task("check", check.node))
        step.has_effects = True

    def finish(
        self, results: Sequence[Value], out: Desc | None = None, accumulate: bool = False
    ) -> Plan:
        """A plan for `results`. If `out` is given, the first is written or added to it."""
        outputs: dict[Block, Value] = {}
        for position, value in enumerate(results):
            desc = out if position == 0 and out is not None else dense_desc(value)
            borrowed = value.block.is_input or value.is_constant or value.block in outputs
            adds = accumulate and position == 0
            if adds or borrowed or desc != value.desc or not value.fills_block:
                target = Value(Block(desc.nbytes), 0, desc)
                (self._add_onto if adds else self.copy)(value, target)
                value = target
            outputs[value.block] = value
        values = list(outputs.values())
        known = {} if self._shared is None else self._shared.constants
        return assemble(
            self.steps, self._inputs, values, known, accumulate, self._flushes_denormals
        )

    def _add_onto(self, value: Value, target: Value) -> None:
        if not value.size:
            return
        task = self.moving(value, target)
        task.op = "accumulate"
        if dtypes.is_floating(target.dtype) and can_reorder(value.desc, target.desc):
            with suppress(Declined):
                self.reorder(value, target, (Accumulate(),), task)
                return
        total = self.new(packed(target.shape, target.dtype))
        step = self.add(_ADD, [self.default(target), self.default(value)], [total], task)
        step.reason = f"oneDNN does not add to {target.desc}"
        self.copy(total, target)


def _add(inputs: list[Data], outputs: list[Data]) -> None:
    with np.errstate(all="ignore"):
        np.add(inputs[0], inputs[1], out=outputs[0])


_ADD = HostKernel(_add, "add", "numpy")

"""What a lowering works with: primitives, new values, and moves between layouts."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar, TypeVarTuple

import numpy as np
from numpy.typing import ArrayLike

from .._ir import dtypes
from .._ir.op import FLOAT32, Data, DType, Shape
from .._native import primitives
from .._native.array import Array, phantom
from .._native.elementwise import ElementwiseRoutine
from .._native.errors import Declined
from .._native.index_map import IndexMap, tiled
from .._native.indexing import Selector, selected_shape
from .._native.kernel import HostKernel, Kernel, Primitive, Role, create
from .._native.layout import Desc, channels_last, packed
from .._native.post_ops import PostOp
from .._native.routines import InterleaveRoutine, LayoutRoutine, RemapRoutine
from .._native.runtime import thread_count
from .assembler import conversion
from .steps import Block, Step, Value

_Arguments = TypeVarTuple("_Arguments")
_Choice = TypeVar("_Choice")
_Result = TypeVar("_Result")

Reads = Mapping[Any, Value | None]
"""Inputs by role. None stands for one that is left out, such as a bias."""

BYTES_PER_NANOSECOND = 50
TERMS_PER_NANOSECOND = 50
_WORTH_MORE_THREADS = 4000  # nanoseconds of work on one


@dataclass(eq=False, repr=False)
class Task:
    """The operator being lowered, which its steps are named after and sized by."""

    op: str
    node: str | None = None
    nanoseconds: float = 0
    accepts_slow_kernels: bool = False


class Emitter:
    """Collects steps. One that nothing reads is dropped later, so a lowering may give up midway."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.task = Task("reorder")
        self._most_threads = thread_count()
        self._converted: dict[tuple[Value, Desc], Value] = {}

    def threads(self, task: Task | None = None) -> int:
        return self._most_threads if (task or self.task).nanoseconds > _WORTH_MORE_THREADS else 1

    @contextmanager
    def in_a_tile(self) -> Iterator[None]:
        """A tile runs on one thread, and what it converts is not there for other steps."""
        outer = self._most_threads, self._converted
        self._most_threads, self._converted = 1, dict(self._converted)
        try:
            yield
        finally:
            constants = {key: y for key, y in self._converted.items() if y.is_constant}
            self._most_threads, self._converted = outer
            self._converted |= constants

    def new(self, desc: Desc) -> Value:
        # Constant until a step writes it from something that is not.
        return Value(Block(desc.nbytes, is_constant=True), 0, desc)

    def add(
        self,
        kernel: Kernel,
        reads: dict[int, Value] | Sequence[Value],
        writes: dict[int, Value] | Sequence[Value],
        task: Task | None = None,
    ) -> Step:
        task = task or self.task
        reads = reads if isinstance(reads, dict) else dict(enumerate(reads))
        writes = writes if isinstance(writes, dict) else dict(enumerate(writes))
        if not all(value.block.is_constant for value in reads.values()):
            for value in writes.values():
                value.block.is_constant = False
        step = Step(kernel, reads, writes, task.op, task.nanoseconds, self.threads(task), task.node)
        self.steps.append(step)
        return step

    def primitive(
        self, describe: Callable[[*_Arguments], Primitive], *arguments: *_Arguments
    ) -> Primitive:
        """Declines oneDNN's reference kernels, which are slower than NumPy."""
        primitive = create(self.threads(), describe, *arguments)
        if re.search(r"(?<![a-z])ref", primitive.impl) and not self.task.accepts_slow_kernels:
            raise Declined(f"oneDNN has only a slow kernel for this case, {primitive.impl}")
        return primitive

    def emit(
        self,
        primitive: Primitive,
        reads: Reads,
        *,
        in_place: tuple[int, ...] = (),
        onto: Value | None = None,
        factors: Reads | None = None,
    ) -> Value:
        """Runs a primitive for its destination, which starts as a copy of `onto`, if given."""
        roles = [Role.DST]
        return self.emit_all(
            primitive, reads, roles, in_place=in_place, onto=onto, factors=factors
        )[0]

    def emit_all(
        self,
        primitive: Primitive,
        reads: Reads,
        roles: Sequence[int],
        *,
        in_place: tuple[int, ...] = (),
        onto: Value | None = None,
        factors: Reads | None = None,
    ) -> list[Value]:
        """Brings the inputs to the layouts that the primitive wants, and runs it for `roles`.

        `factors` are the scales and zero points, by role.
        """
        inputs = {
            role: self.convert(value, wanted) if value.ndim else value
            for role, value in reads.items()
            if value is not None and (wanted := primitive.desc(role)) is not None
        }
        inputs |= {role: value for role, value in (factors or {}).items() if value is not None}
        writes = {
            role: self.new(wanted)
            for role in (*roles, Role.SCRATCHPAD)
            if (wanted := primitive.desc(role)) is not None
        }
        if onto is not None:
            self.copy(onto, writes[roles[0]])
        self.add(primitive, inputs, writes).in_place = in_place
        results = [writes[role] for role in roles if role in writes]
        for value in results:
            if value.desc.has_padding:
                self.add(LayoutRoutine("zero_padding", value.desc), [], [value], Task(""))
        return results

    def literal(self, values: ArrayLike, dtype: DType = FLOAT32) -> Value:
        data = np.array(values, dtype)
        value = self.new(packed(data.shape, dtype))
        kernel = HostKernel(lambda _, out: np.copyto(out[0], data), data.tobytes(), "constant")
        self.add(kernel, [], [value], Task(""))
        return value

    def packed_by(self, kernel: Kernel, sources: Sequence[Value], desc: Desc) -> Value:
        """Weights in the form that one of mxdnn's own kernels reads."""
        value = self.new(desc)
        self.add(kernel, sources, [value], self.moving(value, value))
        return value

    def convert(self, x: Value, desc: Desc) -> Value:
        """The same values in another layout or type."""
        if x.desc == desc:
            return x
        both_bfloat16 = dtypes.is_bfloat16(x.dtype) and dtypes.is_bfloat16(desc.dtype)
        if both_bfloat16 and x.desc.is_dense and x.desc.like(dtype=desc.dtype) == desc:
            return x._replace(desc=desc)
        if (x, desc) not in self._converted:
            self._converted[x, desc] = self.new(desc)
            self.copy(x, self._converted[x, desc])
        return self._converted[x, desc]

    def default(self, x: Value) -> Value:
        return self.convert(x, packed(x.shape, x.dtype))

    def dense(self, x: Value) -> Value:
        return self.convert(x, dense_desc(x))

    def unblocked(self, x: Value) -> Value:
        return self.convert(x, list(layouts(x))[1]) if x.desc.is_blocked else x

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.convert(x, x.desc.like(dtype=dtype))

    def copy(self, source: Value, target: Value, task: Task | None = None) -> None:
        """Writes `target`, converting as `astype` does."""
        if not source.size:
            return
        task = task or self.moving(source, target)
        if _interleaves(source.desc, target.desc):
            self.add(InterleaveRoutine(source.desc), [source], [target], task)
            return
        if can_reorder(source.desc, target.desc) and not _outruns_onednn(source.desc, target.desc):
            with suppress(Declined):
                self.reorder(source, target, (), task)
                return
        with suppress(Declined):
            program = conversion(source.dtype, target.dtype)
            routine = ElementwiseRoutine(program, [source.desc], target.desc)
            step = self.add(routine, [source], [target], task)
            step.is_copy, step.in_place = source.desc == target.desc, (0,)
            if target.desc.has_padding and not source.desc.is_blocked:  # an axis of 1 broadcasts
                self.add(LayoutRoutine("zero_padding", target.desc), [], [target], Task(""))
            return
        if not target.desc.is_default:
            source = self.convert(source, packed(source.shape, target.dtype))
            self.add(LayoutRoutine("from_dense", target.desc), [source], [target], task)
            if target.desc.has_padding:
                self.add(LayoutRoutine("zero_padding", target.desc), [], [target], Task(""))
        elif source.dtype == target.dtype:
            self.add(LayoutRoutine("to_dense", source.desc), [source], [target], task)
        else:
            step = self.add(_ASTYPE, [self.default(source)], [target], task)
            step.reason = f"no kernel converts {source.dtype} to {target.dtype} as NumPy does"

    def reorder(
        self, source: Value, target: Value, post_ops: tuple[PostOp, ...], task: Task
    ) -> Step:
        primitive = create(
            self.threads(task), primitives.reorder, source.desc, target.desc, post_ops
        )
        writes: dict[int, Value] = {Role.DST: target}
        if (scratch := primitive.desc(Role.SCRATCHPAD)) is not None:
            writes[Role.SCRATCHPAD] = self.new(scratch)
        return self.add(primitive, {Role.SRC: source}, writes, task)

    def moving(self, source: Value, target: Value) -> Task:
        nbytes = source.size * (source.dtype.itemsize + target.dtype.itemsize)
        return Task("reorder", self.task.node, nbytes / BYTES_PER_NANOSECOND)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if x.shape == tuple(shape):
            return x
        return _view(x, phantom(x.desc)._reshape(shape)) or alias(self.default(x), tuple(shape))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        view = _view(x, phantom(x.desc)._transpose(axes))
        if view is not None and view.desc.is_native == x.desc.is_native:
            return view
        return self.transpose(self.default(x), axes)

    def index(self, x: Value, selectors: Sequence[Selector]) -> Value:
        if view := _view(x, phantom(x.desc)._index(selectors)):
            return view
        maps = [range(s, s + 1) if isinstance(s, int) else s for s in selectors if s is not None]
        return self.reshape(self.remap(x, maps), selected_shape(selectors))

    def remap(self, x: Value, maps: Sequence[IndexMap | ArrayLike], fill: complex = 0) -> Value:
        """Along each axis, the positions that `maps` lists, with `fill` where it says -1."""
        x = self.unblocked(x)
        rules = list(map(IndexMap.of, maps))
        result = self.new(packed([rule.length for rule in rules], x.dtype, x.desc.order))
        self.add(RemapRoutine(x.desc, rules, np.array(fill, x.dtype).tobytes()), [x], [result])
        return result

    def broadcast(self, x: Value, shape: Shape) -> Value:
        x = self.reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
        if x.shape == shape:
            return x
        return self.remap(x, [tiled(n, m if n == 1 else 1) for n, m in zip(x.shape, shape)])


def first_accepted(choices: Iterable[_Choice], attempt: Callable[[_Choice], _Result]) -> _Result:
    """The result of the first choice that is not declined."""
    reason = "oneDNN has no kernel for this case"
    for choice in choices:
        try:
            return attempt(choice)
        except Declined as error:
            reason = str(error)  # the error itself would make a cycle that holds every frame
    raise Declined(reason)


def dense_desc(x: Value) -> Desc:
    return x.desc if x.desc.is_dense else x.desc.like()


def layouts(x: Value) -> Iterator[Desc]:
    """The candidate layouts for `x`: its own, then those that every kernel knows."""
    common = [channels_last(x.shape, x.dtype)] if x.ndim > 2 else []
    return iter(dict.fromkeys([dense_desc(x), *common, packed(x.shape, x.dtype)]))


def alias(x: Value, shape: Shape) -> Value:
    """The memory of a dense value, seen as a row-major array."""
    return x._replace(desc=packed(shape, x.dtype))


def is_movable(dtype: DType) -> bool:
    """Whether oneDNN moves this type unchanged. It would take int32 through float32."""
    return dtype in (FLOAT32, np.int8, np.uint8) or dtypes.is_bfloat16(dtype)


def can_reorder(source: Desc, target: Desc) -> bool:
    # To integers oneDNN rounds and saturates, where NumPy truncates and wraps.
    agrees = source.dtype == target.dtype or dtypes.is_floating(target.dtype)
    return agrees and all(desc.is_native and is_movable(desc.dtype) for desc in (source, target))


def _interleaves(source: Desc, target: Desc) -> bool:
    """oneDNN's reorder is several times slower from a few planes to pixels."""
    has_few_planes = source.is_default and source.ndim > 2 and 2 <= source.shape[1] <= 4
    is_wanted = has_few_planes and source != target == channels_last(source.shape, source.dtype)
    return is_wanted and is_movable(source.dtype)


def _outruns_onednn(source: Desc, target: Desc) -> bool:
    """Within one layout, ours needs no code generated, and is twice as fast on a slice. It is also
    faster from pixels of few channels.
    """
    rounds = source.dtype != target.dtype and any(
        map(dtypes.is_bfloat16, (source.dtype, target.dtype))
    )
    if rounds or source.is_opaque or target.is_opaque or source.blocks != target.blocks:
        return False
    if source.order == target.order:
        return True
    has_few_channels = not source.is_blocked and source.order[-1] == 1 and source.shape[1] <= 4
    return has_few_channels and target.shape[target.order[-1]] >= 32


def _view(x: Value, view: Array | None) -> Value | None:
    if view is None or view._desc is None:
        return None
    return Value(x.block, x.offset + view._offset, view._desc)


def _astype(inputs: list[Data], outputs: list[Data]) -> None:
    np.copyto(outputs[0], inputs[0], casting="unsafe")


_ASTYPE = HostKernel(_astype, "astype", "numpy")

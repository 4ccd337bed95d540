"""Makes one template of a graph's recordings at several sizes, and compares recordings."""

import pickle
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .._ir.dim import is_static
from .._ir.fields import parts, with_parts
from .._ir.op import Op, Spec
from .._native.errors import UnsupportedError
from .._ops.broadcast import Broadcast
from .._ops.copy import Cast, Copy
from .._ops.custom import CustomOp
from .._ops.rearrange import Pad
from .._ops.resize import Resize
from .._ops.views import Index, Reshape, Span
from .sizes import Size, fit
from .template import Literal, Recording, Ref, Template, TemplateConstant, TemplateStep

# Each does nothing where its result is like its input, so a network may leave it out there.
_OPTIONAL = (Broadcast, Cast, Copy, Index, Pad, Reshape, Resize)
_LONGEST_LITERAL = 16


class Mismatch(UnsupportedError):
    """No one graph serves all the sizes. The message says what is in the way."""


def outline(recording: Recording) -> list[type]:
    """What must be the same at every size."""
    kinds = (type(step.what) for step in recording.template.steps)
    return [kind for kind in kinds if issubclass(kind, Op) and kind not in _OPTIONAL]


def agree(a: Recording, b: Recording) -> bool:
    """Whether they compute the same results in the same way."""
    return a.template == b.template or _same(_essence(a), _essence(b))


def merge(recordings: Sequence[Recording], input_count: int) -> Template:
    """A template for those of the recordings that leave out the least. It is yet to be checked."""
    by_wiring: dict[object, list[Recording]] = {}
    for recording in recordings:
        steps, outputs = recording.template
        key = outputs, *((type(step.what), step.inputs) for step in steps)
        by_wiring.setdefault(key, []).append(recording)
    alike = max(by_wiring.values(), key=lambda group: (len(group[0].specs), len(group)))

    def axes_of(step: int, output: int) -> dict[tuple[int, ...], Size]:
        shapes = [recording.specs[step][output].shape for recording in alike]
        return {
            trials: Size("axis", (step, output, axis))
            for axis, trials in enumerate(zip(*shapes))
            if len(set(trials)) > 1 and is_static(trials)
        }

    of_inputs: dict[tuple[int, ...], Size] = {}
    earlier: dict[tuple[int, ...], Size] = {}
    merged = []
    for number, versions in enumerate(zip(*(recording.template.steps for recording in alike))):
        step, whats = versions[0], [version.what for version in versions]
        if not all(_same(step.what, what) for what in whats):
            own = {k: size for ref in step.inputs[::-1] for k, size in axes_of(*ref).items()}
            # The nearest arrays are tried first, but an input's axis stands for all that equal it.
            axes = own | earlier | own | of_inputs
            try:
                step = step._replace(what=_merged_step(whats, axes))
            except Mismatch:
                culprit = "a constant" if step.name is None else f"node {step.name!r}"
                raise Mismatch(f"{culprit} follows the size by no simple rule") from None
        merged.append(step)
        for output in range(len(alike[0].specs[number])):
            latest = axes_of(number, output)
            of_inputs = latest | of_inputs if number < input_count else of_inputs
            earlier = latest | earlier | latest
    return Template(tuple(merged), alike[0].template.outputs)


def _merged_step(whats: list[Any], axes: dict[tuple[int, ...], Size]) -> Any:
    if isinstance(whats[0], TemplateConstant):
        arrays = [constant.values for constant in whats]
        if not all(array.size for array in arrays):
            raise Mismatch
        is_uniform = all((array == array.flat[:1]).all() for array in arrays)
        if not is_uniform and arrays[0].size > _LONGEST_LITERAL:
            raise Mismatch
        count = 1 if is_uniform else _LONGEST_LITERAL
        whats = [Literal(a.shape, tuple(a.flat[:count].tolist()), a.dtype) for a in arrays]
    try:
        return _merged(whats, axes)
    except Mismatch:
        if not isinstance(whats[0], Reshape) or any(-1 in op.shape for op in whats):
            raise
    for axis in range(len(whats[0].shape)):
        with suppress(Mismatch):
            shapes = [(*op.shape[:axis], -1, *op.shape[axis + 1 :]) for op in whats]
            return Reshape(_merged(shapes, axes))
    raise Mismatch


def _merged(versions: Sequence[Any], axes: dict[tuple[int, ...], Size]) -> Any:
    first = versions[0]
    if all(_same(first, version) for version in versions):
        return first
    if all(type(n) is int or (type(n) is float and n.is_integer()) for n in versions):
        if (size := fit(list(map(int, versions)), axes)) is None:
            raise Mismatch
        return size
    fields = [parts(version) or () for version in versions]
    kinds = {(type(version), len(own)) for version, own in zip(versions, fields)}
    if len(kinds) > 1 or not fields[0]:
        raise Mismatch
    return with_parts(first, [_merged(column, axes) for column in zip(*fields)])


def _same(a: Any, b: Any) -> bool:
    """Equality, also of NaNs, and of the custom operators that a function makes on each call."""
    if a is b or a == b:
        return True
    if type(a) is not type(b) or isinstance(a, TemplateConstant):
        return False
    if isinstance(a, CustomOp):
        with suppress(Exception):
            return pickle.dumps(vars(a)) == pickle.dumps(vars(b))
    left, right = parts(a), parts(b)
    if left is None or right is None:
        return bool(a != a and b != b)
    return len(left) == len(right) and all(map(_same, left, right))


def _essence(recording: Recording) -> Template:
    """The template without its names, and without the steps that do nothing at this size."""
    kept: list[TemplateStep] = []
    moved: dict[Ref, Ref] = {}
    for number, (what, inputs, _) in enumerate(recording.template.steps):
        specs = recording.specs[number]
        if inputs and _does_nothing(what, recording.specs[inputs[0][0]][inputs[0][1]], specs[0]):
            moved[number, 0] = moved[inputs[0]]
        else:
            moved |= {(number, output): (len(kept), output) for output in range(len(specs))}
            kept.append(TemplateStep(what, tuple(moved[ref] for ref in inputs)))
    return Template(tuple(kept), tuple(moved[ref] for ref in recording.template.outputs))


def _does_nothing(what: object, x: Spec, y: Spec) -> bool:
    items = what.items if isinstance(what, Index) else ()
    reverses = any(isinstance(item, Span) and (item.step or 1) < 0 for item in items)
    resamples = isinstance(what, Resize) and not what.is_spatial
    return isinstance(what, _OPTIONAL) and x == y and not (reverses or resamples)

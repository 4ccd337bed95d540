"""Operators that users write in NumPy."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from .._ir.dispatch import apply
from .._ir.immutable import immutable, immutable_by_identity
from .._ir.op import FLOAT32, Call, Data, Gradients, Op, Spec, Tensor
from .._native.array import as_array, element_type
from .._native.dispatch import Traced
from .._native.errors import Error, ParameterError, ShapeError, UnsupportedError, blame
from .._native.indexing import integers
from .copy import store

__all__ = ["CustomOp"]


class CustomOp:
    """The base of an operator of your own. It sees plain NumPy arrays, and may keep state on self.

    Call an instance on arrays or symbols, with `out` and `req` as for any operator. An input
    that is left out, as ONNX allows, is None in all three methods.
    """

    __module__ = "mxdnn"

    def infer(self, *specs: Any) -> Any:
        """The result's shape and type, from the inputs' `.shape` and `.dtype`.

        Returns one of `specs` or a `(shape, dtype)` pair, or a list of those for several results.
        The default is one result like the first input.
        """
        return next(spec for spec in specs if spec is not None)

    def forward(self, *inputs: Any) -> Any:
        """Returns an array, or a tuple of arrays. The inputs are copies that it may keep."""
        raise UnsupportedError(f"{type(self).__name__} does not define forward()")

    def backward(self, out_grads: Any, inputs: Any, outputs: Any) -> Any:
        """Returns one gradient for each input, or None for zeros, given lists of arrays."""
        raise UnsupportedError(f"{type(self).__name__} does not define backward()")

    def __call__(self, *inputs: Any, out: Any = None, req: str = "write") -> Tensor:
        omitted = tuple(position for position, x in enumerate(inputs) if x is None)
        inputs = tuple(x for x in inputs if x is not None)
        if not inputs:
            raise ParameterError(f"{type(self).__name__}: expected at least one input")
        try:
            op = Custom(self, _count_results(self, inputs, omitted), omitted)
        except Error as error:
            raise blame(error, type(self).__name__) from error.__cause__
        if op.count == 1 or (out is None and req == "write"):
            return apply(op, *inputs, out=out, req=req)
        return tuple(store(op.name, apply(op, *inputs), inputs, out, req))


CustomOps: TypeAlias = Mapping[str, Callable[[dict[str, Any]], CustomOp]]
"""By the name that a model's file gives an operator, a function from a node's attributes."""


@immutable_by_identity
class Custom(Op):
    promotes = False
    is_pure = False

    user: CustomOp
    count: int = 1
    omitted: tuple[int, ...] = ()
    """The positions at which the user's methods are given None."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Custom)
            and other.user is self.user
            and (other.count, other.omitted) == (self.count, self.omitted)
        )

    def __hash__(self) -> int:
        return id(self.user)

    @property
    def name(self) -> str:  # type: ignore[override]
        return type(self.user).__name__

    @property
    def output_count(self) -> int:
        return self.count

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        if type(self.user).infer is CustomOp.infer:
            return inputs[:1]
        inputs = tuple(map(_in_integers, inputs))
        specs = _specs(self.user.infer(*_with_gaps(inputs, self.omitted)), inputs[0])
        if len(specs) != self.count:
            raise ShapeError(
                f"infer() gave {len(specs)} results, but at first it gave {self.count}"
            )
        return specs

    def reference(self, *inputs: Data) -> tuple[Data, ...]:
        copies = _with_gaps(map(np.array, inputs), self.omitted)
        results = _arrays("forward", self.user.forward(*copies))
        specs = self.infer(*(Spec(array.shape, array.dtype) for array in inputs))
        for result, spec in zip(results, specs):
            if result.dtype.kind in "fc" and not np.can_cast(result.dtype, spec.dtype, "same_kind"):
                raise ParameterError(
                    f"forward() returned {result.dtype}, but infer() gave {spec.dtype}"
                )
        return results

    def gradient(self, call: Call, *dys: Tensor) -> Gradients:
        op = CustomGradient(self, len(call.inputs))
        gradients = apply(op, *call.inputs, *call.outputs, *dys)
        return gradients if op.count > 1 else [gradients]


@immutable
class CustomGradient(Op):
    """Takes the inputs, the results, and the results' gradients."""

    promotes = False
    is_pure = False

    forward: Custom
    count: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.forward.name}.backward"

    @property
    def output_count(self) -> int:
        return self.count

    def infer(self, *arrays: Spec) -> tuple[Spec, ...]:
        return arrays[: self.count]

    def reference(self, *arrays: Data) -> tuple[Data, ...]:
        copies, results = [np.array(array) for array in arrays], self.forward.count
        inputs = _with_gaps(copies[: self.count], self.forward.omitted)
        outputs = copies[self.count : -results]
        gradients = self.forward.user.backward(copies[-results:], inputs, outputs)
        gradients = gradients if isinstance(gradients, list | tuple) else [gradients]
        if len(gradients) != len(inputs):
            raise ShapeError(f"returned {len(gradients)} gradients for {len(inputs)} inputs")
        gradients = [g for g, x in zip(gradients, inputs) if x is not None]
        filled = [np.zeros_like(x) if g is None else g for g, x in zip(gradients, arrays)]
        return _arrays("backward", tuple(filled))


def _in_integers(spec: Spec) -> Spec:
    """A user's `infer` is not expected to take free sizes, so each becomes a guard."""
    return spec._replace(shape=tuple(map(int, spec.shape)))


def _with_gaps(items: Iterable[Any], omitted: tuple[int, ...]) -> list[Any]:
    result = list(items)
    for position in omitted:
        result.insert(position, None)
    return result


def _arrays(method: str, returned: Any) -> tuple[Data, ...]:
    listed = isinstance(returned, list) and all(isinstance(r, np.ndarray) for r in returned)
    arrays = tuple(
        map(np.asarray, returned if listed or isinstance(returned, tuple) else [returned])
    )
    if any(array.dtype.kind in "OSU" for array in arrays):
        raise ParameterError(f"{method}() returned {returned!r:.60}, expected arrays of numbers")
    return arrays


def _specs(answer: Any, first: Spec) -> tuple[Spec, ...]:
    def one(item: Any) -> Spec:
        if hasattr(item, "shape") and hasattr(item, "dtype"):
            return Spec(integers("shape", item.shape), element_type(item.dtype))
        if _is_shape(item):
            return Spec(integers("shape", item), first.dtype)
        is_pair = isinstance(item, tuple | list) and len(item) == 2 and _is_shape(item[0])
        if is_pair and not isinstance(item[1], tuple | list):
            return Spec(integers("shape", item[0]), element_type(item[1]))
        raise ParameterError(f"infer() returned {answer!r:.80}, expected (shape, dtype) pairs")

    try:
        return (one(answer),)
    except ParameterError:
        if not isinstance(answer, tuple | list):
            raise
    return tuple(map(one, answer))


def _is_shape(item: Any) -> bool:
    return isinstance(item, tuple | list) and all(isinstance(n, int | np.integer) for n in item)


def _count_results(user: CustomOp, inputs: tuple[Any, ...], omitted: tuple[int, ...]) -> int:
    """A symbol may have no shape yet, so `infer` is then asked about some likely ones."""
    if type(user).infer is CustomOp.infer:
        return 1
    if not any(isinstance(item, Traced) for item in inputs):
        specs = [Spec(array.shape, array.dtype) for array in map(as_array, inputs)]
        return len(_specs(user.infer(*_with_gaps(specs, omitted)), specs[0]))
    known = [getattr(item, "_spec", None) for item in inputs]
    for ndim in (4, 2, 1, 3, 5):
        with suppress(Exception):
            specs = [_in_integers(spec) if spec else Spec((12,) * ndim, FLOAT32) for spec in known]
            return len(_specs(user.infer(*_with_gaps(specs, omitted)), specs[0]))
    return 1

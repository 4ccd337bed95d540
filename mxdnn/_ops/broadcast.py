"""NumPy's broadcasting, and its gradient."""

from itertools import zip_longest

import numpy as np

from .._ir.dim import Dim, broadcast
from .._ir.guards import mismatch, provably
from .._ir.immutable import immutable
from .._ir.op import Call, Data, Gradients, Op, Shape, Spec, Tensor
from .._native.errors import ShapeError


def broadcast_shape(a: Shape, b: Shape) -> Shape:
    if a == b or not b:
        return a
    pairs = list(zip_longest(a[::-1], b[::-1], fillvalue=1))[::-1]
    if any(_clash(m, n) for m, n in pairs):
        raise ShapeError(f"shapes {a} and {b} cannot be broadcast together")
    return tuple(broadcast(m, n) for m, n in pairs)


def _clash(m: int, n: int) -> bool:
    """Two free axes are left to be checked once they are known, since either may be 1."""
    if 1 in (m, n) or type(m) is type(n) is Dim:
        return False
    stretching = [size for size in (m, n) if isinstance(size, Dim) and provably(size <= 1)]
    return mismatch(stretching[0], 1) if stretching else mismatch(m, n)


@immutable
class Broadcast(Op):
    name = "broadcast"
    promotes = False

    shape: Shape

    def infer(self, x: Spec) -> Spec:
        return Spec(broadcast_shape(x.shape, self.shape), x.dtype)

    def reference(self, x: Data) -> Data:
        return np.broadcast_to(x, broadcast_shape(x.shape, self.shape))

    def gradient(self, call: Call, dy: Tensor) -> Gradients:
        return [sum_to(dy, call.inputs[0].shape)]


def sum_to(dy: Tensor, shape: Shape) -> Tensor:
    """The gradient of broadcasting an array of `shape`."""
    if dy.shape == shape:
        return dy
    aligned = (1,) * (dy.ndim - len(shape)) + shape
    axes = [axis for axis, size in enumerate(aligned) if size != dy.shape[axis]]
    return dy.sum(axes, keepdims=True).reshape(shape)

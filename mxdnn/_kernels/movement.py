"""Operators that only move elements. A view costs nothing where the layout allows it."""

from .._native import indexing
from .._native.errors import Declined
from .._native.index_map import IndexMap
from .._native.layout import packed
from .._ops.broadcast import Broadcast, broadcast_shape
from .._ops.copy import Cast, Copy
from .._ops.rearrange import DepthToSpace, Reindex
from .._ops.views import Index, Reshape, Transpose
from .._plan.builder import Builder
from .._plan.emitter import dense_desc
from .._plan.steps import Value
from .registry import kernel


@kernel(Reshape)
def reshape(plan: Builder, op: Reshape, x: Value) -> Value:
    return plan.reshape(x, op.infer(x.spec).shape)


@kernel(Transpose)
def transpose(plan: Builder, op: Transpose, x: Value) -> Value:
    return plan.transpose(x, indexing.permutation(op.axes, x.ndim))


@kernel(Index)
def index(plan: Builder, op: Index, x: Value) -> Value:
    return plan.index(x, op.selectors(x.shape))


@kernel(Broadcast)
def broadcast(plan: Builder, op: Broadcast, x: Value) -> Value:
    return plan.broadcast(x, broadcast_shape(x.shape, op.shape))


@kernel(Cast)
def cast(plan: Builder, op: Cast, x: Value) -> Value:
    return plan.cast(x, op.dtype)


@kernel(Copy)
def copy(plan: Builder, op: Copy, x: Value) -> Value:
    y = plan.new(dense_desc(x))
    plan.copy(x, y, plan.task)
    return y


@kernel(Reindex)
def remap(plan: Builder, op: Reindex, x: Value) -> Value:
    if not x.size:
        raise Declined("the input is empty")
    maps = op.index_maps(x.shape)
    return x if all(map(IndexMap.is_whole, maps, x.shape)) else plan.remap(x, maps, op.fill)


@kernel(DepthToSpace)
def depth_to_space(plan: Builder, op: DepthToSpace, x: Value) -> Value:
    x = plan.unblocked(x)
    shape, axes = op.unfolded(x.shape)
    source = plan.transpose(plan.reshape(x, shape), axes)
    y = plan.new(packed(op.infer(x.spec).shape, x.dtype, x.desc.order))
    plan.copy(source, plan.reshape(y, source.shape), plan.task)
    return y

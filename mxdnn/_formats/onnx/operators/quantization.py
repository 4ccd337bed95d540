"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

from typing import Any

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.guards import mismatch
from ...._ir.op import FLOAT32, Tensor
from ...._ir.quantization import BYTES
from ...._ir.symbol import Symbol, trace
from ...._native.errors import ParameterError, ShapeError
from ...._ops.arguments import along, axis_of
from ...._ops.broadcast import Broadcast
from ...._ops.quantize import (
    Dequantize,
    DequantizeBy,
    DynamicQuantize,
    Quantize,
    QuantizeBy,
    dequantize,
    quantize,
)
from ..arguments import element_type, one_of, sliced
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports

_INTEGERS = "uint8", "int8", "uint16", "int16", "int32"


def spread(factor: Symbol, x: Symbol, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, shaped to broadcast to `x`."""
    if factor.size == 1 and not block_size:
        return factor.reshape(()) if factor.ndim else factor
    axis = axis_of(x.shape, axis)
    if not block_size:
        if mismatch(factor.shape, (x.shape[axis],)):
            raise ShapeError(
                f"scales or zero points of shape {factor.shape} do not fit axis={axis} of {x.shape}"
            )
        return factor.reshape(along(0, x.ndim - axis))
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if block_size < 0 or mismatch(
        factor.shape, (*before, blocks := -(-size // block_size), *after)
    ):
        raise ShapeError(
            f"scales or zero points of shape {factor.shape} do not fit block_size={block_size} on "
            f"axis={axis} of {x.shape}"
        )
    if blocks == 1:
        return factor
    repeated = Broadcast((*before, blocks, block_size, *after))
    factor = apply(repeated, factor.reshape(*before, blocks, 1, *after))
    return sliced(factor.reshape(*before, blocks * block_size, *after), {axis: slice(size)})


@imports("QuantizeLinear", constants=(1, 2))
@imports("QuantizeLinear", domain="com.microsoft", constants=(1, 2))
def quantize_linear(
    x: Symbol,
    scale: Symbol,
    zero_point: Symbol | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns only 8-bit floats
) -> Tensor:
    one_of("precision", precision, 0, 1)
    if zero_point is None:
        zero = np.zeros((), element_type(output_dtype or 2, "the result"))
    else:
        zero = spread(zero_point, x, axis, block_size)
    one_of("the result's dtype", zero.dtype.name, *_INTEGERS)
    return quantize(x.astype(FLOAT32), spread(scale, x, axis, block_size).astype(FLOAT32), zero)


@imports("DequantizeLinear", weights=(0,), constants=(1, 2))
@imports("DequantizeLinear", domain="com.microsoft", weights=(0,), constants=(1, 2))
def dequantize_linear(
    q: Symbol,
    scale: Symbol,
    zero_point: Symbol | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    one_of("output_dtype", output_dtype, 0, 1, 10)
    one_of("the input's dtype", q.dtype.name, *_INTEGERS)
    zero = None if zero_point is None else spread(zero_point, q, axis, block_size)
    return dequantize(q, spread(scale, q, axis, block_size).astype(FLOAT32), zero)


@exports(Dequantize, Quantize)
def _write_qdq(graph: GraphBuilder, op: Quantize | Dequantize, x: ValueInfo) -> str:
    qparams = op.qparams
    scales, zero_points = np.broadcast_arrays(qparams.scales, qparams.zero_points)
    along_axis = {} if qparams.axis is None or scales.size == 1 else {"axis": qparams.axis}
    shape = (-1,) if along_axis else ()
    return graph.add(
        "QuantizeLinear" if isinstance(op, Quantize) else "DequantizeLinear",
        graph.cast(x, FLOAT32) if isinstance(op, Quantize) else x,
        graph.constant(scales.reshape(shape), FLOAT32),
        graph.constant(zero_points.reshape(shape), np.dtype(qparams.dtype)),
        **along_axis,
    )


@exports(DequantizeBy, QuantizeBy)
def _write_qdq_by(
    graph: GraphBuilder,
    op: QuantizeBy | DequantizeBy,
    x: ValueInfo,
    scale: ValueInfo,
    zero: ValueInfo,
) -> Any:
    """The other forms need a later opset, so they are written as arithmetic."""
    if zero.dtype not in BYTES or scale.ndim or zero.ndim:
        return NotImplemented
    kind = "QuantizeLinear" if isinstance(op, QuantizeBy) else "DequantizeLinear"
    return graph.add(kind, x, scale, zero)


@imports("DynamicQuantizeLinear", outputs=3)
def dynamic_quantize_linear(x: Symbol) -> list[Symbol]:
    if x.dtype != FLOAT32:
        raise ParameterError(f"the input has dtype {x.dtype}, expected float32")
    return trace(DynamicQuantize(), [x])


@exports(DynamicQuantize)
def _write_dynamic_quantize(graph: GraphBuilder, op: DynamicQuantize, x: ValueInfo) -> list[str]:
    return graph.add_several("DynamicQuantizeLinear", [x], 3)

"""QuantizeLinear and DequantizeLinear."""

from typing import Any

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.op import FLOAT32, Data, Tensor
from ...._ir.quantization import QuantParams
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError
from ...._ops.arguments import axis_of
from ...._ops.quantize import Dequantize, Quantize
from ..arguments import element_type, listed, one_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports


def _qparams(x: Symbol, dtype: Any, scale: Data, zero_point: Data | None, axis: int) -> QuantParams:
    zero_points = listed(zero_point) or [0] * scale.size
    if len(zero_points) != scale.size:
        raise ParameterError(f"it has {scale.size} scales and {len(zero_points)} zero points")
    per_axis = None if scale.size == 1 else axis_of(x.shape, axis)
    return QuantParams(dtype, tuple(listed(scale)), tuple(zero_points), per_axis)


@imports("QuantizeLinear", static="scale zero_point")
def _quantize_linear(
    x: Symbol,
    scale: Data,
    zero_point: Data | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # concerns only 8-bit floats
) -> Tensor:
    one_of("block_size", block_size, 0)
    one_of("precision", precision, 0, 1)
    dtype = (
        element_type(output_dtype or 2, "the result") if zero_point is None else zero_point.dtype
    )
    one_of("the result's dtype", dtype.name, "uint8", "int8")
    return apply(Quantize(_qparams(x, dtype, scale, zero_point, axis)), x.astype(scale.dtype))


@imports("DequantizeLinear", static="scale zero_point", weights=(0,))
def _dequantize_linear(
    q: Symbol,
    scale: Data,
    zero_point: Data | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    one_of("block_size", block_size, 0)
    one_of("output_dtype", output_dtype, 0, 1, 10)
    one_of("the input's dtype", q.dtype.name, "uint8", "int8", "int32")
    return apply(Dequantize(_qparams(q, q.dtype, scale, zero_point, axis)), q)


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

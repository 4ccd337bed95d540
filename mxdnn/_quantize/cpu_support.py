"""Says once that a precision would be no faster on this CPU."""

from .._native.cpu_info import CPU
from .._native.errors import FallbackWarning, warn

_LACKS = {
    "bfloat16": None if CPU.multiplies_bfloat16 else "has no bfloat16 instructions",
    "int16": None if CPU.int16_is_faster else "multiplies 16-bit integers no faster than floats",
}


def warn_if_unsupported(precision: str) -> None:
    if lack := _LACKS.pop(precision, None):
        warn(
            f"precision={precision!r}: this CPU ({CPU.isa}) {lack}, "
            "so the model runs in float32. For more speed, try mxdnn.quantize.",
            FallbackWarning,
        )

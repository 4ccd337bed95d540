# Makes csrc/core/epilogue.h's struct from a post_ops.KernelEpilogue.

from libc.string cimport memset

from . cimport csrc
from .csrc cimport mx_affine, mx_clamp, mx_epilogue


cdef inline mx_epilogue as_epilogue(epilogue) except *:
    cdef mx_epilogue made
    memset(&made, 0, sizeof(made))
    if epilogue.activation is not None:
        name, made.activation.alpha, made.activation.beta = epilogue.activation
        made.activation.function = {
            "elu": csrc.MX_ELU, "gelu_erf": csrc.MX_GELU, "gelu_tanh": csrc.MX_GELU_TANH,
            "hardsigmoid": csrc.MX_HARD_SIGMOID, "hardswish": csrc.MX_HARD_SWISH,
            "logistic": csrc.MX_SIGMOID, "mish": csrc.MX_MISH, "swish": csrc.MX_SWISH,
            "tanh": csrc.MX_TANH,
        }[name]
    made.has_addend = epilogue.addend is not None
    made.before_addend = _as_clamp(epilogue.before_addend)
    made.after_addend = _as_clamp(epilogue.after_addend)
    made.addend_affine, made.output = _as_affine(epilogue.addend), _as_affine(epilogue.output)
    return made


cdef inline mx_clamp _as_clamp(clamp) except *:
    cdef mx_clamp made
    made.applies = clamp is not None
    made.slope, made.low, made.high = clamp or (1, 0, 0)
    return made


cdef inline mx_affine _as_affine(affine) except *:
    cdef mx_affine made
    made.scale, made.shift = affine or (1, 0)
    return made

"""The kernels of csrc/kernels/attention and normalize/row_norm.h, which give their operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc, packed

from .cpu_info import CPU
from .gemm import MOST_SCALED_DEPTH, product_code

cdef extern from "kernels/attention/attention.h" nogil:
    ctypedef struct mx_head_strides:
        int64_t batch, head, row

    ctypedef struct mx_attention:
        int instructions, workers, product
        int64_t batch, heads, queries, keys, depth, value_depth, group
        mx_head_strides q, k, v, mask, result
        float scale
        bint has_mask, is_causal, is_safe

    int64_t mx_attention_worker_bytes(const mx_attention *)
    int mx_attention_routine(const void *, char **, int)

cdef extern from "kernels/normalize/row_norm.h" nogil:
    """
    #define mx_row_norm_for(instructions) MX_CHOOSE(mx_row_norm_routine, instructions)
    """
    ctypedef struct mx_row_norm:
        int64_t rows, length
        float eps
        bint is_centred, has_gamma, has_beta

    mx_routine mx_row_norm_for(int instructions)


def has_dense_rows(Desc desc not None):
    """Whether floats lie side by side along the last axis, with plain strides along the others."""
    cdef int last = desc.layout.ndim - 1
    if desc.is_blocked or desc.is_opaque or desc.dtype != "float32":
        return False
    is_aligned = not any([desc.layout.strides[axis] % 4 for axis in range(last)])
    return is_aligned and (desc.layout.shape[last] == 1 or desc.layout.strides[last] == 4)


cdef mx_head_strides strides_of(Desc desc, tuple shape) except *:
    """Its first three axes may broadcast to `shape`."""
    fits = [n in (1, wanted) for n, wanted in zip(desc.shape, shape, strict=True)]
    if not has_dense_rows(desc) or not all(fits) or desc.shape[3] != shape[3]:
        raise SystemError(f"attention cannot read {desc} as {shape}")
    batch, head, row = [desc.layout.strides[i] // 4 * (desc.shape[i] > 1) for i in range(3)]
    return mx_head_strides(batch, head, row)


cdef class AttentionRoutine(Kernel):
    cdef mx_attention attention
    cdef readonly Desc scratch

    def __init__(self, Desc q not None, Desc k not None, Desc v not None, Desc mask,
                 Desc result not None, float scale, bint is_causal, bint is_safe, int workers,
                 bint in_int16):
        cdef mx_attention *it = &self.attention
        it.batch, it.heads, it.queries, it.value_depth = result.shape
        _, shared, it.keys, it.depth = k.shape
        it.group, it.has_mask = -(-it.heads // shared), mask is not None
        it.q = strides_of(q, (it.batch, it.heads, it.queries, it.depth))
        it.k = strides_of(k, (it.batch, shared, it.keys, it.depth))
        it.v = strides_of(v, (it.batch, shared, it.keys, it.value_depth))
        it.result = strides_of(result, result.shape)
        if it.has_mask:
            it.mask = strides_of(mask, (it.batch, it.heads, it.queries, it.keys))
        it.scale, it.is_causal, it.is_safe = scale, is_causal, is_safe
        it.instructions, it.workers = CPU.instructions, workers
        it.product = product_code("int16" if in_int16 else "floats")
        if in_int16 and it.depth > MOST_SCALED_DEPTH:
            raise SystemError(f"{q} is too deep for int16")

        self.scratch = packed((workers * mx_attention_worker_bytes(it),), "uint8")
        self.routine, self.parameters = <mx_routine>mx_attention_routine, it
        self.impl = f"mxdnn:attention{'_int16' * in_int16}_{CPU.kernel_variant}"
        self.key = self.impl, q, k, v, mask, result, scale, is_causal, is_safe


cdef class RowNormRoutine(Kernel):
    """`vectors` counts gamma and beta."""

    cdef mx_row_norm norm

    def __init__(self, int64_t rows, int64_t length, float eps, bint is_centred, int vectors):
        self.norm = mx_row_norm(rows, length, eps, is_centred, vectors > 0, vectors > 1)
        self.routine, self.parameters = mx_row_norm_for(CPU.instructions), &self.norm
        self.impl = "mxdnn:row_norm"
        self.key = self.impl, rows, length, eps, is_centred, vectors

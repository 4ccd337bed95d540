"""Kernels, which do a step's work: a oneDNN primitive, a routine from csrc/, or Python."""

from . cimport csrc, dnnl
from .buffer cimport Footprint, require_headroom
from .keys cimport exact
from .layout cimport Desc, desc_of_md
from .runtime cimport check

from enum import IntEnum
from weakref import WeakValueDictionary

from .errors import Declined, Error
from .locks import fork_safe_lock
from .post_ops import Accumulate, Eltwise, Scaled

cdef extern from "dnnl.h":
    ctypedef void *const_pd_t "const_dnnl_primitive_desc_t"
    dnnl_status_t dnnl_primitive_get_primitive_desc(dnnl_primitive_t, const_pd_t *)

OFFSET_LIMIT = 2**31  # an x86 instruction holds a signed offset of 32 bits

cdef bint has_failed = False  # on a caller's own thread, which can then generate no more code
cdef object primitives = WeakValueDictionary()

# Held while oneDNN describes or generates a kernel, which it does without the GIL. A child that was
# forked meanwhile would find oneDNN's own locks taken for ever.
cdef object creating = fork_safe_lock()

# What oneDNN keeps for a primitive: its code and its description. That of a brgemm matrix product
# has room for every kernel that it might need.
cdef size_t PRIMITIVE_BYTES = 64 << 10, BRGEMM_MATMUL_BYTES = 320 << 10


class Role(IntEnum):
    """What an operand is to a primitive."""

    SRC = dnnl.DNNL_ARG_SRC
    SRC_1 = dnnl.DNNL_ARG_SRC_1
    MULTIPLE_SRC = dnnl.DNNL_ARG_MULTIPLE_SRC
    WEIGHTS = dnnl.DNNL_ARG_WEIGHTS
    BIAS = dnnl.DNNL_ARG_BIAS
    MEAN = dnnl.DNNL_ARG_MEAN
    VARIANCE = dnnl.DNNL_ARG_VARIANCE
    SCALE = dnnl.DNNL_ARG_SCALE
    SHIFT = dnnl.DNNL_ARG_SHIFT
    DST = dnnl.DNNL_ARG_DST
    WORKSPACE = dnnl.DNNL_ARG_WORKSPACE
    SCRATCHPAD = dnnl.DNNL_ARG_SCRATCHPAD
    SCALES = dnnl.DNNL_ARG_ATTR_SCALES
    ZERO_POINT = dnnl.DNNL_ARG_ATTR_ZERO_POINTS
    DIFF_SRC = dnnl.DNNL_ARG_DIFF_SRC
    DIFF_DST = dnnl.DNNL_ARG_DIFF_DST
    DIFF_WEIGHTS = dnnl.DNNL_ARG_DIFF_WEIGHTS
    DIFF_BIAS = dnnl.DNNL_ARG_DIFF_BIAS
    DIFF_SCALE = dnnl.DNNL_ARG_DIFF_SCALE
    DIFF_SHIFT = dnnl.DNNL_ARG_DIFF_SHIFT


cdef dict ALGORITHMS = {
    "abs": dnnl.dnnl_eltwise_abs,
    "clip": dnnl.dnnl_eltwise_clip_v2,
    "elu": dnnl.dnnl_eltwise_elu,
    "exp": dnnl.dnnl_eltwise_exp,
    "gelu_erf": dnnl.dnnl_eltwise_gelu_erf,
    "gelu_tanh": dnnl.dnnl_eltwise_gelu_tanh,
    "hardsigmoid": dnnl.dnnl_eltwise_hardsigmoid,
    "hardswish": dnnl.dnnl_eltwise_hardswish,
    "linear": dnnl.dnnl_eltwise_linear,
    "log": dnnl.dnnl_eltwise_log,
    "logistic": dnnl.dnnl_eltwise_logistic,
    "mish": dnnl.dnnl_eltwise_mish,
    "relu": dnnl.dnnl_eltwise_relu,
    "soft_relu": dnnl.dnnl_eltwise_soft_relu,
    "sqrt": dnnl.dnnl_eltwise_sqrt,
    "square": dnnl.dnnl_eltwise_square,
    "swish": dnnl.dnnl_eltwise_swish,
    "tanh": dnnl.dnnl_eltwise_tanh,
    "add": dnnl.dnnl_binary_add,
    "subtract": dnnl.dnnl_binary_sub,
    "multiply": dnnl.dnnl_binary_mul,
    "divide": dnnl.dnnl_binary_div,
    "maximum": dnnl.dnnl_binary_max,
    "minimum": dnnl.dnnl_binary_min,
    "pool_max": dnnl.dnnl_pooling_max,
    "pool_avg": dnnl.dnnl_pooling_avg_exclude_padding,
    "pool_avg_with_padding": dnnl.dnnl_pooling_avg_include_padding,
    "resize_linear": dnnl.dnnl_resampling_linear,
    "softmax": dnnl.dnnl_softmax_accurate,
    "log_softmax": dnnl.dnnl_softmax_log,
}


cdef int algorithm(str name) except -1:
    return ALGORITHMS[name]


cdef class Kernel:
    """`impl` is the name that profiles show. Kernels with equal `key`s compute the same thing."""

    cdef int compile(self) except -1:
        """Gets ready to run. Candidates that are turned down never pay for this."""
        return 0


cdef class HostKernel(Kernel):
    """Calls `function(inputs, outputs)` with two lists of NumPy arrays."""

    cdef readonly object function

    def __init__(self, function, key, str impl):
        self.function, self.key, self.impl = function, key, impl


cdef class Primitive(Kernel):
    """Owns a primitive and its description. `create` makes one, with a function of `primitives`."""

    def __init__(self, post_ops=()):
        self.descs = {}
        check(dnnl.dnnl_primitive_attr_create(&self.attr))
        # With oneDNN's own scratchpad, one primitive on two threads gives wrong numbers.
        check(dnnl.dnnl_primitive_attr_set_scratchpad_mode(
            self.attr, dnnl.dnnl_scratchpad_mode_user))
        # Otherwise ONEDNN_DEFAULT_FPMATH_MODE could turn float32 into bfloat16.
        check(dnnl.dnnl_primitive_attr_set_fpmath_mode(self.attr, dnnl.dnnl_fpmath_mode_strict))
        check(dnnl.dnnl_post_ops_create(&self.post_ops))
        for op in post_ops:
            if isinstance(op, Eltwise):
                check(dnnl.dnnl_post_ops_append_eltwise(
                    self.post_ops, algorithm(op.algorithm), op.alpha, op.beta))
            elif isinstance(op, Accumulate):
                check(dnnl.dnnl_post_ops_append_sum(self.post_ops, op.scale, op.zero_point, 0))
            elif isinstance(op, Scaled):
                check(dnnl.dnnl_primitive_attr_set_scales_mask(self.attr, op.role, op.mask))
            else:
                check(dnnl.dnnl_primitive_attr_set_zero_points_mask(self.attr, op.role, 0))
        check(dnnl.dnnl_primitive_attr_set_post_ops(self.attr, self.post_ops))

    def __dealloc__(self):
        if self.primitive == NULL:
            dnnl.dnnl_primitive_desc_destroy(self.pd)
        dnnl.dnnl_primitive_destroy(self.primitive)
        dnnl.dnnl_primitive_attr_destroy(self.attr)
        dnnl.dnnl_post_ops_destroy(self.post_ops)

    cdef Primitive described(self, dnnl_status_t status):
        cdef const char *name
        check(status)
        check(dnnl.dnnl_primitive_desc_query(self.pd, dnnl.dnnl_query_impl_info_str, 0, &name))
        self.impl = name.decode()
        return self

    cdef int compile(self) except -1:
        if self.primitive == NULL:
            with creating:
                if self.primitive == NULL:
                    self.generate()
        return 0

    cdef int generate(self) except -1:
        global has_failed
        cdef dnnl_primitive_t primitive = NULL
        cdef const_pd_t own
        cdef dnnl_status_t status
        cdef bint is_isolated = self.is_huge or has_failed
        require_headroom()
        self.footprint = Footprint(
            BRGEMM_MATMUL_BYTES if "brg_matmul" in self.impl else PRIMITIVE_BYTES)
        with nogil:
            status = csrc.mx_create_primitive(&primitive, self.pd, self.threads, is_isolated)
        has_failed |= status != dnnl.dnnl_success and not self.is_huge
        check(status)
        # The primitive has its own copy of the description, so ours would double the memory.
        check(dnnl_primitive_get_primitive_desc(primitive, &own))
        dnnl.dnnl_primitive_desc_destroy(self.pd)
        self.primitive, self.pd = primitive, <pd_t>own
        return 0

    def desc(self, int role):
        """The descriptor that the primitive wants for a role, or None if it needs no memory."""
        cdef dnnl.const_md_t md
        if role not in self.descs:
            md = dnnl.dnnl_primitive_desc_query_md(self.pd, dnnl.dnnl_query_exec_arg_md, role)
            needed = md != NULL and dnnl.dnnl_memory_desc_get_size(md) > 0
            self.descs[role] = desc_of_md(md) if needed else None
        return self.descs[role]


def create(int threads, describe, *arguments):
    """`describe(*arguments)`, for a primitive that will always run on `threads` threads.

    All steps and plans that ask for the same primitive share one.
    """
    key = describe, exact(arguments)
    cdef Primitive primitive = primitives.get((threads, key))
    if primitive is not None:
        return primitive
    require_headroom()
    cdef int callers_threads = csrc.omp_get_max_threads()
    csrc.omp_set_num_threads(threads)
    try:
        with creating:
            primitive = describe(*arguments)
    finally:
        csrc.omp_set_num_threads(callers_threads)
    primitive.threads, primitive.key = threads, key
    primitive.is_huge = any([isinstance(x, Desc) and x.nbytes >= OFFSET_LIMIT for x in arguments])
    if primitive.is_huge:
        # Only generating the code shows whether it fails, and later there would be no other path.
        try:
            primitive.compile()
        except Error as error:
            raise Declined(f"{primitive.impl} does not take arrays this large") from error
    primitives[threads, key] = primitive
    return primitive

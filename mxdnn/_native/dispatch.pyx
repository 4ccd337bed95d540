"""The path of an eager call: check `out` and `req`, build a key, find the plan, run it."""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from .array cimport Array, as_array
from .layout cimport Desc
from .plan cimport Plan, Cache
from .runtime cimport thread_count

import numpy as np

from . import context
from .errors import Error, ParameterError, blame

cnp.import_array()

cdef object settings = context.settings
cdef object numpy_scalar = np.generic
cdef tuple REQUESTS = ("write", "add", "inplace", "null")
cdef int DEEPEST_PARAMETER = 4


cdef class Traced:
    """Stands for an array in a graph. An operator that is given one calls its `_trace`."""


class Uncacheable(Exception):
    pass


cdef object typed(value, int depth):
    """A key that tells apart what Python calls equal: 1, 1.0 and True."""
    cdef double real
    cdef int64_t bits
    if is_its_own_key(value, depth):
        return value
    kind = type(value)
    if (kind is tuple or kind is list) and depth < DEEPEST_PARAMETER:
        return tuple([typed(item, depth + 1) for item in value])
    if kind is bool:
        return kind, value
    if kind is float:
        real = value
        memcpy(&bits, &real, sizeof(bits))
        return kind, bits
    if isinstance(value, numpy_scalar) or kind is cnp.ndarray and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    raise Uncacheable


cdef bint is_its_own_key(value, int depth) noexcept:
    if type(value) is not tuple or depth >= DEEPEST_PARAMETER:
        return type(value) is int or type(value) is str or value is None
    for item in <tuple>value:
        if not is_its_own_key(item, depth + 1):
            return False
    return True


cpdef Array as_output(out, req, inputs):
    """`out` as an array that may be written as `req` asks, or None if there is to be none."""
    cdef Array target
    if not isinstance(req, str) or req not in REQUESTS:
        raise ParameterError(f"req={req!r}, expected one of {', '.join(REQUESTS)}")
    if out is None:
        if req != "write":
            raise ParameterError(f"req={req!r} needs an array as out, but out=None")
        return None
    if not isinstance(out, Array) and not cnp.PyArray_Check(out):
        raise ParameterError(
            f"out is a {type(out).__name__}, expected a LayoutArray or a NumPy array")
    target = as_array(out)
    if not (target.buffer.writable if target is out else cnp.PyArray_ISWRITEABLE(out)):
        raise ParameterError("out is read-only")
    if req == "inplace":
        if not any([item is out or target.is_same_view(as_array(item)) for item in inputs]):
            raise ParameterError("req='inplace', but out is not the first input")
    return target


def itself(op):
    return op


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Signature:
    """All that an eager call's plan depends on. A tuple would do, but is slower to hash."""

    cdef object parse, identity, out, options
    cdef list descs
    cdef unsigned steady
    cdef int threads
    cdef bint accumulate
    cdef Py_hash_t hash

    cdef int describe(self, parse, identity, list arrays, out, bint accumulate) except -1:
        cdef Array array
        cdef Desc desc
        cdef Py_ssize_t index
        cdef size_t mixed = <size_t>hash(identity) ^ <size_t>hash(parse)
        self.parse, self.identity, self.out, self.accumulate = parse, identity, out, accumulate
        self.threads, self.options, self.descs = thread_count(), get_value(settings), []
        for index in range(len(arrays)):
            array = <Array>arrays[index]
            desc = array._desc
            if desc is None or desc.has_padding:
                desc = array._operand_desc()
            self.descs.append(desc)
            mixed = mixed * 1000003 ^ <size_t>hash(desc.key)
            # Weights are never the first input, so whether that one is steady does not matter.
            if 0 < index < 32 and array.buffer.is_steady() and desc is array._desc:
                self.steady |= 1u << index
        self.hash = (mixed if out is None else mixed ^ <size_t>hash(out)) >> 1
        return 0

    def __hash__(self):
        return self.hash

    def __eq__(self, Signature other not None):
        return (
            self.parse is other.parse and self.steady == other.steady
            and self.threads == other.threads and self.accumulate == other.accumulate
            and self.descs == other.descs and self.identity == other.identity
            and (self.out is other.out or self.out == other.out)
            and (self.options is other.options or self.options == other.options)
        )


@cython.final
cdef class Dispatcher:
    """On a miss it calls `planner(op, descs, steady, out_desc, accumulate)`."""

    cdef public object planner
    cdef readonly Cache plans

    def __init__(self, Py_ssize_t limit):
        self.plans = Cache(limit)

    def call(self, str name, parse, tuple inputs, tuple parameters, out, req):
        """Applies the operator `parse(*parameters)`. Several outputs come as a tuple."""
        try:
            identity = typed(parameters, 0)
        except Uncacheable:
            identity = None
        return self.dispatch(name, parse, parameters, identity, inputs, out, req)

    def apply(self, op, *inputs, out=None, req="write"):
        """Applies an operator that is parsed already."""
        return self.dispatch(op.name, itself, (op,), op if op.is_pure else None, inputs, out, req)

    cdef object dispatch(self, str name, parse, tuple parameters, identity, tuple inputs, out, req):
        try:
            for item in inputs:
                if isinstance(item, Traced):
                    return item._trace(parse(*parameters), inputs, out, req)
            return self.run(parse, parameters, identity, inputs, out, req)
        except Error as error:
            blame(error, name)
            raise

    cdef object run(self, parse, tuple parameters, identity, tuple inputs, out, req):
        cdef Array target = None
        cdef list arrays = [as_array(item) for item in inputs]
        cdef bint accumulate = False
        if out is not None or type(req) is not str or <str>req != "write":
            if out is None and isinstance(req, str) and req == "inplace" and inputs:
                out = inputs[0]
            target = as_output(out, req, inputs)
            accumulate = req == "add"

        out_desc = None if target is None else target._operand_desc()
        cdef Signature key = Signature.__new__(Signature)
        key.describe(parse, identity, arrays, out_desc, accumulate)
        cdef Plan plan = self.plans.get(key)
        if plan is None:
            plan = self.planner(parse(*parameters), key.descs, key.steady, out_desc, accumulate)
            if identity is not None:
                self.plans.put(key, plan)

        if target is not None and req == "null":
            return out
        cdef list results = plan.run(arrays, target)
        if target is not None:
            if target is not out and not cnp.PyArray_ISNOTSWAPPED(out):
                out[...] = target.buffer.lender
            results[0] = out
        return results[0] if len(results) == 1 else tuple(results)

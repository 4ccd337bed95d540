"""Memory descriptors: a shape, an element type and a layout, with oneDNN's handle for them."""

cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from . cimport csrc, dnnl
from .runtime cimport check

import numpy as np

from . import tags
from .errors import ParameterError, ShapeError

cnp.import_array()

MAX_AXES = csrc.MX_MAX_AXES
MAX_ONEDNN_AXES = dnnl.DNNL_MAX_NDIMS

cdef dict ONEDNN_TYPES = {
    "float32": dnnl.dnnl_f32, "float16": dnnl.dnnl_f16, "bfloat16": dnnl.dnnl_bf16,
    "int32": dnnl.dnnl_s32, "int8": dnnl.dnnl_s8, "uint8": dnnl.dnnl_u8,
}
# NumPy has no bfloat16. Within plans this stands for it, so that they need no other package.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
cdef dict NUMPY_TYPES = {
    code: BFLOAT16 if name == "bfloat16" else np.dtype(name) for name, code in ONEDNN_TYPES.items()
}
cdef dict onednn_tags = {}
cdef dict type_names = {}  # NumPy takes microseconds to spell one

# Equal descriptors are nearly always one object, which makes comparing plan keys quick.
cdef dict interned = {}
cdef Py_ssize_t INTERNED_LIMIT = 4096


@cython.final
cdef class Desc:
    """Immutable. An opaque one has a layout that only oneDNN understands."""

    def __dealloc__(self):
        dnnl.dnnl_memory_desc_destroy(self.md)

    def __hash__(self):
        return hash(self.key)

    def __eq__(self, other):
        return isinstance(other, Desc) and self.key == (<Desc>other).key

    def __repr__(self):
        return f"{type_name(self.dtype)}{list(self.shape)} {self.tag}"

    @property
    def ndim(self):
        return self.layout.ndim

    @property
    def size(self):
        return csrc.mx_layout_count(&self.layout)

    @property
    def is_native(self):
        """Whether oneDNN can describe it."""
        return self.md != NULL

    @property
    def order(self):
        cdef int order[csrc.MX_MAX_AXES]
        csrc.mx_layout_order(&self.layout, order)
        return tuple([order[i] for i in range(self.layout.ndim)])

    @property
    def blocks(self):
        return tuple([
            (self.layout.block_axes[i], self.layout.block_sizes[i])
            for i in range(self.layout.nblocks)
        ])

    @property
    def tag(self):
        return "opaque" if self.is_opaque else tags.spell(self.order, self.blocks)

    def like(self, shape=None, dtype=None):
        """A dense descriptor in this layout, or in the default one if this does not carry over."""
        shape = self.shape if shape is None else shape
        dtype = self.dtype if dtype is None else dtype
        if self.is_opaque or len(shape) != self.layout.ndim:
            return packed(shape, dtype)
        return packed(shape, dtype, self.order, self.blocks)


cpdef Desc packed(shape, dtype, order=None, blocks=()):
    """A dense descriptor, row-major unless `order` and `blocks` say otherwise."""
    cdef mx_layout layout
    cdef int axes[csrc.MX_MAX_AXES]
    cdef cnp.dtype element = dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype)
    set_shape(&layout, shape, element)
    for i, axis in enumerate(range(layout.ndim) if order is None else order):
        axes[i] = axis
    layout.nblocks = len(blocks)
    for i, (axis, size) in enumerate(blocks):
        layout.block_axes[i], layout.block_sizes[i] = axis, size
    if not csrc.mx_layout_pack(&layout, axes):
        raise ShapeError(f"shape {tuple(shape)} is too large for any array")
    csrc.mx_layout_normalize(&layout)
    return desc_of_layout(&layout, element)


def channels_last(shape, dtype):
    return packed(shape, dtype, (0, *range(2, len(shape)), 1))


def from_tag(shape, dtype, str tag):
    order, blocks = tags.parse(tag)
    if len(order) != len(shape):
        raise ShapeError(f"layout={tag!r} has {len(order)} axes, but the shape is {tuple(shape)}")
    if blocks and onednn_tag(order, blocks) is None:
        raise ParameterError(f"layout={tag!r} is not one of oneDNN's blocked layouts")
    return packed(shape, dtype, order, blocks)


def unspecified(shape, dtype):
    """Asks a primitive to choose the layout."""
    cdef Desc desc = Desc.__new__(Desc)
    desc.shape, desc.dtype, desc.is_opaque = tuple(shape), np.dtype(dtype), True
    desc.key = repr((desc.shape, type_name(desc.dtype))).encode()
    set_shape(&desc.layout, shape, desc.dtype)
    check(dnnl.dnnl_memory_desc_create_with_tag(
        &desc.md, desc.layout.ndim, desc.layout.shape, ONEDNN_TYPES[type_name(desc.dtype)],
        dnnl.dnnl_format_tag_any))
    return desc


cdef str type_name(cnp.dtype dtype):
    if dtype not in type_names:
        type_names[dtype] = "bfloat16" if dtype.type_num == cnp.NPY_VOID else dtype.name
    return type_names[dtype]


cdef int set_shape(mx_layout *layout, shape, cnp.dtype dtype) except -1:
    if len(shape) > csrc.MX_MAX_AXES:
        raise ShapeError(f"an array has at most {csrc.MX_MAX_AXES} axes, not {len(shape)}")
    memset(layout, 0, sizeof(mx_layout))
    layout.itemsize, layout.ndim = dtype.itemsize, len(shape)
    for axis, size in enumerate(shape):
        if not 0 <= size < 2**63:
            problem = "has a negative size" if size < 0 else "is too large for any array"
            raise ShapeError(f"shape {tuple(shape)} {problem}")
        layout.shape[axis] = size
    return 0


cdef object onednn_tag(order, blocks):
    if not onednn_tags:
        onednn_tags.update({
            dnnl.dnnl_fmt_tag2str(code).decode(): code for code in range(dnnl.dnnl_format_tag_last)
        })
    return onednn_tags.get(tags.spell(order, blocks, tags.ALPHABET))


cdef bytes key_of(const mx_layout *layout, cnp.dtype dtype):
    cdef mx_layout room[2]
    cdef char *key = <char *>room
    cdef size_t head = <char *>layout.shape - <char *>layout
    cdef size_t axes = layout.ndim * sizeof(int64_t)
    memcpy(key, layout, head + axes)
    memcpy(key + head + axes, layout.strides, axes)
    key[head + 2 * axes] = 0 if dtype.type_num == cnp.NPY_VOID else dtype.kind
    return key[:head + 2 * axes + 1]


cdef Desc desc_of_layout(const mx_layout *layout, cnp.dtype dtype):
    cdef bytes key = key_of(layout, dtype)
    cdef Desc desc = interned.get(key)
    if desc is not None:
        return desc
    desc = Desc.__new__(Desc)
    desc.layout, desc.dtype, desc.key = layout[0], dtype, key
    desc.shape = tuple([layout.shape[axis] for axis in range(layout.ndim)])
    desc.nbytes = csrc.mx_layout_span(layout)
    desc.is_default = csrc.mx_layout_is_default(layout)
    desc.is_dense = csrc.mx_layout_is_dense(layout)
    desc.is_blocked = layout.nblocks > 0
    desc.has_padding = csrc.mx_layout_has_padding(layout)
    name = type_name(dtype)
    if name in ONEDNN_TYPES and layout.ndim <= dnnl.DNNL_MAX_NDIMS and desc.nbytes:
        attach_md(desc, ONEDNN_TYPES[name])
    if len(interned) >= INTERNED_LIMIT:
        interned.clear()
    interned[key] = desc
    return desc


def forget_descs():
    interned.clear()


cdef int attach_md(Desc desc, dnnl.dnnl_data_type_t element) except -1:
    """Leaves `desc.md` NULL where oneDNN has no descriptor for exactly this memory."""
    cdef const mx_layout *layout = &desc.layout
    cdef dnnl.dnnl_dims_t shape, strides
    shape[0] = strides[0] = 1  # oneDNN has no arrays without axes
    for axis in range(layout.ndim):
        shape[axis], strides[axis] = layout.shape[axis], layout.strides[axis] // layout.itemsize
    if not desc.is_blocked:
        dnnl.dnnl_memory_desc_create_with_strides(
            &desc.md, max(layout.ndim, 1), shape, element, strides)
    elif (tag := onednn_tag(desc.order, desc.blocks)) is not None:
        dnnl.dnnl_memory_desc_create_with_tag(&desc.md, layout.ndim, shape, element, tag)
    if desc.md != NULL and desc.is_dense and dnnl.dnnl_memory_desc_get_size(desc.md) != desc.nbytes:
        dnnl.dnnl_memory_desc_destroy(desc.md)
        desc.md = NULL
    return 0


cdef int query_number(const_md_t md, int what) except -1:
    cdef int number = 0
    check(dnnl.dnnl_memory_desc_query(md, what, &number))
    return number


cdef const int64_t *query_list(const_md_t md, int what) except NULL:
    cdef const int64_t *numbers = NULL
    check(dnnl.dnnl_memory_desc_query(md, what, &numbers))
    return numbers


cdef Desc desc_of_md(const_md_t md):
    cdef mx_layout layout
    cdef cnp.dtype dtype = NUMPY_TYPES[query_number(md, dnnl.dnnl_query_data_type)]
    cdef const int64_t *sizes = query_list(md, dnnl.dnnl_query_dims)
    shape = tuple([sizes[axis] for axis in range(query_number(md, dnnl.dnnl_query_ndims_s32))])
    set_shape(&layout, shape, dtype)

    cdef Desc desc
    if query_number(md, dnnl.dnnl_query_format_kind) == dnnl.dnnl_blocked:
        layout.nblocks = query_number(md, dnnl.dnnl_query_inner_nblks_s32)
        for i in range(layout.nblocks):
            layout.block_axes[i] = query_list(md, dnnl.dnnl_query_inner_idxs)[i]
            layout.block_sizes[i] = query_list(md, dnnl.dnnl_query_inner_blks)[i]
        for axis in range(layout.ndim):
            layout.strides[axis] = query_list(md, dnnl.dnnl_query_strides)[axis] * layout.itemsize
        csrc.mx_layout_normalize(&layout)
        desc = desc_of_layout(&layout, dtype)
        if desc.md != NULL and dnnl.dnnl_memory_desc_equal(desc.md, md):
            return desc

    cdef size_t length = 0
    check(dnnl.dnnl_memory_desc_get_blob(NULL, &length, md))
    cdef bytearray blob = bytearray(length)
    check(dnnl.dnnl_memory_desc_get_blob(<uint8_t *><char *>blob, &length, md))
    desc = Desc.__new__(Desc)
    desc.shape, desc.dtype, desc.key = shape, dtype, bytes(blob)
    desc.is_opaque = desc.is_dense = True
    desc.nbytes = dnnl.dnnl_memory_desc_get_size(md)
    set_shape(&desc.layout, shape, dtype)
    check(dnnl.dnnl_memory_desc_clone(&desc.md, md))
    return desc

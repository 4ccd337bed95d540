"""Cache keys that tell apart what Python calls equal."""


cpdef tuple exact(value):
    """A key for nested tuples and dataclasses, in which 1, 1.0 and True differ, as do 0.0 and -0.0,
    and named tuples of two kinds.
    """
    cdef list parts = []  # flat, since the garbage collector would visit each nested tuple
    flatten(value, parts)
    return tuple(parts)


cdef int flatten(value, list parts) except -1:
    kind = type(value)
    if kind is int or kind is str or value is None:
        parts.append(value)
    elif kind is bool:
        parts += bool, value
    elif isinstance(value, float):
        parts += float, value if value else value.hex()
    elif isinstance(value, (tuple, list)):
        parts += kind, len(value)
        for item in value:
            flatten(item, parts)
    elif hasattr(kind, "__dataclass_fields__") and kind.__eq__ is not object.__eq__:
        parts.append(kind)
        for field in vars(value).values():
            flatten(field, parts)
    else:
        parts.append(value)
    return 0

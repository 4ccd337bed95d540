"""Every kind of array that an operator may be given, each made to hold the values asked for.

A kind is a function from values to a `Held`. It takes any type and shape of one to five axes.
"""

from typing import Any, NamedTuple

import numpy as np

import mxdnn


class Held(NamedTuple):
    array: Any
    whole: Any
    """What `array` is a part of. The rest of it is noise."""
    select: Any
    """Takes the same part of a NumPy array that is shaped like `whole`."""


def noise(shape, dtype=np.float32):
    return np.random.default_rng(7).uniform(-9, 9, shape).astype(dtype)


def _tag(layout, ndim):
    rest = "cdefgh"[: ndim - 2]
    if ndim == 1:
        return "a"
    if ndim == 2:  # oneDNN blocks both axes of a matrix, or neither
        layout = {"8c": "8i8o", "16c": "16i16o"}.get(layout, layout)
    return {
        "default": f"ab{rest}",
        "last": f"a{rest}b",
        "8c": f"aB{rest}8b",
        "16c": f"aB{rest}16b",
        "16i16o": f"AB{rest}16b16a",
        "8i8o": f"AB{rest}8b8a",
        "reversed": f"{rest[::-1]}ba",
    }[layout]


LAYOUTS = ["default", "last", "8c", "16c", "16i16o", "8i8o", "reversed"]


def _noisy(shape, layout, dtype):
    return mxdnn.array(noise(shape, dtype), layout=_tag(layout, len(shape)))


def _filled(whole, select, values):
    contents = noise(whole.shape, values.dtype)
    select(contents)[...] = values
    whole[...] = contents
    return Held(select(whole), whole, select)


def _all(array):
    return array


def _cut(shape, axis, before, after):
    """A larger shape, and how to take `shape` out of it."""
    axis = min(axis, len(shape) - 1)
    larger = (*shape[:axis], before + shape[axis] + after, *shape[axis + 1 :])
    return larger, lambda a: a[(slice(None),) * axis + (slice(before, before + shape[axis]),)]


VIEWS = {
    "whole": lambda shape: (shape, _all),
    "batch_slice": lambda shape: _cut(shape, 0, 1, 1),
    "channel_slice": lambda shape: _cut(shape, 1, 3, 2),
    "block_slice": lambda shape: _cut(shape, 1, 16, 5),
    "reshape": lambda shape: (shape[::-1], lambda a: a.reshape(shape)),
    "reshape_of_other_axes": lambda shape: (
        (shape[0], int(np.prod(shape[1:])), 1) if len(shape) != 3 else (1, *shape),
        lambda a: a.reshape(shape),
    ),
}


def _owned(layout, view):
    def make(values):
        shape, select = VIEWS[view](values.shape)
        return _filled(_noisy(shape, layout, values.dtype), select, values)

    return make


def _numpy(values):
    return _filled(noise(values.shape, values.dtype), _all, values)


def _strided(values):
    shape = (*values.shape[:-1], 2 * values.shape[-1])
    whole = noise(shape, values.dtype)
    return _filled(whole, lambda a: a[::-1, ..., ::2] if a.ndim > 1 else a[::-2], values)


def _fortran(values):
    return _filled(np.asfortranarray(noise(values.shape, values.dtype)), _all, values)


def _read_only(values):
    held = _numpy(values)
    held.array.flags.writeable = False
    return held


def _reused(source, view="whole"):
    def make(values):
        shape, select = VIEWS[view](values.shape)
        return _filled(source(shape, values.dtype).reuse(shape, values.dtype), select, values)

    return make


def _flat(shape, dtype):
    return mxdnn.array(noise(int(np.prod(shape)) + 5, dtype))


def _bytes(shape, dtype):
    return mxdnn.zeros(dtype.itemsize * int(np.prod(shape)), "uint8")


WRITABLE = {
    **{f"{layout}.{view}": _owned(layout, view) for layout in LAYOUTS for view in VIEWS},
    "numpy": _numpy,
    "numpy.strided": _strided,
    "numpy.fortran": _fortran,
    "reused": _reused(_flat),
    "reused.slice": _reused(_flat, "batch_slice"),
    "reused.uint8": _reused(_bytes),
    "reused.blocked": _reused(lambda shape, dtype: _noisy(shape, "16c", dtype)),
    "reused.blocked_of_other_axes": _reused(lambda shape, dtype: _noisy((1, *shape), "8c", dtype)),
}
READABLE = {**WRITABLE, "numpy.read_only": _read_only}

"""A LayoutArray does what a NumPy user expects."""

import copy
import operator
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn


@pytest.fixture(params=["nchw", "nhwc", "nChw16c"])
def pair(request, normal):
    values = normal(2, 20, 3, 3)
    return mxdnn.array(values, layout=request.param), values


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "matmul"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_arithmetic_mixes_with_numpy_arrays(pair, name, dtype):
    (x, values), function = pair, getattr(operator, name)
    other = np.arange(1, 10, dtype=dtype).reshape(3, 3)
    for got, expected in [
        (function(x, other), function(values, other)),
        (function(other, x), function(other, values)),
        (function(x, mxdnn.array(other)), function(values, other)),
    ]:
        assert isinstance(got, mxdnn.LayoutArray)
        assert_allclose(got.to_numpy(), expected, 1e-5, 1e-5, strict=True)


READS = {
    "scalars": lambda a: (1 - 2 * a) / 3 + np.float32(1),
    "wide_scalar": lambda a: a * np.float64(2),
    "unary": lambda a: -abs(+a),
    "power": lambda a: a**2 + 2**a,
    "floor_division": lambda a: a // 0.3 + a % 2,
    "comparison": lambda a: (a > 0) & (a[0] <= a[1]) | (a == a[::-1]),
    "ufunc": np.exp,
    "two_results": lambda a: np.modf(a)[1],
    "reduce": lambda a: np.maximum.reduce(a, axis=1),
    "outer": lambda a: np.add.outer(a[0, 0], a[1, 1]),
    "dtype": lambda a: np.add(a, 1, dtype=np.float64),
    "concatenate": lambda a: np.concatenate([a, np.asarray(a)], axis=1),
    "where": lambda a: np.where(a > 0, a, 0),
    "einsum": lambda a: np.einsum("nchw->hw", a[:1, :1]),
    "norm": lambda a: np.linalg.norm(a[0, 0]),
    "zeros_like": np.zeros_like,
    "list": lambda a: np.array([a[0], a[1]]),
    "methods": lambda a: a.clip(0, 1).max(0) + a.argmax(axis=0) + a.argsort()[0],
    "flatten": lambda a: a.flatten(),
    "shape": lambda a: np.array([*np.shape(a), np.ndim(a), np.size(a)]),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_expressions(pair, read):
    x, values = pair
    assert_allclose(np.asarray(read(x)), read(values), 1e-6, 1e-6, strict=True)
    assert_array_equal(x, values)


WRITES = {
    "iadd": lambda a: operator.iadd(a, 2),
    "imul_by_float64": lambda a: operator.imul(a, np.full(3, 2.0)),
    "isub_of_a_view": lambda a: operator.isub(a[:, 3:19], a[0, 0]),
    "overlap": lambda a: operator.iadd(a[:, 1:], a[:, :-1]),
    "imatmul": lambda a: operator.imatmul(a, np.eye(3, dtype="f")[::-1]),
    "ipow": lambda a: operator.ipow(a, 2),
    "item": lambda a: operator.setitem(a, (1, 17, 2, 2), a[1, 17, 2, 2] + 1),
    "row": lambda a: operator.setitem(a, 1, operator.iadd(a[1], 1)),
    "out": lambda a: np.negative(a, out=a),
    "broadcast_out": lambda a: np.add(a[0, 0], 1, out=a),
    "out_where": lambda a: np.add(a, 1, out=a, where=a > 0),
    "at": lambda a: np.add.at(a, [0, 0], 1),
    "reduce_out": lambda a: np.max(a[1], axis=0, out=a[0, 0]),
    "positional_out": lambda a: np.clip(a, 0, 1, a),
    "positional_out_of_a_method": lambda a: a[0].clip(0, 1, a[1]),
    "copyto": lambda a: np.copyto(a, 3, where=a < 0),
    "putmask": lambda a: np.putmask(a, a < 0, 0),
    "no_copy": lambda a: (a[0].fill(np.inf), np.nan_to_num(a, copy=False)),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_writes_reach_the_array(pair, write):
    x, values = pair
    layout = x.layout
    write(x)
    write(values)
    assert_array_equal(x, values)
    assert x.layout == layout


def test_augmented_assignment_keeps_the_object(pair):
    x, values = pair
    total = np.zeros_like(values)
    assert operator.iadd(total, x) is total
    assert operator.iadd(x, total) is x
    assert_array_equal(x, 2 * values)


def test_nothing_is_narrowed_silently():
    counts = mxdnn.array([1, 2])
    with pytest.raises(TypeError):
        counts += 0.5


def test_python_conversions(pair):
    x, values = pair
    one = x[0, 0, 0, 0, ...]
    assert (float(one), one.item(), f"{one:.2f}") == (
        *[values.item(0)] * 2,
        f"{values.item(0):.2f}",
    )
    assert x.tolist() == values.tolist()
    assert values.item(5) in x
    assert weakref.ref(x)() is x
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    with pytest.raises(TypeError):
        len(one)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_memory_is_shared_where_strides_allow(pair, export):
    x, values = pair
    assert_array_equal(export(x), values)
    assert np.shares_memory(export(x), export(x[1])) != x.layout.is_blocked


def test_copy_false_shares_or_raises(pair):
    x, _ = pair
    if x.layout.is_blocked:
        with pytest.raises(ValueError, match="nChw16c"):
            np.asarray(x, copy=False)
        with pytest.raises(BufferError, match="nChw16c"):
            x.__dlpack__(copy=False)
    else:
        np.asarray(x, copy=False)[...] = 0
        assert not x.any()
    with pytest.raises(ValueError, match="dtype"):
        np.asarray(x, np.float64, copy=False)


def test_copies_are_fresh(pair):
    x, values = pair
    assert x.to_numpy().flags.c_contiguous
    for fresh in (x.to_numpy(), np.array(x), copy.copy(x), copy.deepcopy(x), x.to_default()):
        fresh[...] = 0
    assert_array_equal(x, values)


def test_an_export_outlives_its_array():
    exported = np.asarray(mxdnn.array(np.ones(100, np.float32)))
    mxdnn.zeros(100)
    assert exported.all()


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


class OnlyArray:
    def __init__(self, values):
        self.__array__ = values.__array__


@pytest.mark.parametrize("foreign", [OnlyDLPack, OnlyArray, np.ndarray.tolist])
def test_operators_take_foreign_arrays(foreign, normal):
    values = normal(3, 4)
    assert_array_equal(mxdnn.copy(foreign(values)), values)


def test_from_dlpack_borrows(normal):
    values = normal(3, 4)
    mxdnn.from_dlpack(OnlyDLPack(values.T))[0] = 0
    assert not values[:, 0].any()
    with pytest.raises(mxdnn.ParameterError, match="__dlpack__"):
        mxdnn.from_dlpack([1.0])


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_pickle_keeps_values_and_layout(pair, protocol):
    x, values = pair
    for index in (..., 1, np.s_[:, 3:19], np.s_[::-1], (0, 0, 0, 0, ...), np.s_[:0]):
        restored = pickle.loads(pickle.dumps(x[index], protocol))
        assert_array_equal(restored.to_numpy(), values[index], strict=True)
        assert not restored.is_view
    for array in (x, x.T):
        restored = pickle.loads(pickle.dumps(array, protocol))
        assert_array_equal(restored, array.to_layout(array.layout))
        assert restored.layout == array.copy().layout


def test_repr():
    x = mxdnn.array([[[1, 2]]], "float32", "nCw8c")
    assert repr(x) == "LayoutArray([[[1., 2.]]], shape=(1, 1, 2), dtype=float32, layout=nCw8c)"
    assert str(x) == "[[[1. 2.]]]"
    assert len(repr(mxdnn.zeros((100, 100, 100)))) < 3000

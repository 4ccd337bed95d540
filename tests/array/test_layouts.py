"""Making arrays, moving them between layouts, and reusing their buffers."""

import ctypes
import math

import numpy as np
import pytest

import mxdnn

TAGS = {
    (21,): ["x"],
    (5, 21): ["nc", "cn", "io", "OI16i16o"],
    (3, 21, 5): ["ncw", "nwc", "nCw8c", "nCw16c", "wio", "OIw16i16o"],
    (3, 21, 2, 5): [
        *("nchw", "nhwc", "chwn", "nChw4c", "nChw8c", "nChw16c"),
        *("oihw", "hwio", "OIhw8i8o", "OIhw16i16o", "Ohwi16o", "OIhw4i16o4i"),
    ],
    (3, 21, 2, 3, 4): ["ncdhw", "ndhwc", "nCdhw16c", "OIdhw16i16o", "gOIhw16i16o", "Goihw16g"],
    (2, 17, 9, 2, 1, 3): ["goidhw", "gOIdhw16i16o", "aBcdef8b"],
}
LAID_OUT = [(shape, tag) for shape, tags in TAGS.items() for tag in tags]
DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64", "complex64"]


def counting(shape, dtype="float32"):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


def memory(x, count):
    """The first elements of the buffer, in the order in which they lie there."""
    return x.reuse(count).to_numpy()


@pytest.mark.parametrize(("shape", "tag"), LAID_OUT, ids=[tag for _, tag in LAID_OUT])
def test_values_survive_every_change_of_layout(shape, tag):
    values = counting(shape)
    x = mxdnn.array(values, layout=tag)
    assert (x.shape, x.ndim, x.size, len(x)) == (shape, len(shape), values.size, shape[0])
    assert (x.dtype, x.nbytes, x.itemsize) == (values.dtype, values.nbytes, 4)
    assert x.layout.is_blocked == (tag != tag.lower())
    for other in TAGS[shape]:
        moved = x.to_layout(other)
        assert str(moved.layout) == other
        np.testing.assert_array_equal(moved.to_numpy(), values)
    assert x.to_default().layout.is_default
    assert str(x.layout) == tag
    assert str(mxdnn.empty_like(x).layout) == str(x.copy().layout) == tag
    assert mxdnn.zeros(shape, layout=x.layout).layout == x.layout


def test_memory_is_ordered_as_the_tag_says():
    values = counting((2, 16, 3, 5))
    orders = {
        "nhwc": values.transpose(0, 2, 3, 1),
        "nChw8c": values.reshape(2, 2, 8, 3, 5).transpose(0, 1, 3, 4, 2),
    }
    for tag, expected in orders.items():
        got = memory(mxdnn.array(values, layout=tag), values.size)
        np.testing.assert_array_equal(got, expected.ravel())


def test_padding_is_zero_in_a_recycled_buffer():
    mxdnn.array(np.full(16 * 4, np.nan, np.float32))
    x = mxdnn.empty((1, 3, 2, 2), layout="nChw16c")
    assert not memory(x, (4, 16))[:, 3:].any()


@pytest.mark.parametrize("tag", ["nhwc", "nChw16c"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_takes_every_layout(dtype, tag):
    values = counting((2, 5, 3, 2), dtype)
    x = mxdnn.array(values, layout=tag)
    np.testing.assert_array_equal(x.to_numpy(), values, strict=True)


def test_large_integers_are_moved_exactly():
    values = counting((2, 5, 3, 2), "int32") + 2**30
    np.testing.assert_array_equal(mxdnn.array(values, layout="nChw8c").to_numpy(), values)


@pytest.mark.parametrize("dtype", DTYPES)
def test_astype_converts_as_numpy_does(dtype):
    values = counting((2, 5, 3, 2)) * 1.7
    x = mxdnn.array(values, layout="nChw8c")
    np.testing.assert_array_equal(x.astype(dtype).to_numpy(), values.astype(dtype), strict=True)
    assert x.astype(dtype).layout == x.layout
    assert (x.astype(dtype, copy=False) is x) == (dtype == "float32")


def test_layouts_are_immutable_values():
    data, weights = (mxdnn.empty((2, 20, 3, 3), layout=tag).layout for tag in ("nhwc", "ohwi"))
    assert data == weights
    assert len({data, weights, mxdnn.empty((2, 20, 3, 3)).layout}) == 2
    with pytest.raises(AttributeError):
        data.is_default = True


def test_default_means_dense_and_row_major():
    assert mxdnn.empty((2, 1, 3, 3), layout="nhwc").layout.is_default
    assert not mxdnn.empty((2, 4, 3, 3))[:, :2].layout.is_default


def test_a_copy_of_a_channel_slice_stays_blocked():
    view = mxdnn.array(counting((2, 20, 3, 3)), layout="nChw16c")[:, 3:19]
    assert view.copy().layout == mxdnn.empty_like(view).layout == view.layout


@pytest.mark.parametrize("tag", ["NHWC", "nchww", "nChw", "nchw16c", "nChw7c", "nwc", "", 4])
def test_a_bad_layout_is_refused(tag):
    with pytest.raises(mxdnn.Error, match="layout="):
        mxdnn.empty((2, 20, 3, 3), layout=tag)


@pytest.mark.parametrize("shape", [-1, (2, 2.0), (2**40, 2**40), (2**70,), (1,) * 100])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(mxdnn.Error):
        mxdnn.empty(shape)


@pytest.mark.parametrize("obj", [None, "text", [[1], [1, 2]], np.array(["a"])])
def test_only_numbers_make_an_array(obj):
    with pytest.raises(mxdnn.ParameterError):
        mxdnn.array(obj)


def test_array_copies_and_asarray_borrows():
    values = counting((4, 6))
    view = values[::-1, ::2]
    owned, borrowed = mxdnn.array(view), mxdnn.asarray(view)
    borrowed[0] = -1
    assert values[3].tolist() == [-1, 19, -1, 21, -1, 23]
    assert owned[0].tolist() == [18, 20, 22]
    assert mxdnn.asarray(owned) is owned


def test_a_borrowed_array_keeps_its_lender_alive():
    x = mxdnn.asarray(counting((1000,)))[10:12]
    np.full(1000, -1, np.float32)
    assert x.tolist() == [10, 11]


def test_asarray_borrows_a_buffer():
    cells = (ctypes.c_float * 3)(1, 2, 3)
    mxdnn.asarray(cells)[1] = 5
    assert list(cells) == [1, 5, 3]


def test_a_read_only_array_stays_so():
    x = mxdnn.asarray(np.frombuffer(bytes(24), np.float32).reshape(2, 3))
    writes = [x.fill, x[0].fill, x.reuse, lambda _: x.copy_from(np.ones(6)), x.__iadd__]
    for write in writes:
        with pytest.raises(ValueError, match="read-only"):
            write(1)
    assert not np.asarray(x).flags.writeable


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 13])
def test_shapes_with_one_element_or_none(shape):
    np.testing.assert_array_equal(mxdnn.zeros(shape).to_numpy(), np.zeros(shape, "f"), strict=True)


def test_offsets_are_64_bit():
    row = mxdnn.asarray(np.broadcast_to(counting((2, 1)), (2, 2**31 + 1)))
    assert (row.size, row[1, 2**31], row[:, -2:].tolist()) == (2**32 + 2, 1, [[0, 0], [1, 1]])


def test_copy_from_takes_any_shape_layout_and_type():
    values = counting((6, 20, 3), "int64")
    target = mxdnn.empty((2, 20, 3, 3), layout="nChw16c")
    assert target.copy_from(mxdnn.array(values, layout="nCw8c")) is target
    np.testing.assert_array_equal(target, values.reshape(target.shape))
    with pytest.raises(mxdnn.ShapeError, match=r"6 elements, expected 360"):
        target.copy_from(np.ones(6))


def test_copy_from_itself_reads_first():
    values = counting((4, 4, 3, 3))
    x = mxdnn.array(values, layout="nChw8c")
    np.testing.assert_array_equal(x.copy_from(x.T), values.T.reshape(values.shape))


def test_reuse_shares_the_buffer():
    x = mxdnn.zeros(16, "uint8")
    reused = x.reuse((2, 2), "float32")
    reused[...] = 1
    assert reused.layout.is_default
    assert x.tobytes() == np.ones(4, np.float32).tobytes()


def test_reuse_may_grow_back_to_the_whole_buffer():
    x = mxdnn.empty((1, 3, 2, 2), layout="nChw16c")
    assert x.reuse(1).reuse(64).shape == (64,)
    with pytest.raises(mxdnn.ShapeError, match="260 bytes, but the buffer has 256"):
        x.reuse(65)


@pytest.mark.parametrize("make", [mxdnn.array, mxdnn.asarray])
@pytest.mark.parametrize("row", [0, 1])
def test_reuse_never_reaches_outside_a_view(make, row):
    small = make(counting((3, 8)))[row].reuse(2)
    assert small.reuse(8).shape == (8,)
    with pytest.raises(mxdnn.ShapeError):
        small.reuse(9)


def test_a_view_with_gaps_cannot_be_reused():
    with pytest.raises(mxdnn.ParameterError, match="gaps"):
        mxdnn.empty((3, 8))[:, :4].reuse(4)


def test_what_reuse_wrote_into_padding_reaches_no_result(normal):
    x, weight = mxdnn.empty((1, 3, 4, 4), layout="nChw16c"), normal(16, 3, 1, 1)
    x.reuse(256).fill(np.nan)
    x[...] = 1
    expected = np.broadcast_to(weight.sum(1), (1, 16, 4, 4))
    np.testing.assert_allclose(mxdnn.convolution(x, weight), expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.int16, np.int64, np.float64, np.bool_])
def test_one_channel_in_a_block_is_read_and_not_its_padding(dtype):
    expected = np.zeros((3, 1, 2), dtype)
    y = mxdnn.array(expected + dtype(1), layout="nCw16c")
    y[...] = 0
    y[:, :, :1] = expected[:, :, :1] = np.arange(1, 4).reshape(3, 1, 1)
    assert np.array_equal(y, expected)

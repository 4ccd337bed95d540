"""Views have NumPy's values and NumPy's aliasing, whatever the layout."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import mxdnn

blocked = pytest.mark.parametrize("tag", ["nChw8c", "nChw16c"])


def twins(shape, tag):
    values = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    return mxdnn.array(values, layout=tag), values


@st.composite
def factorings(draw, count):
    sizes = []
    for _ in range(draw(st.integers(0, 4))):
        sizes.append(
            draw(st.sampled_from([n for n in range(1, count + 1) if count % n == 0] or [1]))
        )
        count //= sizes[-1]
    return draw(st.permutations([*sizes, count]))


def derive(draw, x, twin):
    match draw(st.sampled_from(["index", "index", "reshape", "transpose"])):
        case "index":
            index = draw(arrays.basic_indices(twin.shape, allow_newaxis=True, max_dims=6))
            return x[index], twin[index]
        case "reshape":
            shape = draw(factorings(twin.size))
            return x.reshape(shape), twin.reshape(shape)
    axes = draw(st.permutations(range(twin.ndim)))
    return x.transpose(axes), twin.transpose(axes)


def write(draw, x, twin, fresh):
    match draw(st.sampled_from(["fill", "assign", "add", "copy_from", "reverse", "mask", "out"])):
        case "fill":
            x[...] = twin[...] = fresh.sum()
        case "assign":
            x[...] = twin[...] = fresh
        case "add":
            x += fresh
            twin += fresh
        case "copy_from":
            x.copy_from(fresh.ravel())
            twin[...] = fresh
        case "reverse" if twin.ndim:
            x[...], twin[...] = x[::-1], twin[::-1].copy()
        case "mask":
            x[fresh > 0] = twin[fresh > 0] = 5
        case "out":
            mxdnn.relu(fresh, out=x, req="add")
            twin += np.maximum(fresh, 0)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_random_views_and_writes_match_numpy(data):
    shape = data.draw(st.tuples(*map(st.sampled_from, [(1, 2, 3), (3, 8, 16, 20), (1, 3), (1, 2)])))
    tag = data.draw(st.sampled_from(["nChw8c", "nChw16c", "OIhw8i8o", "nhwc"]))
    pairs, rng = [twins(shape, tag)], np.random.default_rng(0)
    for _ in range(data.draw(st.integers(2, 8))):
        x, twin = derive(data.draw, *pairs[-1 - data.draw(st.integers(0, len(pairs) - 1))])
        if not isinstance(twin, np.ndarray):
            assert (type(x), x) == (type(twin), twin)
            continue
        pairs.append((x, twin))
        write(data.draw, x, twin, rng.integers(-99, 99, twin.shape).astype(np.float32))
        for x, twin in pairs:
            assert_array_equal(x.to_numpy(), twin, strict=True)


@blocked
def test_earlier_views_follow_a_write(tag):
    y, twin = twins((4, 20, 3, 3), tag)
    views = [(a[1], a[1:3][1], a.reshape(4, -1)) for a in (y, twin)]
    for _ in range(2):
        for view, expected in zip(*views):
            assert_array_equal(view, expected)
        y[1] = twin[1] = 0


@blocked
@pytest.mark.parametrize(
    "channels", [slice(1, 2), slice(3, 19), slice(0, 4), slice(16, 20)], ids=str
)
def test_a_channel_slice_touches_only_its_channels(tag, channels):
    y, twin = twins((1, 20, 2, 2), tag)
    assert_array_equal(y[:, channels], twin[:, channels])
    y[:, channels] = twin[:, channels] = -1
    assert_array_equal(y, twin)
    mxdnn.activation(y[:, channels], "abs", out=y[:, channels], req="inplace")
    assert_array_equal(y, abs(twin))


def test_views_know_their_base():
    x, _ = twins((4, 20, 3, 3), "nChw16c")
    for view in (x[1], x[1:][0, ::2], x.reshape(-1), x.T, x[...]):
        assert view.is_view
        assert view.base is x
    for copy in (x, x.copy(), x[[0, 1]], x.T.reshape(-1), x.to_default(), x.to_layout(x.layout)):
        assert not copy.is_view
        assert copy.base is None


VIEW_MAKERS = {
    "reshape": lambda a: np.reshape(a, (2, -1)),
    "reshape_in_f_order": lambda a: np.reshape(a.T, (-1, 2), order="F"),
    "ravel": np.ravel,
    "transpose": lambda a: np.transpose(a, axes=(1, 0, 3, 2)),
    "swapaxes": lambda a: np.swapaxes(a, 0, -1),
    "moveaxis": lambda a: np.moveaxis(a, 1, -1),
    "squeeze": np.squeeze,
    "expand_dims": lambda a: np.expand_dims(a, (0, 3)),
    "flip": lambda a: np.flip(a, 1),
    "split": lambda a: np.split(a, 2, axis=1)[1],
    "iteration": lambda a: list(a)[1],
}


@pytest.mark.parametrize("make", VIEW_MAKERS.values(), ids=VIEW_MAKERS)
def test_numpy_functions_make_views_of_blocked_arrays(make):
    x, twin = twins((2, 20, 1, 3), "nChw16c")
    assert_array_equal(make(x), make(twin))
    make(x)[0] = make(twin)[0] = -1
    assert_array_equal(x, twin)


def test_reshape_copies_only_as_told():
    x, _ = twins((2, 20, 1, 3), "nChw16c")
    assert not x.reshape(-1, copy=True).is_view
    with pytest.raises(ValueError, match="copy=False"):
        x.T.reshape(-1, copy=False)


@pytest.mark.parametrize(
    "index",
    [[1, 0], (slice(None), [3, 19]), ([0, 1], [2, 17]), np.array([True, False]), True],
    ids=str,
)
def test_advanced_indexing(index):
    x, twin = twins((2, 20, 3, 3), "nChw16c")
    assert_array_equal(x[index], twin[index])
    x[index] += 1
    twin[index] += 1
    assert_array_equal(x, twin)


@pytest.mark.parametrize("index", [2, -3, 2**70, (0,) * 5, (..., ...), 1.0, "a", [5]], ids=str)
def test_a_bad_index_is_an_index_error(index):
    with pytest.raises(IndexError):
        twins((2, 20, 3, 3), "nChw16c")[0][index]


def test_bad_shapes_are_refused_and_change_nothing():
    x, twin = twins((2, 20, 3, 3), "nChw16c")
    for attempt in (
        lambda: x.reshape(7, -1),
        lambda: x.reshape(-1, -1),
        lambda: x.transpose(0, 0, 1, 2),
        lambda: x[0].fill([1, 2]),
    ):
        with pytest.raises(mxdnn.ShapeError):
            attempt()
    assert_array_equal(x, twin)


@pytest.mark.parametrize("step", [2, 3, 4, 5])
@pytest.mark.parametrize("shape", [(2, 2, 166, 92), (1, 64, 57, 31), (1, 1, 509, 307)])
def test_a_transposing_copy_leaves_the_gaps_of_its_target_alone(normal, shape, step):
    """oneDNN has a kernel for transposes of 49,152 floats or more."""
    x = normal(*shape)
    for axes in (2, 3, 0, 1), (0, 2, 3, 1), (0, 1, 3, 2):
        *outer, last = (shape[axis] for axis in axes)
        expected = normal(*outer, last * step)
        whole = mxdnn.array(expected)
        whole[..., ::step].transpose(*np.argsort(axes).tolist())[...] = mxdnn.array(x)
        expected[..., ::step] = x.transpose(axes)
        np.testing.assert_array_equal(whole, expected)

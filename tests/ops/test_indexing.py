"""take, cumsum, argmax, argmin, topk and indexing by arrays, against NumPy's own functions."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxdnn

REAL = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", ml_dtypes.bfloat16, "float32", "float64"),
]

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")


def assert_same(got, expected):
    assert_array_equal(np.asarray(got), expected, strict=True)


def small(rng, shape, dtype):
    return rng.integers(0, 2 if dtype == "bool" else 100, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [*REAL, "complex128"])
def test_take_moves_any_type_natively(dtype, rng):
    x, indices = small(rng, (3, 7, 5), dtype), rng.integers(-3, 3, (2, 4))
    with mxdnn.options(backend="onednn"):
        for axis in (None, 0, 1, -1):
            assert_same(mxdnn.take(x, indices, axis), x.take(indices, axis))


@pytest.mark.parametrize(
    "indices",
    [2, [], [[]], [1, -1], range(2), np.uint8([[2]]), np.int32([2, 0, 1])[::-2], np.uint64([1])],
    ids=repr,
)
def test_take_accepts_the_indices_that_numpy_does(indices, normal):
    x = normal(2, 3)
    assert_same(mxdnn.take(x, indices, axis=1), x.take(indices, axis=1))


def test_an_embedding_table_is_read_where_it_lies(normal, rng, steps_of):
    values, ids = normal(30_522, 96), rng.integers(30_522, size=(3, 129))
    for table in (mxdnn.array(values), mxdnn.array(values.T.copy()).T):
        model = mxdnn.compile(lambda ids, table=table: mxdnn.take(table, ids, axis=0))
        with mxdnn.profile() as first:
            assert_same(model(ids), values[ids])
        assert [step.impl for step in first.steps] == ["mxdnn:locate", "mxdnn:gather"]


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_is_named_and_nothing_is_written(index, backend, normal):
    x, indices, out = normal(2, 5, 3), np.zeros(40_000, int), np.ones((2, 40_000, 3), np.float32)
    indices[31_234] = index
    message = f"^take: index {index} is out of bounds for axis 1 with size 5$"
    with mxdnn.options(backend=backend):
        with pytest.raises(mxdnn.ParameterError, match=message) as caught:
            mxdnn.take(x, indices, 1, out=out)
        assert isinstance(caught.value, IndexError)
        assert (out == 1).all()
        indices[31_234] = -5
        assert_same(mxdnn.take(x, indices, 1, out=out), x[:, indices])


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_nothing_can_be_taken_from_an_empty_axis(backend):
    with mxdnn.options(backend=backend), pytest.raises(IndexError, match="axis 0 with size 0"):
        mxdnn.take(np.zeros((0, 3), np.float32), [0], axis=0)


def test_random_indexing_by_arrays_is_numpys(rng):
    x = np.arange(4 * 5 * 6 * 7).reshape(4, 5, 6, 7)
    basic = [slice(None), slice(None), slice(1, None, 2), slice(None, None, -1), 2, None, ...]
    for _ in range(150):
        arrays = [rng.integers(-2, 2, shape) for shape in [(3,), (2, 1), ()]]
        choices = [*basic, *arrays, *arrays]
        index = tuple(choices[n] for n in rng.permutation(len(choices))[: rng.integers(1, 5)])
        assert_same(mxdnn.compile(lambda x, index=index: x[index])(x), x[index])


@pytest.mark.parametrize("dtype", REAL)
def test_types_follow_numpy(dtype, rng):
    x = small(rng, (3, 70), dtype)
    exact = x.astype(float)
    assert_same(mxdnn.argmax(x, 1), exact.argmax(1))
    assert_same(mxdnn.argmin(x, keepdims=True), exact.argmin(keepdims=True))
    assert_same(mxdnn.cumsum(x, 1), exact.cumsum(1).astype(x.cumsum().dtype))
    values, indices = mxdnn.topk(x, 9)
    assert_same(indices, np.argsort(-exact, stable=True)[:, :9])
    assert_same(values, np.take_along_axis(x, np.asarray(indices), 1))


@pytest.mark.parametrize("dtype", REAL[:8])
def test_integers_reduce_natively_and_exactly(dtype, rng):
    x = rng.integers(-(2**63), 2**63, (3, 40, 5)).astype(dtype)
    with mxdnn.options(backend="onednn"):
        for name in ("sum", "max", "min"):
            for axis in (None, 1, (0, 2), ()):
                held = mxdnn.array(x, layout="acb")
                assert_same(getattr(mxdnn, name)(held, axis), getattr(np, name)(x, axis))


def test_a_long_running_sum_does_not_drift():
    x = np.full(3_000_000, 0.1, np.float32)
    np.testing.assert_allclose(
        mxdnn.cumsum(x)[::997], (x[0] * np.arange(1, x.size + 1))[::997], 1e-7
    )


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_nan_is_largest_and_zeros_tie(backend):
    x = np.float32([0, -np.nan, -0.0, np.inf, np.nan, -np.inf, 0])
    with mxdnn.options(backend=backend):
        assert mxdnn.topk(x, 7)[1].tolist() == [1, 4, 3, 0, 2, 6, 5]
        assert mxdnn.topk(x, 7, largest=False)[1].tolist() == [5, 0, 2, 6, 3, 1, 4]
        assert mxdnn.argmax(x).item() == mxdnn.argmin(x).item() == 1


@pytest.mark.parametrize("k", [0, 1, 300, 50_001])
def test_topk_of_long_rows_in_any_order(k, normal):
    row = np.round(normal(50_001), 3)
    x = np.stack([row, np.sort(row), np.sort(row)[::-1], 0 * row])
    assert_same(mxdnn.topk(x, k)[1], np.argsort(-x, stable=True)[:, :k])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: mxdnn.take(x, [0.0]), mxdnn.ParameterError, "take: indices has dtype float64"),
        (lambda x: mxdnn.take(x, [True]), mxdnn.ParameterError, "expected integers"),
        (lambda x: mxdnn.take(x, [0], 2), mxdnn.ShapeError, "take: axis=2 is out of range"),
        (lambda x: mxdnn.cumsum(x, (0, 1)), mxdnn.ParameterError, "cumsum: axis=.* an integer"),
        (lambda x: mxdnn.argmin(x[:0]), mxdnn.ShapeError, "argmin: .* no element to choose"),
        (lambda x: mxdnn.topk(x, 4), mxdnn.ShapeError, "topk: k=4, expected 0 to 3"),
        (lambda x: mxdnn.topk(x, -1), mxdnn.ParameterError, "topk: k=-1"),
        (lambda x: mxdnn.topk(x * 1j, 1), mxdnn.ParameterError, "expected real numbers"),
        (lambda x: mxdnn.topk(x, 3, out=x), mxdnn.ParameterError, "topk: out must list 2"),
    ],
)
def test_refusals(call, error, message, normal):
    with pytest.raises(error, match=message):
        call(normal(2, 3))


def selections(x):
    values, indices = mxdnn.topk(x, 2, axis=0)
    best = np.take(x, np.argmax(x, axis=0), axis=0)
    return values, indices, best, np.cumsum(x, 1), np.argmin(x), mxdnn.take(x, [-1, 2])


def test_a_compiled_function_pickles_and_saves_with_free_sizes(normal, tmp_path):
    model = mxdnn.compile(selections)
    model(normal(4, 5))
    model.save(tmp_path / "model.onnx")
    x = normal(7, 3)
    for copy in (pickle.loads(pickle.dumps(model)), mxdnn.load(tmp_path / "model.onnx")):
        for got, expected in zip(copy(x), selections(x), strict=True):
            np.testing.assert_allclose(got, np.asarray(expected), atol=1e-6, strict=True)

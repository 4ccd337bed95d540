"""Types, and what runs in NumPy and why."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn

DTYPES = ["bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64"]
unwarned = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")


@unwarned
@pytest.mark.parametrize("name", ["add", "multiply", "divide", "maximum", "power", "matmul"])
def test_types_promote_as_in_numpy(name):
    values = np.array([[1, 2], [3, 4]])
    for first in DTYPES:
        a = values.astype(first)
        for b in [*map(values.astype, DTYPES), *(() if name == "matmul" else (2, 2.5, True))]:
            expected = getattr(np, name)(a, b)
            got = getattr(mxdnn, name)(a, b).to_numpy()
            assert got.dtype == expected.dtype, (first, b)
            assert_allclose(got, expected, 1e-3 if got.dtype == np.float16 else 1e-6)


@unwarned
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sum", "mean", "max", "tanh", "copy"])
def test_result_types_of_one_input(name, dtype):
    x = np.array([100, 120, 127]).astype(dtype)
    expected = np.asarray(getattr(np, name)(x))
    assert_allclose(getattr(mxdnn, name)(x).to_numpy(), expected, 1e-3, strict=True)


@unwarned
def test_float64_keeps_its_digits():
    x = np.full((1, 1, 3), 1 + 2**-40)
    assert mxdnn.convolution(x, np.ones((1, 1, 2), "f")).tolist() == [[[2 + 2**-39] * 2]]


def test_bytes_meet_float32_weights_on_onednn():
    with mxdnn.options(backend="onednn"):
        y = mxdnn.convolution(np.full((1, 1, 3), 200, "u1"), np.ones((1, 1, 3), "f"))
    assert_array_equal(y.to_numpy(), np.float32([[[600]]]), strict=True)


def test_out_may_be_wider_than_the_result():
    out = np.full(2, 2**-40)
    assert mxdnn.relu(np.float32([1, -1]), out=out, req="add").tolist() == [1 + 2**-40, 2**-40]


def test_an_avoidable_fallback_warns_once_and_says_how():
    mxdnn.clear_caches()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for size in (4, 4, 5):
            mxdnn.pooling(np.ones((1, 1, size)), kernel=2)
    (warning,) = caught
    assert (warning.category, warning.filename) == (mxdnn.FallbackWarning, __file__)
    assert all(word in str(warning.message) for word in ("pooling", "float64", "astype('float32')"))


def test_a_graph_warns_at_its_caller_and_not_of_single_numbers():
    mxdnn.clear_caches()
    model = mxdnn.compile(lambda x: x.astype("float64") / 3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model(np.ones(1, "f"))
        assert not caught
        model(np.ones(2, "f"))
    assert [warning.filename for warning in caught] == [__file__]


FALLBACKS = {
    "lp": lambda: mxdnn.pooling(np.ones((1, 1, 4), "f"), "lp", kernel=2),
    "13": lambda: mxdnn.relu(np.ones((2,) * 13, "f")),
    "int64": lambda: mxdnn.power(np.ones(2, "int64"), 3),
}


@pytest.mark.parametrize("cause", FALLBACKS)
def test_an_unavoidable_fallback_is_silent_but_gives_its_reason(cause):
    with mxdnn.profile() as ran:
        FALLBACKS[cause]()
    (step,) = ran.steps
    assert step.impl == "numpy"
    assert cause in step.reason
    with mxdnn.options(backend="onednn"), pytest.raises(mxdnn.UnsupportedError, match=cause):
        FALLBACKS[cause]()


def test_the_fallback_does_not_unfold_its_input(normal):
    x, weight = normal(1, 8, 128, 128), normal(8, 8, 7, 7)
    tracemalloc.start()
    try:
        with mxdnn.options(backend="numpy"):
            mxdnn.convolution(x, weight, pad=3)
        assert tracemalloc.get_traced_memory()[1] < 6 * x.nbytes
    finally:
        tracemalloc.stop()

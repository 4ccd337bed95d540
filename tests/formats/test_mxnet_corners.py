"""Where MXNet departs from other libraries. The values are those of MXNet 1.9.1."""

import numpy as np
import pytest
from checkpoints import write_symbol

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")


@pytest.fixture
def chain(tmp_path):
    def chain(*ops):
        nodes = ((op, f"n{at}", [at], attributes) for at, (op, attributes) in enumerate(ops))
        return mxdnn.load(write_symbol(tmp_path / "net.json", "data", *nodes))

    return chain


@pytest.mark.parametrize(
    ("dtype", "op", "attributes", "expected"),
    [
        ("uint8", "_div_scalar", {"scalar": "4.0", "is_int": "False"}, np.float64([0.5, 50])),
        ("int32", "_mul_scalar", {"scalar": "2.5", "is_int": "False"}, np.float64([5, 500])),
        ("int32", "_mul_scalar", {"scalar": "2.5"}, np.int32([4, 400])),
        ("int32", "_div_scalar", {"scalar": "-3", "is_int": "True"}, np.int32([0, -66])),
        ("int32", "_rminus_scalar", {"scalar": "0.9"}, np.int32([-2, -200])),
        ("int32", "_equal_scalar", {"scalar": "2.5"}, np.int32([1, 0])),
        ("uint8", "_plus_scalar", {"scalar": "100"}, np.uint8([102, 44])),
        ("int64", "_plus_scalar", {"scalar": str(2**60)}, np.int64([2**60 + 2, 2**60 + 200])),
        ("float32", "_mul_scalar", {"scalar": "2.5", "is_int": "True"}, np.float32([5, 500])),
    ],
)
def test_scalars(dtype, op, attributes, expected, chain):
    y = chain(("Cast", {"dtype": dtype}), (op, attributes))([2, 200])
    np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize(
    ("op", "attributes", "expected"),
    [
        ("Pooling_v1", {"kernel": "(3, 3)", "pad": "(1, 1)"}, [0, 0, 0, 0, -1, 0, 0, 0, 0]),
        ("Pooling_v1", {"kernel": "(3, 3)", "pad": "(1, 1)", "global_pool": "True"}, [-1]),
        (
            "Pooling_v1",
            {
                "kernel": "(2,2)",
                "stride": "(2,2)",
                "pool_type": "avg",
                "pooling_convention": "full",
            },
            [-1, -0.5, -0.5, -0.25],
        ),
        ("Pooling", {"kernel": "(3, 3)", "pool_type": "lp", "p_value": "1"}, [-9]),
        ("Pooling", {"kernel": "(3, 3)", "pool_type": "lp", "p_value": "3"}, [np.cbrt(-9)]),
        ("Pooling", {"global_pool": "True", "pool_type": "lp", "p_value": "3"}, [np.cbrt(-9)]),
    ],
)
def test_pooling(op, attributes, expected, chain):
    y = chain((op, attributes))(-np.ones((1, 1, 3, 3)))
    np.testing.assert_allclose(y.ravel(), expected, rtol=1e-6)


def test_odd_lp_pooling_has_a_gradient(chain):
    model = chain(("Pooling", {"kernel": "(2, 2)", "pool_type": "lp", "p_value": "3"}))
    executor = model.symbol.bind({"data": -np.ones((1, 1, 2, 2), np.float32)}, "write")
    executor.forward(training=True)
    executor.backward(np.ones((1, 1, 1, 1), np.float32))
    np.testing.assert_allclose(executor.grads["data"], 4 ** (-2 / 3), rtol=1e-5)

"""Long copies to evenly spaced elements, of which oneDNN's reorder would write only the first."""

import ml_dtypes
import numpy as np
import pytest

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

TYPES = [np.float32, np.uint8, np.int8, ml_dtypes.bfloat16]
TARGETS = {
    "last axis of one": ((1, 70_001, 4), np.s_[..., :1]),
    "column": ((70_001, 8), np.s_[:, 3]),
    "step": (280_004, np.s_[::4]),
    "alpha plane": ((2, 299, 299, 4), np.s_[..., 3]),
    "odd step": ((70_001, 3), np.s_[:, 1:2]),
    "whole vectors": ((65_536, 4), np.s_[:, 2]),
}


def values(rng, shape, dtype):
    return rng.integers(1, 60, shape).astype(dtype)


@pytest.mark.parametrize("target_type", TYPES)
@pytest.mark.parametrize("source_type", TYPES)
@pytest.mark.parametrize(("shape", "index"), TARGETS.values(), ids=TARGETS)
def test_assignment(shape, index, source_type, target_type, rng):
    expected = values(rng, shape, target_type)
    y, x = mxdnn.array(expected), values(rng, expected[index].shape, source_type)
    y[index], expected[index] = mxdnn.array(x), x
    assert np.array_equal(y.to_numpy(), expected)


@pytest.mark.parametrize("req", ["write", "add"])
@pytest.mark.parametrize(("shape", "index"), TARGETS.values(), ids=TARGETS)
def test_out(shape, index, req, rng):
    y = values(rng, shape, np.float32)
    expected, x = y.copy(), values(rng, y[index].shape, np.float32)
    mxdnn.relu(x, out=y[index], req=req)
    expected[index] = x + expected[index] * (req == "add")
    assert np.array_equal(y, expected)


@pytest.mark.parametrize("layout", ["aBc8b", "aBc16b"])
def test_from_blocks(layout, rng):
    x, y = values(rng, (1, 70_008), np.float32), mxdnn.zeros((1, 70_008, 4))
    y[..., 1] = mxdnn.array(x[..., None], layout=layout)[..., 0]
    assert np.array_equal(y.to_numpy()[..., 1], x)


@pytest.mark.parametrize("backend", ["auto", "onednn"])  # the second takes ref:any, which reorders
@pytest.mark.parametrize("dtype", TYPES[:3])
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [((1, 70_001, 1), -1, 4), ((1, 172, 309, 1), -1, 8), ((70_001, 1), 1, 12)],
)
def test_concat(shape, axis, count, dtype, backend, rng):
    parts = [values(rng, shape, dtype) for _ in range(count)]
    with mxdnn.options(backend=backend):
        y = mxdnn.concat(parts, axis)
    assert np.array_equal(y.to_numpy(), np.concatenate(parts, axis))

"""The operator corpus in tests/data/ops, whose README gives its format and its measure of error."""

import functools
import json
from pathlib import Path

import numpy as np

import mxdnn

FOLDER = Path(__file__).parent / "data" / "ops"
TOLERANCE = 2e-5


def _lines(name):
    return [json.loads(line) for line in (FOLDER / name).read_text().splitlines()]


CASES, REFUSALS = _lines("cases.jsonl"), _lines("errors.jsonl")


@functools.cache
def _archive():
    with np.load(FOLDER / "arrays.npz") as archive:
        return dict(archive)


def stored(case, name):
    return _archive()[f"{case['id']}/{name}"].copy()


def inputs(case):
    return [stored(case, f"in{position}") for position in range(case["inputs"])]


def run(case, *arrays, **options):
    function = getattr(mxdnn, case["fn"])
    return function(*([arrays] if case["fn"] == "concat" else arrays), **case["kwargs"], **options)


def binds_the_fallback_only(case):
    """oneDNN promises nothing for NaN or -inf in relu and max pooling."""
    finite = all(np.isfinite(array).all() for array in inputs(case))
    return not finite and "softmax" not in case["fn"]


def assert_close(got, expected, tolerance=TOLERANCE):
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.shape == expected.shape
    ordinary = np.abs(expected) < np.finfo(np.float32).max
    np.testing.assert_array_equal(got[~ordinary], expected[~ordinary])
    got, expected = got[ordinary].astype(np.float64), expected[ordinary].astype(np.float64)
    error = np.abs(got - expected).max(initial=0) / np.abs(expected).max(initial=1)
    assert error <= tolerance

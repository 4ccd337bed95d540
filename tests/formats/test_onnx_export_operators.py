"""Each operator, saved and run by ONNX Runtime."""

from contextlib import suppress

import corpus
import numpy as np
import pytest
import random_calls
from saving import declared, listed, run_saved

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def save_at(model, arrays, path):
    model(*map(np.array, arrays))
    names = [port.name for port, _ in [*model._runner.signatures][-1]]
    model.save(path, shapes={name: array.shape for name, array in zip(names, arrays)})


@pytest.mark.parametrize(
    "case",
    [case for case in corpus.CASES if not corpus.binds_the_fallback_only(case)],
    ids=lambda case: case["id"],
)
def test_corpus(case, path):
    arrays = corpus.inputs(case)
    save_at(mxdnn.compile(lambda *inputs: corpus.run(case, *inputs)), arrays, path)
    corpus.assert_close(*run_saved(path, *arrays), corpus.stored(case, "out"))
    corpus.assert_close(mxdnn.load(path)(*arrays), corpus.stored(case, "out"))


def compare_random_call(family, seed, path):
    """At the call's own size, and at another of the axes that the file leaves free."""
    draws = random_calls.Draws([random_calls.FAMILIES.index(family), seed])

    def expected(x):
        with mxdnn.options(backend="numpy"):
            return call.run([np.array(array) for array in (x, *call.arrays[1:])])

    while True:
        call = getattr(draws, family)()
        with suppress(mxdnn.ShapeError):
            expected(call.arrays[0])
            break
    model = mxdnn.compile(lambda x: call.run([x, *call.arrays[1:]]))
    with mxdnn.options(backend="numpy"):
        model(call.arrays[0])
    model.save(path)
    other = abs(
        draws.normal(*(draws.pick(1, 2, 5, 6, 9) if n is None else n for n in declared(path)[0]))
    )
    for x in (call.arrays[0], np.asarray(other)):
        try:
            wanted = expected(x)
        except (mxdnn.ShapeError, IndexError):
            continue
        for results in (run_saved(path, x), listed(mxdnn.load(path)(x))):
            for got, each in zip(results, wanted, strict=True):
                corpus.assert_close(got, each)


@pytest.mark.parametrize("family", random_calls.FAMILIES)
def test_random_calls(family, path):
    for seed in range(12 if family in ("pooling", "convolution", "deconvolution") else 2):
        compare_random_call(family, seed, path)


ROWS, COLUMNS = np.array([[2], [-1]]), np.array([0, 3, 1])


@pytest.mark.parametrize(
    "index",
    [
        np.s_[1, None, ..., -2],
        np.s_[::-1, -9::-1, 1:-1:2, 9:0:-2],
        np.s_[None, :, 3:1],
        np.s_[:, ROWS],
        np.s_[:, ROWS, COLUMNS],
        np.s_[None, 1:, ROWS, :, COLUMNS],
        np.s_[1, :, COLUMNS],
        np.s_[..., 1, COLUMNS],
    ],
    ids=str,
)
def test_indexing_is_numpys(index, path, normal):
    x = normal(3, 4, 5, 6)
    save_at(mxdnn.compile(lambda x: x[index]), [x], path)
    np.testing.assert_array_equal(*run_saved(path, x), x[index], strict=True)


def test_types_promote_as_in_numpy(path):
    a, b = np.arange(-3, 3, dtype=np.int32), np.arange(1, 7, dtype=np.int64)

    def fn(a, b):
        return a + b, a / b, a.sum(), np.maximum(a, 1), (a * 0.6).astype("int16")

    save_at(mxdnn.compile(fn), [a, b], path)
    for got, wanted in zip(run_saved(path, a, b), fn(a, b), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)

import corpus
import numpy as np
import pytest

import mxdnn

CASES = [case for case in corpus.CASES if case["grads"]]


def blocked(array):
    tags = {3: "nCw8c", 4: "nChw16c", 5: "nCdhw8c"}
    return mxdnn.array(array, layout=tags.get(array.ndim))


def view_of_blocked(array):
    """The array as an offset slice of a larger one, which no descriptor fits."""
    if array.ndim < 2:
        return mxdnn.array(np.stack([array, array]))[1, ...]
    wider = np.pad(array, [(1, 0), (3, 2)] + [(0, 0)] * (array.ndim - 2), constant_values=np.nan)
    return blocked(wider)[1:, 3:-2]


@pytest.mark.parametrize(
    ("backend", "wrap"),
    [("numpy", np.array), ("auto", np.array), ("auto", blocked), ("auto", view_of_blocked)],
    ids=["fallback", "onednn", "blocked", "view"],
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_gradients_match_the_corpus(case, backend, wrap):
    arrays = [wrap(array) for array in corpus.inputs(case)]

    def function(*chosen):
        given = dict(zip(case["grads"], chosen))
        return corpus.run(case, *(given.get(n, array) for n, array in enumerate(arrays)))

    with mxdnn.options(backend=backend):
        y, pullback = mxdnn.vjp(function, *(arrays[n] for n in case["grads"]))
        gradients = pullback(wrap(corpus.stored(case, "dout")))
    corpus.assert_close(y, corpus.stored(case, "out"))
    for position, gradient in zip(case["grads"], gradients):
        corpus.assert_close(gradient, corpus.stored(case, f"grad{position}"))
    if case["kwargs"].get("training"):
        corpus.assert_close(arrays[3], corpus.stored(case, "after3"))
        corpus.assert_close(arrays[4], corpus.stored(case, "after4"))

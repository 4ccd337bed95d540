import corpus
import numpy as np
import pytest

import mxdnn

every_case = pytest.mark.parametrize("case", corpus.CASES, ids=lambda case: case["id"])


def check_forward(case):
    arrays = corpus.inputs(case)
    result = corpus.run(case, *arrays)
    assert result.dtype == np.float32
    corpus.assert_close(result, corpus.stored(case, "out"))
    updated = (3, 4) if case["kwargs"].get("training") else ()
    for position, array in enumerate(arrays):
        if position in updated:
            corpus.assert_close(array, corpus.stored(case, f"after{position}"))
        else:
            np.testing.assert_array_equal(array, corpus.stored(case, f"in{position}"))


@every_case
def test_fallback(case):
    with mxdnn.options(backend="numpy"):
        check_forward(case)


@pytest.mark.parametrize("check", [False, True], ids=["plain", "checked"])
@pytest.mark.parametrize(
    "case",
    [case for case in corpus.CASES if not corpus.binds_the_fallback_only(case)],
    ids=lambda case: case["id"],
)
def test_onednn(case, check):
    with mxdnn.options(check=check):
        check_forward(case)


@pytest.mark.parametrize("case", corpus.REFUSALS, ids=lambda case: case["id"])
def test_both_paths_refuse_in_the_same_words(case):
    messages = set()
    for backend in ("auto", "onednn", "numpy"):
        arrays = [np.ones(shape, np.float32) for shape in case["shapes"]]
        with mxdnn.options(backend=backend), pytest.raises(mxdnn.Error) as refusal:
            corpus.run(case, *arrays)
        assert isinstance(refusal.value, ValueError)
        messages.add(str(refusal.value))
    (message,) = messages
    assert message.startswith(f"{case['fn']}: ")
    assert case["mentions"] in message

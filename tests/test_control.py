from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxdnn

REPORT = """
import numpy as np, mxdnn
with mxdnn.profile() as ran:
    mxdnn.relu(np.ones(4, "f"))
print(*(f"{step.op}={step.impl}" for step in ran.steps))
mxdnn.show_config()
"""


def runs_in_numpy():
    with mxdnn.profile() as ran:
        mxdnn.relu(np.ones(4, np.float32))
    return ran.steps[0].impl == "numpy"


def test_options_nest_and_end_with_their_block():
    with mxdnn.options(backend="numpy"):
        with mxdnn.options(winograd=False):
            assert runs_in_numpy()
        with pytest.raises(KeyError), mxdnn.options(backend="auto"):
            raise KeyError
        assert runs_in_numpy()
    assert not runs_in_numpy()


def test_options_and_profiles_stay_in_their_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with mxdnn.options(backend="numpy"), mxdnn.profile() as ran:
            assert not pool.submit(runs_in_numpy).result()
    assert not ran.steps


@pytest.mark.parametrize("options", [{"backend": "gpu"}, {"check": "yes"}, {"winograd": 2}])
def test_a_bad_option_is_refused(options):
    with pytest.raises(mxdnn.ParameterError, match=next(iter(options))), mxdnn.options(**options):
        pass


@pytest.mark.parametrize(
    ("variables", "sign"),
    [
        ({"MXDNN_BACKEND": "numpy"}, "activation=numpy"),
        ({"MXDNN_CHECK": "1"}, "check=numpy"),
        ({"MXDNN_WINOGRAD": "0"}, "winograd  False"),
        ({"MXDNN_OWN_KERNELS": "0"}, "own_kernels False"),
        ({"MXDNN_BACKEND": "gpu"}, "MXDNN_BACKEND='gpu', expected one of"),
        ({"MXDNN_CHECK": "maybe"}, "MXDNN_CHECK='maybe', expected 0 or 1"),
    ],
)
def test_defaults_come_from_the_environment(variables, sign, run_python):
    done = run_python("-c", REPORT, **variables)
    assert sign in done.stdout + done.stderr


def test_a_profile_lists_what_ran(normal):
    x = mxdnn.array(normal(1, 16, 4, 4), layout="nChw16c")
    with mxdnn.profile() as outer:
        mxdnn.relu(x)
        with mxdnn.profile() as inner:
            mxdnn.pooling(x, "lp", kernel=2)
    mxdnn.relu(x)
    assert [step.op for step in outer.steps] == ["activation", "reorder", "pooling"]
    assert inner.steps == outer.steps[1:]
    assert [step.reason is None for step in outer.steps] == [True, True, False]
    assert all(step.seconds > 0 for step in outer.steps)
    for step, row in zip(outer.steps, str(outer).splitlines()[1:]):
        assert row.split()[:2] == [step.op, step.impl]


def test_results_do_not_depend_on_the_thread_count(normal):
    x, weight, before = normal(2, 16, 32, 32), normal(16, 16, 3, 3), mxdnn.get_num_threads()
    results = []
    try:
        for count in (2, 1, 2):
            mxdnn.set_num_threads(count)
            assert mxdnn.get_num_threads() == count
            results.append(mxdnn.convolution(x, weight))
    finally:
        mxdnn.set_num_threads(before)
    np.testing.assert_allclose(results[1], results[0], atol=1e-4)
    np.testing.assert_array_equal(results[2], results[0])


@pytest.mark.parametrize("count", [0, -1, 1.0, True, 10**6])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(mxdnn.ParameterError):
        mxdnn.set_num_threads(count)

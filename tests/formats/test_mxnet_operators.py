"""Each operator against what MXNet recorded, or against its definition where MXNet cannot run."""

import numpy as np
import pytest
from checkpoints import assert_matches
from mxnet_cases import ANSWERS, CASES, symbol_json

import mxdnn


@pytest.fixture(scope="module")
def answers():
    with np.load(ANSWERS) as archive:
        yield archive


@pytest.fixture
def run(tmp_path):
    """Runs one node. Its first input is the model's, and the rest are parameters."""

    def run(op, attributes, *arrays):
        names = [f"x{n}" for n in range(len(arrays))]
        path = tmp_path / "node.json"
        path.write_text(symbol_json(op, attributes, names, attributes.get("num_outputs", 1)))
        return mxdnn.load(path, dict(zip(names[1:], arrays[1:])))(arrays[0])

    return run


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_matches_mxnet(case, answers, run):
    results = run(case.op, case.attributes, *case.arrays().values())
    expected = answers[case.id]
    assert_matches(results, expected, 2e-5)
    first = results[0] if isinstance(results, tuple) else results
    assert first.dtype == (np.float32 if expected.dtype == np.float16 else expected.dtype)


def test_batch_norm_ignores_gamma_by_default(run):
    one = np.ones(1, np.float32)
    y = run("BatchNorm", {}, one.reshape(1, 1, 1, 1), 5 * one, 0 * one, 0 * one, one)
    assert np.asarray(y).item() == pytest.approx(0.9995, abs=1e-6)


def test_prelu_has_a_slope_for_each_channel(run):
    slopes = np.float32([0.1, 0.2, 0.3])
    y = run("LeakyReLU", {"act_type": "prelu"}, -np.ones((1, 3, 3, 3), np.float32), slopes)
    np.testing.assert_allclose(y, np.broadcast_to(-slopes[:, None, None], (1, 3, 3, 3)))


def test_randomised_relu_takes_the_middle_slope(run):
    y = run("LeakyReLU", {"act_type": "rrelu", "lower_bound": 0.1, "upper_bound": 0.3}, [-1.0, 2.0])
    np.testing.assert_allclose(y, [-0.2, 2], rtol=1e-6)


def test_same_pooling_pads_only_the_end(run):
    attributes = {"kernel": (3,), "stride": (2,), "pooling_convention": "same"}
    y = run("Pooling", attributes, -np.arange(7.0).reshape(1, 1, 7))
    assert np.asarray(y).tolist() == [[[0, -2, -4, -6]]]


def test_channels_last_convolution(run, normal):
    x, weight = normal(2, 5, 6, 3), normal(4, 2, 2, 3)
    attributes = {"kernel": (2, 2), "num_filter": 4, "no_bias": True, "layout": "NHWC"}
    windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2))
    expected = np.einsum("nhwcij,oijc->nhwo", windows, weight)
    assert_matches(run("Convolution", attributes, x, weight), [expected])


@pytest.mark.parametrize(
    ("name", "definition"),
    [
        ("log_sigmoid", lambda x: -np.log1p(np.exp(-x))),
        ("mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
    ],
)
def test_activations_of_mxnet_2(run, normal, name, definition):
    x = normal(3, 8)
    assert_matches(run(name, {}, x), [definition(x)])
    assert_matches(run("Activation", {"act_type": name}, x), [definition(x)])


def test_log1p_runs_natively(run):
    x = np.float32([[-0.9, -1e-9, 1e-9, 0.3, 1e9]])
    with mxdnn.options(backend="onednn"):
        np.testing.assert_allclose(run("log1p", {}, x), np.log1p(x), rtol=1e-6)


def test_integers_stay_integers(tmp_path):
    path = tmp_path / "node.json"
    text = symbol_json("_div_scalar", {"scalar": 2}, ["x"])
    path.write_text(text.replace('"name": "x"', '"name": "x", "attrs": {"__dtype__": "4"}'))
    y = mxdnn.load(path)([7, -7])
    assert (y.dtype, np.asarray(y).tolist()) == (np.int32, [3, -3])


@pytest.mark.parametrize(
    ("op", "attributes", "mention"),
    [
        ("Dropout", {"mode": "always"}, "mode='always'"),
        ("log_softmax", {"use_length": True}, "use_length=True"),
        ("BatchNorm", {"output_mean_var": True}, "output_mean_var=True"),
        ("Activation", {"act_type": "swirl"}, "act_type='swirl'"),
        ("relu", {"with_sum": True}, "unknown attribute with_sum"),
        ("_linalg_gemm2", {"axis": 0}, "axis='0'"),
    ],
)
def test_no_attribute_is_ignored(run, op, attributes, mention):
    with pytest.raises(mxdnn.UnsupportedError, match=mention):
        run(op, attributes, np.ones((2, 2), np.float32))


@pytest.mark.parametrize(
    ("op", "attributes", "shapes"),
    [
        ("Reshape", {"shape": (0, 0, 0)}, [(2, 3)]),
        ("Reshape", {"shape": (-4, 0, -1)}, [(2, 3)]),
        ("Reshape", {"shape": (0, 4)}, [(2, 6)]),
        ("elemwise_add", {}, [(2, 3), (1, 3)]),
        ("FullyConnected", {"num_hidden": 4, "no_bias": True}, [(2, 3), (5, 3)]),
        ("slice_axis", {"axis": 1, "begin": 0, "end": 9}, [(2, 3)]),
        ("slice_like", {}, [(2, 3), (2, 4)]),
        ("Crop", {"num_args": 1, "h_w": (3, 3), "offset": (2, 0)}, [(1, 1, 4, 4)]),
        ("squeeze", {"axis": 1}, [(2, 3)]),
        ("tile", {"reps": (10**12,)}, [(2, 3)]),
        ("SwapAxis", {"dim2": 2}, [(2, 3)]),
    ],
)
def test_shapes_that_do_not_fit_name_the_node(run, normal, op, attributes, shapes):
    with pytest.raises(mxdnn.ShapeError, match=r"^node 'node': "):
        run(op, attributes, *(normal(*shape) for shape in shapes))

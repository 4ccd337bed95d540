"""Each range belongs to its value, at every size and in every branch."""

import pickle

import numpy as np
import pytest
from onnx_graphs import write

import mxdnn
from mxdnn._quantize import bfloat16
from mxdnn._quantize.report import LayerReport, Report

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

_rng = np.random.default_rng(1)
W0, W1, W2, W3 = (
    _rng.standard_normal((8, 8, 3, 3), np.float32) * gain for gain in (0.1, 4, 0.002, 9)
)
EVEN, ODD = (_rng.standard_normal((2, 8, n, n), np.float32) for n in (16, 17))


def conv(x, w):
    return mxdnn.convolution(x, w, pad=1)


def pad(x, before, after, mode="edge"):
    return mxdnn.pad(x, ((0, 0), (0, 0), (before, after), (before, after)), mode)


def error(model, reference, *inputs):
    got, expected = np.array(model(*inputs)), np.array(reference(*inputs))
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def is_int8(model, reference, *inputs):
    """Rounding shows, and no range is another value's."""
    return 0.003 < error(model, reference, *inputs) < 0.05


def network(if_odd):
    def run(x):
        y = conv(x, W0)
        y = if_odd(y) if x.shape[2] % 2 else y
        return conv(pad(mxdnn.relu(conv(pad(y, 1, 1), W1)), 1, 1), W2)

    return mxdnn.compile(run)


SAME_VALUES = {
    "edge": lambda y: pad(y, 0, 1),
    "zeros": lambda y: pad(y, 0, 1, "constant"),
    "crop": lambda y: y[:, :, :-1, 1:],
}
OTHER_VALUES = {
    "scale": lambda y: y * 100,
    "layer": lambda y: conv(y, W3),
    "activation": lambda y: np.exp(2 * y.copy()),
    "fill": lambda y: mxdnn.pad(y, ((0, 0), (0, 0), (0, 1), (0, 1)), value=30),
}


@pytest.mark.parametrize("batches", [[EVEN], [ODD], [EVEN, ODD]], ids=["even", "odd", "both"])
@pytest.mark.parametrize("name", SAME_VALUES)
def test_what_follows_sizes_changes_no_range(name, batches):
    model = network(SAME_VALUES[name])
    small = mxdnn.quantize(model, batches)
    assert all(is_int8(small, model, x) for x in (EVEN, ODD))
    copied = pickle.loads(pickle.dumps(small))
    assert all(np.array_equal(copied(x), small(x)) for x in (EVEN, ODD))


@pytest.mark.parametrize("name", ["scale", "layer", "fill"])
def test_each_trace_keeps_its_own_ranges(name):
    model = network(OTHER_VALUES[name])
    small = mxdnn.quantize(model, [EVEN, ODD])
    assert all(is_int8(small, model, x) for x in (EVEN, ODD))


@pytest.mark.parametrize("name", OTHER_VALUES)
def test_a_value_that_was_never_met_stays_float32(name):
    def run(x):
        return conv(conv(OTHER_VALUES[name](x) if x.shape[2] % 2 else x, W1), W2)

    model = mxdnn.compile(run)
    small = mxdnn.quantize(model, [EVEN])
    assert is_int8(small, model, EVEN)
    # The input itself was met, so a layer on it is still rounded.
    assert error(small, model, ODD) < (0.03 if name == "layer" else 1e-5)


@pytest.mark.parametrize(
    "choose",
    [
        lambda x, odd: x * (100 if odd else 2),
        lambda x, odd: conv(x, W3 if odd else W0),
        lambda x, odd: mxdnn.activation(x, "elu", alpha=90 if odd else 1),
        lambda x, odd: conv(mxdnn.concat([x, 99 * x])[:, 8 * odd : 8 + 8 * odd], W0),
    ],
    ids=["number", "weights", "parameter", "channels"],
)
def test_alike_operators_on_other_numbers_give_other_values(choose):
    model = mxdnn.compile(lambda x: conv(choose(x, x.shape[2] % 2), W1))
    assert error(mxdnn.quantize(model, [EVEN]), model, ODD) < 0.05


def test_one_layer_on_two_parts_has_two_ranges():
    def run(x):
        loud, quiet = x[:, :, :8] + 0, x[:, :, 8:] + 0
        return conv(conv(quiet, W0), W1) + 0 * conv(conv(loud, W0), W1)

    x = EVEN.copy()
    x[:, :, :8] *= 1000
    model = mxdnn.compile(run)
    assert is_int8(mxdnn.quantize(model, [x]), model, x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: conv(conv(x, W0 * 2), W1.astype("f8").astype("f")),
        lambda x: conv(x + np.ones(x.shape[2:], "f"), W1),
    ],
    ids=["weights", "table"],
)
def test_arrays_that_each_trace_makes_anew(function):
    model = mxdnn.compile(function)
    small = mxdnn.quantize(model, [EVEN])
    assert all(is_int8(small, model, x) for x in (EVEN, ODD))


LAYERS = """(float[n, 8, h, w] x) => (float[n, 8, h, w] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w0)  r = Relu(a)  y = Conv<pads = [1, 1, 1, 1]>(r, w1) }"""
SIZES = [(1, 8, 9, 9), (2, 8, 16, 5), (3, 8, 33, 40), (1, 8, 1, 1)]


def test_a_model_that_is_called_twice_has_ranges_for_each_call(tmp_path):
    inner = mxdnn.load(write(tmp_path, LAYERS, w0=W0, w1=W1))
    model = mxdnn.compile(lambda x: inner(x) + 0 * inner(1000 * x))
    small = mxdnn.quantize(model, [EVEN])
    assert is_int8(small, model, ODD)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(small))(EVEN), small(EVEN))


def test_a_quantised_model_is_imported_once(tmp_path, normal, imports, steps_of):
    small = mxdnn.quantize(mxdnn.load(write(tmp_path, LAYERS, w0=W0, w1=W1)), [EVEN, ODD])
    imports.clear()
    for shape in SIZES:
        assert "quantize" in [step.op for step in steps_of(small, normal(*shape))]
    assert len(imports) == 1


@pytest.mark.parametrize("has_matrix_unit", [False, True])
def test_a_bfloat16_model_is_imported_once(has_matrix_unit, tmp_path, normal, imports, monkeypatch):
    """On a CPU without the instructions, the kernels then compute on the rounded values."""
    cpu = bfloat16.CPU._replace(multiplies_bfloat16=True, has_matrix_unit=has_matrix_unit)
    monkeypatch.setattr(bfloat16, "CPU", cpu)
    path = write(tmp_path, LAYERS, w0=W0, w1=W1)
    model, inputs = mxdnn.load(path, precision="bfloat16"), [normal(*shape) for shape in SIZES]
    for x in inputs:
        model(x)
    assert len(imports) == 1
    assert all(1e-4 < error(model, mxdnn.load(path), x) < 1e-2 for x in inputs)


BRANCHES = """(float[n, 8, h, w] x) => (float[n, 8, h, w] y) {
    [stem] s = Conv<pads = [1, 1, 1, 1]>(x, w0)
    total = ReduceSum<keepdims = 0>(x)  positive = Greater(total, zero)
    y = If(positive) <
        then_branch = a () => (float[n, 8, h, w] p) {
            [loud] l = Conv<pads = [1, 1, 1, 1]>(s, w3)
            [after_loud] p = Conv<pads = [1, 1, 1, 1]>(l, w1) },
        else_branch = b () => (float[n, 8, h, w] q) {
            [quiet] k = Conv<pads = [1, 1, 1, 1]>(s, w2)
            [after_quiet] q = Conv<pads = [1, 1, 1, 1]>(k, w1) }> }"""
UP, DOWN = EVEN + 0.2, ODD - 0.2


@pytest.fixture
def branching(tmp_path):
    return mxdnn.load(write(tmp_path, BRANCHES, zero=np.float32(0), w0=W0, w1=W1, w2=W2, w3=W3))


def test_layers_in_branches_are_quantised(branching, imports):
    small = mxdnn.quantize(branching, [UP, UP, DOWN])
    assert [row.name for row in small.report] == [
        "stem",
        "loud",
        "after_loud",
        "quiet",
        "after_quiet",
    ]
    for row in small.report:
        assert row.precision == "int8"
        assert 0.003 < row.own_error <= row.total_error + 1e-6 < 0.05
    for model in (small, pickle.loads(pickle.dumps(small))):
        imports.clear()
        results = [model(x) for x in (UP, DOWN, DOWN[:1])]
        assert len(imports) == 1
        for y, x in zip(results, (UP, DOWN)):
            assert is_int8(lambda _, y=y: y, branching, x)


def test_a_branch_that_was_never_taken(branching):
    small = mxdnn.quantize(branching, [UP], exclude=["after_loud"])
    precisions = {row.name: row.precision for row in small.report}
    assert precisions["after_loud"] == precisions["after_quiet"] == "float32"
    assert precisions["loud"] == "int8"
    assert is_int8(small, branching, DOWN)
    with pytest.raises(mxdnn.ParameterError, match=r"nonesuch.*after_quiet"):
        mxdnn.quantize(branching, [UP], exclude=["nonesuch"])


def test_the_report_prints_names_as_text():
    table = str(Report([LayerReport("a\x1b[2J\nb", "int8", 0.01, 0.02)]))
    header, row = table.split("\n")
    assert "\x1b" not in table
    assert header.index("precision") == row.index("int8")

"""Pickles of models: what they keep, and that those of every earlier format still open."""

import copy
import io
import pickle
from pathlib import Path

import checkpoints
import corpus
import numpy as np
import pytest
from saving import OTHER_SHAPES, SIZED, listed

import mxdnn
from mxdnn._formats import pickles

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning", "ignore:.*bfloat16")

SAMPLES = Path(__file__).parents[1] / "data" / "pickles"
# The narrow types are compared with float32: a few steps of 2**-8, or of 1/255.
TOLERANCES = {"bfloat16": 2e-2, "int8": 2e-2}


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "mxdnn" or module.startswith(("numpy", "builtins")), (module, name)
        return super().find_class(module, name)


def again(model):
    return PublicOnly(io.BytesIO(pickle.dumps(model))).load()


def assert_same(model, fn, *inputs, **named):
    results, expected = model(*inputs, **named), fn(*map(mxdnn.array, inputs), **named)
    for got, wanted in zip(listed(results), listed(expected), strict=True):
        assert got.dtype == wanted.dtype
        corpus.assert_close(got, wanted)


@pytest.mark.parametrize("file", sorted(SAMPLES.glob("*.pickle")), ids=lambda file: file.stem)
def test_samples_open(file):
    sample = PublicOnly(io.BytesIO(file.read_bytes())).load()
    with np.load(file.with_suffix(".npz")) as arrays:
        x, *expected = arrays.values()
    if isinstance(sample, mxdnn.Symbol):
        (sample,) = sample.bind({"x": x}).forward()
    results = sample(x) if isinstance(sample, mxdnn.Model) else sample
    checkpoints.assert_matches(results, expected, TOLERANCES.get(file.stem.split("-")[0], 1e-4))


def test_the_current_format_has_a_sample_of_each_kind():
    for kind in (
        "array",
        "compiled",
        "compiled-sized",
        "mxnet",
        "onnx",
        "bfloat16",
        "int8",
        "symbol",
    ):
        assert (SAMPLES / f"{kind}-{pickles.VERSION}.pickle").is_file()


def test_pickles_need_neither_onnx_nor_the_function(run_python):
    script = f"""
import pathlib, pickle, sys
import numpy as np
sys.modules["onnx"] = None
for name in ("compiled-sized-1", "onnx-1"):
    model = pickle.loads(pathlib.Path({str(SAMPLES)!r}, name + ".pickle").read_bytes())
    print(np.shape(pickle.loads(pickle.dumps(model))(np.ones((7, 3, 9, 9)))[0]))
"""
    result = run_python("-c", script)
    assert result.stdout.splitlines() == ["(7, 3, 4, 4)", "(5,)"], result.stderr


@pytest.mark.parametrize("case", corpus.CASES[::7], ids=lambda case: case["id"])
def test_operators(case):
    model, arrays = mxdnn.compile(lambda *inputs: corpus.run(case, *inputs)), corpus.inputs(case)
    with mxdnn.options(backend="numpy"):
        model(*corpus.inputs(case))
        corpus.assert_close(again(model)(*arrays), corpus.stored(case, "out"))


def test_a_function_that_asks_for_no_shape_serves_any(normal):
    weight = normal(4)

    def fn(x, /, y, *, z=None):
        return [mxdnn.relu(x * 2 + y) + weight, x if z is None else z]

    model = mxdnn.compile(fn)
    copied = again(model)
    assert (copied.inputs, copied.outputs) == (["x", "y"], ["output0", "output1"])
    assert_same(copied, fn, normal(4), y=normal(1))
    assert_same(copied, fn, normal(2, 3, 1, 5, 4), normal(4))
    assert_same(copied, fn, np.arange(4), np.arange(4))
    with pytest.raises(mxdnn.ShapeError, match="before pickling"):
        copied(normal(4), normal(4), z=normal(2))
    model(normal(4), normal(4), z=normal(2))
    assert_same(again(model), fn, normal(4), normal(4), z=normal(3))


@pytest.mark.parametrize("name", SIZED)
def test_a_function_that_asks_for_shapes_serves_other_sizes(name, normal):
    model = mxdnn.compile(SIZED[name])
    model(normal(2, 3, 12, 14))
    copied = again(again(model))
    for shape in OTHER_SHAPES:
        assert_same(copied, SIZED[name], normal(*shape))


def test_it_need_not_have_been_called(normal):
    assert_same(again(mxdnn.compile(SIZED["shuffle"])), SIZED["shuffle"], normal(5, 3, 4, 7))
    with pytest.raises(mxdnn.UnsupportedError, match="call it once"):
        pickle.dumps(mxdnn.compile(lambda x: x.reshape(len(x), 9973, 7)))


def test_a_graph_that_follows_no_rule_serves_what_it_has_run_on(normal):
    def fn(x):
        return x / x.shape[1] ** 0.5

    model = mxdnn.compile(fn)
    for width in range(2, 9):
        model(normal(1, width))
    copied = again(model)
    for shape in ((1, 2), (1, 5), (6, 8)):
        assert_same(copied, fn, normal(*shape))
    with pytest.raises(mxdnn.ShapeError, match=r"has none for x: float32\[1, 9\]"):
        copied(normal(1, 9))


def test_parameters_are_copied_as_they_are_now_and_stay_writable(normal):
    weight, x = mxdnn.array(normal(8, 3, 1, 1), layout="OIhw8i8o"), normal(1, 3, 2, 2)
    model = mxdnn.compile(lambda x: mxdnn.convolution(x, weight))
    before = model(x)
    weight *= 2
    assert b"8i8o" not in pickle.dumps(model)
    copied = copy.deepcopy(model)
    corpus.assert_close(copied(x), before * 2)
    copied.params["param0"] = weight * 3
    corpus.assert_close(copied(x), before * 6)
    corpus.assert_close(model(x), before * 2)


class Scale(mxdnn.CustomOp):
    def __init__(self, factor):
        self.factor = factor

    def forward(self, x):
        return x * self.factor


def test_a_custom_operator_is_pickled_as_itself(normal, monkeypatch):
    monkeypatch.setattr(mxdnn, "Scale", Scale, raising=False)  # where pickle can import it from
    monkeypatch.setattr(Scale, "__module__", "mxdnn")
    model = mxdnn.compile(lambda x: Scale(3)(x).reshape(len(x), -1))
    model(normal(2, 3, 4))
    assert_same(again(model), lambda x: x.reshape(5, -1) * 3, normal(5, 2, 2))


def test_gradients_and_inner_models(normal):
    inner = mxdnn.load(checkpoints.symbol_of("made-conv1d"))
    x = checkpoints.case_of("made-conv1d")[0]["data"]

    def fn(x):
        return mxdnn.vjp(inner, x)[1](inner(x))[0]

    model = mxdnn.compile(fn)
    model(x)
    assert_same(again(model), fn, normal(5, *x.shape[1:]))


@pytest.mark.parametrize("name", ["made-residual", "made-pyramid", "made-float16-siamese"])
def test_loaded_models(name, tmp_path):
    model = mxdnn.load(checkpoints.symbol_of(name))
    checkpoints.assert_runs_like_mxnet(model, name)
    model.save(tmp_path / "model.onnx")
    for loaded in (model, mxdnn.load(tmp_path / "model.onnx")):
        copied = again(loaded)
        assert (repr(copied), list(copied.params)) == (repr(loaded), list(loaded.params))
        checkpoints.assert_runs_like_mxnet(copied, name)


@pytest.mark.parametrize("asks_for_shapes", [False, True])
def test_precision_is_kept(asks_for_shapes, normal):
    filters, x = normal(16, 16, 3, 3), normal(2, 16, 8, 8)

    def fn(x):
        y = mxdnn.convolution(mxdnn.convolution(x, filters, activation="relu"), filters)
        return y.reshape(len(x), -1) if asks_for_shapes else y

    for model in (mxdnn.compile(fn, precision="bfloat16"), mxdnn.quantize(mxdnn.compile(fn), [x])):
        expected, copied = model(x), again(model)
        assert repr(copied) == repr(model)
        np.testing.assert_array_equal(copied(x), expected)


def test_a_newer_format_is_refused():
    with pytest.raises(mxdnn.UnsupportedError, match="upgrade mxdnn"):
        mxdnn._unpickle_model(pickles.VERSION + 1, {})


def test_a_symbols_graph_is_plain_data(normal):
    weight, x, y = normal(4, 3), normal(2, 3), normal(4)
    hidden = mxdnn.fully_connected(mxdnn.variable("x"), weight, activation="relu")
    symbol = again(hidden * 2 + mxdnn.variable("y"))
    assert symbol.inputs == ["x", "y"]
    (result,) = symbol.bind({"x": x, "y": y}).forward()
    corpus.assert_close(result, np.maximum(x @ weight.T, 0) * 2 + y)
    with pytest.raises(mxdnn.UnsupportedError, match="operator 'model'"):
        pickle.dumps(mxdnn.compile(lambda x: x).symbol)

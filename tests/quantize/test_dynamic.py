"""`quantize(model)` with no batches: int8 with a scale for each filter and each row of data."""

import pickle

import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx_graphs import build, session

import mxdnn


def quantized(function):
    return mxdnn.quantize(mxdnn.compile(function))


def product(weight):
    return quantized(lambda x: mxdnn.fully_connected(x, weight))


def in_int8(model, x, layers=1):
    with mxdnn.profile() as ran:
        y = np.asarray(model(x))
    assert sum("gemm_int8" in step.impl for step in ran.steps) == layers
    return y


def definition(x, weight):
    """In float64, but for the products that decide how an element is rounded."""

    def rounded(rows):
        largest = np.maximum(abs(rows).max(1, keepdims=True), np.float32(2.0**-120))
        return np.rint(rows * (127 / largest)).astype(float) * largest / 127

    return rounded(x) @ rounded(weight).T


def assert_rows_close(y, expected):
    assert (abs(y - expected) <= 2e-6 * abs(expected).max(1, keepdims=True)).all()


@pytest.mark.parametrize(
    ("rows", "depth", "filters"),
    [(1, 1, 1), (7, 3, 5), (16, 384, 1152), (131, 1537, 385), (500, 67, 70), (5, 3073, 17)],
)
def test_it_matches_the_definition(normal, rows, depth, filters):
    x, weight = normal(rows, depth), normal(filters, depth)
    model = product(weight)
    model(x * np.nan)  # poisons the buffers
    y = in_int8(model, x)
    assert_rows_close(y, definition(x, weight))
    assert np.linalg.norm(y - x @ weight.T) < 0.02 * np.linalg.norm(y)
    assert np.array_equal(y[-1:], in_int8(model, x[-1:]))


@pytest.mark.parametrize("depth", [64, 1 << 17])
def test_no_sum_saturates(rng, depth, tmp_path):
    signs = np.float32([np.ones(depth), -np.ones(depth), rng.choice([-1, 1], depth)])
    model = product(signs)
    assert_rows_close(in_int8(model, signs), signs @ signs.T)
    model.save(tmp_path / "model.onnx")
    assert_rows_close(session(tmp_path / "model.onnx").run(None, {"x": signs})[0], signs @ signs.T)


def test_a_longer_sum_stays_in_float32():
    ones = np.ones((2, (1 << 17) + 1), np.float32)
    assert (in_int8(product(ones), ones, layers=0) == ones.shape[1]).all()


def test_rows_of_any_magnitude(normal, tmp_path):
    magnitudes = np.float32([0, 1e-36, 1e-33, 1e-13, 1, 1e20, 1e35])
    x, weight = normal(7, 500) * magnitudes[:, None], normal(65, 500)
    weight[3] = 0
    model = product(weight)
    assert_rows_close(in_int8(model, x), definition(x, weight))
    model.save(tmp_path / "model.onnx")
    (saved,) = session(tmp_path / "model.onnx").run(None, {"x": x})
    assert_rows_close(saved, definition(x, weight))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_reaches_its_results_alone(normal, value, tmp_path):
    model, x = product(normal(100, 1901)), normal(20, 1901)
    clean = in_int8(model, x)
    x[7, 1900] = x[11, 0] = x[12, 40] = value
    clean[[7, 11, 12]] = np.nan
    np.testing.assert_array_equal(in_int8(model, x), clean)
    model.save(tmp_path / "model.onnx")
    (saved,) = session(tmp_path / "model.onnx").run(None, {"x": x})
    assert np.array_equal(np.isnan(saved), np.isnan(clean))


def test_a_filter_that_is_not_finite_reaches_its_results_alone(normal):
    weight = normal(20, 30)
    weight[2, 5], weight[17, 0] = np.nan, np.inf
    assert (np.isnan(in_int8(product(weight), normal(3, 30))) == np.isin(range(20), [2, 17])).all()


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "softrelu"])
@pytest.mark.parametrize("flatten", [False, True])
def test_biases_activations_and_sums(normal, activation, flatten):
    x, weight, bias = normal(3, 5, 14), normal(33, 70 if flatten else 14), normal(33)
    addend = normal(3, 33) if flatten else normal(3, 5, 33)

    def layer(x, weight=weight):
        return mxdnn.fully_connected(x, weight, bias, flatten=flatten, activation=activation)

    y = definition(x.reshape(-1, weight.shape[1]), weight).reshape(addend.shape) + bias
    y = mxdnn.activation(np.float32(y), activation) if activation else y
    model = quantized(lambda x, addend: layer(x) + addend)
    assert_close(in_int8(lambda x: model(x, addend), x), y + addend, 1e-5)


def test_vectors_empty_batches_and_strided_inputs(normal):
    weight, x = normal(30, 20), normal(30, 8).T
    model = quantized(lambda x: x @ weight)
    assert_rows_close(in_int8(model, x), definition(x, weight.T))
    assert np.array_equal(in_int8(model, x[0]), in_int8(model, x)[0])
    assert model(x[:0]).shape == (0, 20)


@pytest.fixture
def block(normal):
    """A transformer's, with no bias for the keys."""
    graph = """(float[batch, length, 64] x) => (float[batch, length, 64] y) {
        [query] q0 = MatMul(x, wq)    q1 = Add(q0, bq)    q2 = Reshape(q1, heads)
        [key] k1 = MatMul(x, wk)      k2 = Reshape(k1, heads)
        [value] v0 = MatMul(x, wv)    v1 = Add(v0, bv)    v2 = Reshape(v1, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(q2)
        k = Transpose<perm = [0, 2, 3, 1]>(k2)
        v = Transpose<perm = [0, 2, 1, 3]>(v2)
        scores = MatMul(q, k)    shares = Softmax(scores)    mixed = MatMul(shares, v)
        rows = Transpose<perm = [0, 2, 1, 3]>(mixed)    joined = Reshape(rows, whole)
        [out] o = MatMul(joined, wo)    summed = Add(o, x)
        [up] wide = MatMul(summed, wu)    active = Relu(wide)
        [down] narrow = MatMul(active, wd)    y = Add(narrow, summed)
    }"""
    weights = {name: normal(64, 64) / 16 for name in ("wq", "wk", "wv", "wo")}
    weights |= {"wu": normal(64, 99) / 8, "wd": normal(99, 64) / 8}
    shapes = {"heads": np.int64([0, 0, 4, 16]), "whole": np.int64([0, 0, 64])}
    model = mxdnn.load(build(graph, bq=normal(64), bv=normal(64), **weights, **shapes))
    model.metadata["task"] = "test"
    return model


def relative_error(y, expected):
    return np.linalg.norm(np.subtract(y, expected)) / np.linalg.norm(expected)


def test_a_block_stays_fused_and_a_sample_does_not_depend_on_its_batch(block, normal):
    model, x = mxdnn.quantize(block), normal(3, 11, 64)
    x[1] *= 1e4
    y = in_int8(model, x, layers=4)
    with mxdnn.profile() as ran:
        model(x)
    assert len(ran.steps) == 5
    assert 1e-4 < relative_error(y[0], block(x)[0]) < 0.02
    assert np.array_equal(y[2:], model(x[2:]))
    assert model.report is None


def test_check_mode_and_numpy_agree(block, normal):
    model, x = mxdnn.quantize(block), normal(2, 9, 64)
    with mxdnn.options(check=True):
        y = in_int8(model, x, layers=4)
    with mxdnn.options(backend="numpy"):
        assert relative_error(model(x), y) < 1e-3


def test_it_follows_writes_to_the_original(block, normal):
    model, x = mxdnn.quantize(block), normal(2, 9, 64)
    before = np.asarray(model(x))
    block.params["wd"][...] = 5 * normal(99, 64)
    assert relative_error(model(x), block(x)) < 0.03 < relative_error(model(x), before)


def test_exclude(block, normal):
    x = normal(2, 9, 64)
    in_int8(mxdnn.quantize(block, exclude=["up", "down"]), x, layers=2)
    everything = "query", "key", "value", "out", "up", "down"
    assert np.array_equal(mxdnn.quantize(block, exclude=everything)(x), block(x))
    with pytest.raises(mxdnn.ParameterError, match=r"\['top'\] names no layer.* query, key"):
        mxdnn.quantize(block, exclude="top")
    with pytest.raises(mxdnn.ParameterError, match="batches is empty"):
        mxdnn.quantize(block, [])


def test_it_pickles(block, normal):
    model, x = mxdnn.quantize(block, exclude=["up"]), normal(2, 9, 64)
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(in_int8(copy, x, layers=3), model(x))
    assert copy.metadata == {"task": "test"}


def test_it_saves_as_integers_and_loads_onto_the_same_kernel(block, normal, tmp_path):
    model, path = mxdnn.quantize(block), tmp_path / "model.onnx"
    model.save(path)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    assert sum(node.op_type == "MatMulInteger" for node in graph.node) == 6
    assert [t.data_type for t in graph.initializer if len(t.dims) == 2] == [2] * 6
    loaded = mxdnn.load(path)
    assert (loaded.metadata, loaded.input_specs) == ({"task": "test"}, block.input_specs)
    for x in normal(1, 5, 64), normal(3, 17, 64):
        y = np.asarray(model(x))
        assert np.array_equal(in_int8(loaded, x, layers=4), y)
        assert relative_error(session(path).run(None, {"x": x})[0], y) < 1e-3


@pytest.mark.parametrize("limit", ["SSE41", "AVX2", "AVX2_VNNI", "AVX512_CORE"])
def test_other_cpus_have_the_same_sums(run_python, normal, tmp_path, limit):
    x, weight = normal(13, 1603), normal(77, 1603)
    x[0] = weight[0] = 1
    np.savez(tmp_path / "case.npz", x=x, weight=weight, y=in_int8(product(weight), x))
    script = """if True:
        import sys, numpy as np, mxdnn
        x, weight, y = np.load(sys.argv[1]).values()
        model = mxdnn.quantize(mxdnn.compile(lambda x: mxdnn.fully_connected(x, weight)))
        print((abs(model(x).to_numpy() - y) <= 1e-6 * abs(y).max(1, keepdims=True)).all())
    """
    done = run_python("-c", script, tmp_path / "case.npz", ONEDNN_MAX_CPU_ISA=limit)
    assert done.stdout == "True\n", done.stderr

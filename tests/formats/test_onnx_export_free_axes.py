"""A loaded model is saved from its one graph, with its file's free axes and metadata."""

import json
import pickle
import warnings

import checkpoints
import corpus
import numpy as np
import onnx
import pytest
from mxnet_cases import CASES, symbol_json
from onnx.backend.test.loader import load_model_tests
from onnx_graphs import build, session, write
from PIL import Image, ImageDraw
from saving import assert_saves, declared, interface, listed, run_saved, session_of

import mxdnn
from mxdnn._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

METADATA = {"character": "a\nb\n字", "empty": ""}
BERT = """(int64[batch, sequence] ids, int64[batch, sequence] mask)
    => (float[batch, sequence, 16] hidden) {
    size = Shape(ids)  length = Gather(size, one)  at = Range(zero, length, one)
    placed = Gather(positions, at)  words = Gather(table, ids)  sum = Add(words, placed)
    x = LayerNormalization(sum, gamma, beta)
    split = Concat<axis = 0>(size, heads)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
    seen = Unsqueeze(mask, middle)  keep = Cast<to = 9>(seen)
    raw = MatMul(q, k)  scores = Where(keep, raw, lowest)  p = Softmax(scores)
    c0 = MatMul(p, v)  c1 = Transpose<perm = [0, 2, 1, 3]>(c0)
    whole = Shape(x)  context = Reshape(c1, whole)
    out = MatMul(context, wo)  residual = Add(out, x)
    hidden = LayerNormalization(residual, gamma, beta) }"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.onnx"


@pytest.fixture
def bert(tmp_path, normal):
    weights = {f"w{name}": normal(16, 16) / 8 for name in "qkvo"}
    weights |= {"table": normal(50, 16), "positions": normal(128, 16)}
    weights |= {"gamma": normal(16), "beta": normal(16), "lowest": np.float32(-1e4)}
    model = build(BERT, zero=0, one=1, heads=[2, 8], middle=[1, 2], **weights)
    onnx.helper.set_model_props(model, METADATA)
    model.doc_string, model.model_version = "A small encoder.", 7
    onnx.save(model, tmp_path / "bert.onnx")
    return tmp_path / "bert.onnx"


def sentences(rng, *shapes):
    return [(rng.integers(0, 50, shape), rng.integers(0, 4, shape).clip(0, 1)) for shape in shapes]


def assert_keeps_the_interface(source, path):
    saved = onnx.load(path)
    assert interface(path) == interface(source)
    assert {entry.key: entry.value for entry in saved.metadata_props} == METADATA
    assert (saved.doc_string, saved.model_version) == ("A small encoder.", 7)


def test_an_encoder_runs_at_any_batch_and_length(bert, path, rng):
    graph = assert_saves(bert, *sentences(rng, (1, 1), (3, 17), (2, 128)))
    assert_keeps_the_interface(bert, path)
    assert [node.op_type for node in graph.node].count("LayerNormalization") == 2


def test_a_quantised_encoder_does_too(bert, path, rng):
    model = mxdnn.quantize(mxdnn.load(bert), sentences(rng, (8, 20)))
    pickle.loads(pickle.dumps(model)).save(path)
    assert_keeps_the_interface(bert, path)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    for ids, mask in sentences(rng, (1, 5), (3, 77)):
        # Runtimes may round a value on the border to different steps, of which there are 255.
        corpus.assert_close(*run_saved(path, ids, mask), model(ids, mask), 4 / 255)


def test_so_do_the_files_of_the_command_line(bert, path, tmp_path, rng):
    ((ids, mask),) = sentences(rng, (4, 9))
    np.savez(tmp_path / "sample.npz", ids=ids, mask=mask)
    for command, *rest in (["convert"], ["quantize", str(tmp_path / "sample.npz")]):
        assert not main([command, str(bert), str(path), *rest])
        assert_keeps_the_interface(bert, path)


def test_shapes_fixes_an_axis_that_the_file_left_free(bert, path):
    mxdnn.load(bert).save(path, shapes={"ids": (None, 12), "mask": (None, 12)})
    sizes = "batch", 12
    assert interface(path) == {"ids": sizes, "mask": sizes, "hidden": (*sizes, 16)}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Relu(x)", (None, 4, None, None)),
        ("r = Slice(x, zeros, ones, sides)  y = Add(r, table)", (None, 4, None, None)),
        ("y = Reshape(x, merged)", (1, 4, None, None)),
        ("y = Reshape(x, whole)", (1, 4, 6, 6)),
        ("f = Flatten(x)  y = MatMul(f, w)", (None, 4, 6, 6)),
        (
            "s = Slice(x, zeros, sixes, sides)  f = Flatten(s)  y = MatMul(f, w)",
            (None, 4, None, None),
        ),
        ("y = Resize(x, , , larger)", (1, 4, None, None)),
        ("m = GlobalMaxPool(x)  y = Squeeze(m)", (1, 4, None, None)),
    ],
    ids=[
        *("plain", "one cell", "merged batch", "constant shape", "classifier", "crop", "resize"),
        "squeeze",
    ],
)
def test_a_fixed_axis_is_freed_where_it_can_be(body, expected, tmp_path, path, normal):
    constants = {"merged": [1, -1], "whole": [1, 144], "w": normal(144, 2)}
    constants |= {"zeros": [0, 0], "sixes": [6, 6], "sides": [2, 3], "larger": [1, 4, 27, 27]}
    constants |= {"ones": [1, 1], "table": normal(3, 5)}
    source = write(tmp_path, f"(float[1, 4, 6, 6] x) => (float[] y) {{ {body} }}", **constants)
    model = mxdnn.load(source)
    model.save(path)
    assert declared(path) == [expected]
    x = normal(*(9 if size is None else size for size in expected))
    corpus.assert_close(*run_saved(path, x), model(x))
    if expected.count(None) < 3:
        with pytest.raises(mxdnn.ShapeError, match=r"^save: axis . of input 'x' cannot be free"):
            model.save(path, shapes={"x": (None, 4, None, None)})


def test_a_choice_by_size_fixes_only_the_axes_that_it_asks_for(tmp_path, path, normal):
    graph = """(float[n, m, k] x) => (float[] y) {
        s = ReduceMax<axes = [0], keepdims = 0>(x)  y = Squeeze(s) }"""
    model = mxdnn.load(write(tmp_path, graph))
    model(normal(2, 1, 5))
    model.save(path)
    assert interface(path)["x"] == ("n", 1, 5)
    corpus.assert_close(*run_saved(path, x := normal(7, 1, 5)), x.max(0)[0])


def test_a_free_axis_stays_free_where_a_layer_takes_one_size(tmp_path, normal):
    graph = "(float[n, c, h, w] x) => (float[n, 2] y) { f = Flatten(x)  y = MatMul(f, m) }"
    assert_saves(write(tmp_path, graph, m=normal(24, 2)), normal(1, 2, 3, 4), normal(5, 6, 2, 2))


def test_a_searched_size_is_not_kept_for_a_classifier(path):
    checkpoints.load_quietly(checkpoints.symbol_of("made-conv1d")).save(path)
    assert declared(path)[0][2] is None


def test_axes_that_share_a_name_need_not_be_equal(tmp_path, normal):
    graph = """(float[any, any] x) => (float[a, b] y) {
        s = Shape(x)  r = Gather(s, back)  y = Reshape(x, r) }"""
    assert_saves(write(tmp_path, graph, back=[1, 0]), normal(3, 5))


def test_a_table_row_gives_both_the_import_and_the_export(tmp_path, normal):
    graph = """(float[n] x) => (float[n] y) {
        a = HardSigmoid<beta = 0.25>(x)  b = Sub(a, x)  c = Elu<alpha = 2.0>(b)  y = Atan(c) }"""
    saved = assert_saves(write(tmp_path, graph), normal(9))
    assert [node.op_type for node in saved.node] == ["HardSigmoid", "Sub", "Elu", "Atan"]


def test_a_size_of_zero_is_not_a_copy(path):
    model = mxdnn.compile(lambda x: x.reshape(x.shape[1], x.shape[0], x.shape[2] * x.shape[3]))
    model.save(path, shapes={"x": (None, 4, None, None)})
    for shape, expected in {(0, 4, 6, 6): (4, 0, 36), (2, 4, 0, 6): (4, 2, 0)}.items():
        assert run_saved(path, np.zeros(shape, np.float32))[0].shape == expected


def doubled(x, shape):
    """`x`, repeated along each axis that `shape` leaves free."""
    return np.tile(x, [2 if size is None else 1 for size in shape])


def assert_runs_like_the_model(model, path, arrays, is_random=False):
    """Returns at how many of two sizes the model runs. Each runtime draws its own numbers."""
    shapes, runs, saved = declared(path), 0, session(path)
    for inputs in (arrays, list(map(doubled, arrays, shapes))):
        try:
            expected = listed(model(*inputs))
        except mxdnn.Error:
            continue
        results, runs = saved.run(None, dict(zip(model.inputs, inputs))), runs + 1
        for got, wanted in zip(results, expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if not is_random:
                corpus.assert_close(got.astype(float), np.asarray(wanted, float), 1e-4)
    return runs


def with_one_free_input(case):
    """The case's model, in which the other inputs are initializers."""
    model, kind = onnx.ModelProto(), case.model.graph.node[0].op_type
    model.CopyFrom(case.model)
    for port, values in zip(model.graph.input[1:], case.data_sets[0][0][1:]):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, port.name))
    axes = list(enumerate(model.graph.input[0].type.tensor_type.shape.dim))
    for axis, size in axes[2:] if kind == "Resize" else axes:  # ONNX Runtime resizes only images
        size.dim_param = f"n{axis}"
    return model


def test_every_node_case_is_saved_with_free_axes(tmp_path, path):
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in load_model_tests(kind="node") if case.model]
    runs, pinned = 0, set()
    for case in cases:
        inputs, source = case.data_sets[0][0], tmp_path / "case.onnx"
        if not inputs or not all(isinstance(x, np.ndarray | np.generic) for x in inputs):
            continue
        if (x := inputs[0]).dtype != np.float32 or x.size < 2 or "expanded" in case.name:
            continue
        onnx.save(with_one_free_input(case), source)
        try:
            (model := mxdnn.load(source))(x)
        except mxdnn.UnsupportedError:
            continue
        model.save(path)
        is_random = any(n.op_type.startswith("Random") for n in onnx.load(path).graph.node)
        runs += assert_runs_like_the_model(model, path, [x], is_random)
        sizes = zip(declared(source)[0], declared(path)[0])
        if any(before is None and after is not None for before, after in sizes):
            pinned.add(case.model.graph.node[0].op_type)
    assert runs > 800
    assert pinned <= {"Resize", "AveragePool", "LpPool", "ConvTranspose"}  # see docs/saving.md


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.id)
def test_every_mxnet_case_is_saved_with_free_axes(case, tmp_path, path):
    (x, *params), outputs = case.arrays().values(), case.attributes.get("num_outputs", 1)
    names = [f"x{n}" for n in range(1 + len(params))]
    (tmp_path / "node.json").write_text(symbol_json(case.op, case.attributes, names, outputs))
    model = mxdnn.load(tmp_path / "node.json", dict(zip(names[1:], params)))
    model(x)
    model.save(path)
    assert assert_runs_like_the_model(model, path, [x])


@pytest.mark.parametrize(
    "name",
    [
        *("basic_pitch", "dtln_1", "gtcrn", "magika_v2_1", "magika_v3_3", "openseeface_landmarks"),
        *("ppocr_cls", "ppocr_det", "retinaface_int8_qdq", "selfie_segmentation", "silero_vad"),
        *("squeezenet_fp16", "ultraface_rfb320", "winml_candy", "yolox_nano", "yunet_n_dynamic"),
    ],
)
def test_public_files(name, path, rng):
    source = checkpoints.shared("onnx", name, "model.onnx")
    try:
        model = mxdnn.load(source)
    except mxdnn.UnsupportedError:
        pytest.skip("it has an operator that mxdnn lacks")
    model.save(path)
    before, after = interface(source), interface(path)
    for key, sizes in before.items():
        assert all(a == b for a, b in zip(sizes, after[key]) if isinstance(a, str))
    assert onnx.load(path).metadata_props == onnx.load(source).metadata_props

    inputs = json.loads(source.with_name("source.json").read_text())["inputs"]
    arrays = [
        page(x["shape"]) if name == "ppocr_det" else rng.uniform(x["low"], x["high"], x["shape"])
        for x in map(inputs.get, model.inputs)
    ]
    arrays = [
        x.astype(spec.dtype, order="C")
        for x, spec in zip(arrays, mxdnn.load(path).input_specs.values())
    ]
    saved, tolerance = (
        session_of(path),
        {"fp16": 1e-3, "qdq": 4 / 255}.get(name.split("_")[-1], 1e-4),
    )
    shapes = declared(path)
    if name == "silero_vad":  # whose own file fails on a longer window
        shapes[0] = (None, arrays[0].shape[1])
    for each in (arrays, list(map(doubled, arrays, shapes))):
        results = saved.run(None, dict(zip(model.inputs, each)))
        for got, wanted in zip(results, listed(model(*each)), strict=True):
            assert got.any()
            corpus.assert_close(got.astype(float), np.asarray(wanted, float), tolerance)


def page(shape):
    """Lines of text, since a text detector finds nothing in noise."""
    image = Image.new("L", shape[:1:-1], 255)
    ImageDraw.Draw(image).text((20, 20), "The quick brown fox\n" * 6, 0, font_size=32)
    return np.broadcast_to(np.asarray(image) / 64 - 2, shape)

"""Model.save: whole models, free axes, names, refusals and the file itself."""

import os

import checkpoints
import corpus
import numpy as np
import onnx
import pytest
from onnx import helper
from saving import OTHER_SHAPES, SIZED, declared, listed, run_saved, session_of

import mxdnn
from mxdnn._formats.onnx import output_file

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

ANY_IMAGE = [
    *("made-deconv-crop", "made-depthwise", "made-gluon-export", "made-pixel-shuffle"),
    *("made-residual", "made-shuffle", "cifar-resnet20-v1", "cifar-resnet20-v2", "lffd-head"),
    "lffd-plate-small",
]
ONE_IMAGE = [
    *("made-conv1d", "made-conv3d", "made-float16-siamese", "made-inception-lrn", "made-legacy"),
    *("made-pyramid", "made-style", "lenet", "linear-regression", "mnist-mlp-gluon"),
    *("mobileface-v1", "mobileface-v3"),
]
FREE = {"x": (None, 3, None, None)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def layer(normal):
    weight = normal(40, 3, 3, 3)
    return mxdnn.compile(lambda x: mxdnn.convolution(x, weight, activation="relu"))


def checkpoint(name):
    return checkpoints.load_quietly(checkpoints.symbol_of(name), checkpoints.params_of(name))


@pytest.mark.parametrize("name", ANY_IMAGE + ONE_IMAGE)
def test_checkpoint(name, path, normal):
    model, (inputs, expected) = checkpoint(name), checkpoints.case_of(name)
    model(**inputs)
    model.save(path)
    session, loaded = session_of(path), mxdnn.load(path)
    checkpoints.assert_matches(session.run(None, inputs), expected)
    checkpoints.assert_matches(loaded(**inputs), expected)
    assert (loaded.inputs, loaded.outputs) == (model.inputs, model.outputs)

    grown = (5, 0, 17, 32) if name in ANY_IMAGE else (5, 0, 0, 0, 0)
    others = {n: normal(*map(sum, zip(x.shape, grown))) for n, x in inputs.items()}
    expected = list(map(np.asarray, listed(model(**others))))
    checkpoints.assert_matches(session.run(None, others), expected)
    checkpoints.assert_matches(loaded(**others), expected)


@pytest.mark.parametrize(
    "name", ["made-conv1d", "made-conv3d", "made-legacy", "made-residual", "made-style", "lenet"]
)
def test_checkpoint_that_was_never_called(name, path):
    checkpoint(name).save(path)
    inputs, expected = checkpoints.case_of(name)
    checkpoints.assert_matches(session_of(path).run(None, inputs), expected)


def test_parameters_and_inner_values_keep_their_names(path):
    model = checkpoint("made-deconv-crop")
    model.save(path)
    graph = onnx.load(path).graph
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for name, values in model.params.items():
        np.testing.assert_array_equal(stored[name], values)
    layers = [f"{node.output[0]}_output" for node in graph.node if node.op_type == "Conv"]
    assert layers
    assert set(layers) <= set(model.internals)


@pytest.mark.parametrize("name", SIZED)
def test_sizes_that_follow_the_input(name, path, normal):
    mxdnn.compile(SIZED[name]).save(path, shapes=FREE)
    assert declared(path) == [FREE["x"]]
    loaded = mxdnn.load(path)
    for x in (normal(*shape) for shape in OTHER_SHAPES):
        expected = listed(SIZED[name](mxdnn.array(x)))
        for results in (run_saved(path, x), listed(loaded(x))):
            for got, wanted in zip(results, expected, strict=True):
                corpus.assert_close(got, wanted)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x / x.shape[2] ** 0.5,
        lambda x: x * np.arange(x.shape[2], dtype=np.float32)[:, None],
        lambda x: mxdnn.relu(x) if x.shape[2] > 1000 else x,
        lambda x: x * (2 if x.shape[2] % 2 else 0.5),
        lambda x: x[:, :, : min(x.shape[2], 700)],
        lambda x: mxdnn.concat([x[:, :, [row]] for row in range(x.shape[2])], 2),
        lambda x: mxdnn.pooling(x, kernel=(x.shape[2], 1)),
        lambda x: x + np.ones((10, 1), np.float32),
    ],
    ids=["root", "ramp", "branch", "parity", "cap", "loop", "attribute", "tied"],
)
def test_an_axis_that_cannot_be_free_is_fixed_or_refused(fn, path, normal):
    model = mxdnn.compile(fn)
    model(normal(2, 3, 10, 12))
    with pytest.raises(mxdnn.ShapeError, match="save: axis 2 of input 'x' cannot be free"):
        model.save(path, shapes=FREE)
    assert not path.exists()
    model.save(path)
    assert declared(path) == [(None, 3, 10, None)]
    x = normal(1, 3, 10, 7)
    corpus.assert_close(*run_saved(path, x), fn(mxdnn.array(x)))


def test_a_size_that_it_has_run_on_is_never_got_wrong(path, normal):
    model = mxdnn.compile(lambda x: -x if len(x) == 1234 else x + 1)
    model(normal(1234, 2)), model(normal(3, 2))
    model.save(path)
    assert declared(path) == [(3, 2)]


def test_axes_that_vary_together_or_in_steps(path, normal):
    def fn(image, mask):
        small = mxdnn.pooling(image, kernel=16, stride=16)
        return mxdnn.resize(small, scale=16) + image * mxdnn.resize(mask, scale=2)

    model = mxdnn.compile(fn)
    model(normal(2, 3, 32, 48), normal(2, 1, 16, 24))
    model.save(path)
    assert declared(path) == [(None, 3, None, None), (None, 1, None, None)]
    arrays = normal(3, 3, 80, 16), normal(3, 1, 40, 8)
    corpus.assert_close(*run_saved(path, *arrays), fn(*arrays))


def test_shapes_fixes_and_frees_just_what_it_says(layer, path):
    layer.save(path, shapes={"x": (4, 3, None, 9)})
    assert declared(path) == [(4, 3, None, 9)]


def test_a_function_that_was_never_called_gets_its_channels_from_its_weights(path, normal):
    weight = normal(4, 11, 3)
    mxdnn.compile(lambda x: mxdnn.convolution(x, weight)).save(path)
    assert declared(path) == [(None, 11, None)]


def test_outputs_that_repeat_or_are_not_computed(path, normal):
    weight, x = normal(3), normal(2, 3)
    model = mxdnn.compile(lambda x, unused: (x, weight, y := x + weight, y))
    model(x, x)
    model.save(path)
    assert [y.name for y in session_of(path).get_outputs()] == model.outputs
    for got, wanted in zip(run_saved(path, x, x), (x, weight, x + weight, x + weight), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("attributes", "opset"),
    [
        ({"mode": "nearest", "coordinate_transformation_mode": "asymmetric"}, 13),
        ({"mode": "nearest", "coordinate_transformation_mode": "half_pixel_symmetric"}, 19),
        ({"mode": "linear", "coordinate_transformation_mode": "align_corners"}, 13),
        ({"mode": "cubic", "exclude_outside": 1}, 13),
        ({"mode": "linear", "antialias": 1}, 18),
    ],
    ids=str,
)
def test_an_onnx_file_saves_with_its_meaning(attributes, opset, tmp_path, path, normal):
    nodes = [
        helper.make_node("Resize", ["x", "", "scales"], ["y"], **attributes),
        helper.make_node("Floor", ["y"], ["floor"]),
        helper.make_node("Greater", ["y", "floor"], ["above"]),
        helper.make_node("Where", ["above", "y", "floor"], ["z"]),
        helper.make_node("ArgMax", ["z"], ["best"], axis=1),
    ]
    x, z, best = (
        helper.make_tensor_value_info(name, kind, ["n", None if kind > 1 else 3, name, f"{name}2"])
        for name, kind in (("x", 1), ("z", 1), ("best", 7))
    )
    scales = onnx.numpy_helper.from_array(np.float32([1, 1, 0.625, 1.5]), "scales")
    graph = helper.make_graph(nodes, "graph", [x], [z, best], [scales])
    source = tmp_path / "source.onnx"
    imports = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=9), source)
    model, image = mxdnn.load(source), normal(2, 3, 16, 10)
    model(image)
    model.save(path)
    for got, wanted in zip(run_saved(path, image), run_saved(source, image), strict=True):
        corpus.assert_close(got, wanted)


@pytest.mark.filterwarnings("ignore:.*bfloat16")
def test_bfloat16_saves_its_float32_graph(layer, path, normal):
    x = normal(1, 3, 8, 8)
    mxdnn.compile(layer._network.fn, precision="bfloat16").save(path)
    corpus.assert_close(*run_saved(path, x), layer(x))


def test_int8_saves_as_qdq(path):
    inputs, _ = checkpoints.case_of("made-residual")
    model = mxdnn.quantize(checkpoint("made-residual"), [inputs])
    model.save(path)
    assert declared(path) == [(None, 3, None, None)]
    graph = onnx.load(path).graph
    makers = {node.output[0]: node for node in graph.node}
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    layers = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
    assert layers
    for x, weight, *bias in (node.input for node in layers):
        assert makers[x].op_type == makers[weight].op_type == "DequantizeLinear"
        assert types[makers[weight].input[0]] == onnx.TensorProto.INT8
        assert all(types[name] == onnx.TensorProto.FLOAT for name in bias)
    # Runtimes may round a value on the border to different steps, of which there are 255.
    expected = [np.asarray(model(**inputs))]
    checkpoints.assert_matches(session_of(path).run(None, inputs), expected, 4 / 255)
    checkpoints.assert_matches(mxdnn.load(path)(**inputs), expected, 4 / 255)


class Negate(mxdnn.CustomOp):
    def forward(self, x):
        return -x


@pytest.mark.parametrize(
    ("fn", "shapes", "error", "words"),
    [
        (lambda x: Negate()(x), None, mxdnn.UnsupportedError, "Negate is a custom operator"),
        (
            lambda x: mxdnn.vjp(mxdnn.tanh, x)[1](x),
            None,
            mxdnn.UnsupportedError,
            "gradient cannot be written",
        ),
        (lambda x: (y := x.astype("int8")) @ y.T, None, mxdnn.UnsupportedError, "cannot express"),
        (lambda x: x.transpose(range(7)), None, mxdnn.ShapeError, "pass their sizes"),
        (lambda x: x.reshape(7), {"x": (2, 3)}, mxdnn.ShapeError, "cannot reshape"),
        (lambda x: x, {"y": (1,)}, mxdnn.ParameterError, r"names \['y'\], but the inputs are"),
        (lambda x: x, {"x": (-1, 3)}, mxdnn.ParameterError, r"shapes\['x'\]"),
        (lambda x: x, {"x": 3}, mxdnn.ParameterError, "expected sizes"),
        (lambda x: x, [(1, 3)], mxdnn.ParameterError, "expected a dict"),
    ],
)
def test_a_refusal_leaves_the_old_file(fn, shapes, error, words, path):
    path.write_text("old")
    with pytest.raises(error, match=f"^save: .*{words}"):
        mxdnn.compile(fn).save(path, shapes=shapes)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("limit", [0, output_file.LARGEST_MESSAGE], ids=["external", "inside"])
def test_a_failed_write_leaves_the_old_file(limit, layer, path, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    path.write_text("old")
    monkeypatch.setattr(output_file, "LARGEST_MESSAGE", limit)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        layer.save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_missing_folder_is_reported_by_the_given_path(layer, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.onnx"):
        layer.save(tmp_path / "absent" / "model.onnx")


def test_large_weights_go_beside_the_file_and_spare_older_ones(layer, path, monkeypatch, normal):
    monkeypatch.setattr(output_file, "LARGEST_MESSAGE", 0)
    layer.save(path)
    layer.save(path)
    names = {file.name for file in path.parent.iterdir()}
    assert names == {"model.onnx", "model.onnx.data", "model.onnx.1.data"}
    path.with_name("model.onnx.data").unlink()
    x = normal(2, 3, 6, 7)
    corpus.assert_close(*run_saved(path, x), layer(x))
    corpus.assert_close(mxdnn.load(path)(x), layer(x))

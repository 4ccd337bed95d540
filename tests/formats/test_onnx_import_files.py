"""`load` on ONNX files: its options, the ways that tensors are stored, and damage."""

import contextlib
import pickle
import shutil

import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx_graphs import assert_matches_runtime, build, write

import mxdnn
from mxdnn._formats.onnx import reader

NET = """(float[n, 3, h, w] x) => (float[n, 2] y) {
    features = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)
    clipped = Clip(features, low, high)
    pooled = GlobalAveragePool(clipped)
    rows = Reshape(pooled, shape)
    y = Gemm<transB = 1>(rows, dense)
}"""
EXOTIC = """(float[n, 3] x, float[n] other) => (float[] y) {
    a = Relu(x)
    b = acme.Scale<factor = 2.0, label = "twice">(a)
    c = RegexFullMatch(b)
    d = RegexFullMatch(c)
    e = Softmax<sharpness = 2>(d)
    y = Add(e, other)
}"""


class Scale(mxdnn.CustomOp):
    def __init__(self, attributes):
        self.attributes = attributes

    def forward(self, x):
        return x * self.attributes["factor"]


@pytest.fixture
def net(normal):
    weights = {"filters": normal(8, 3, 3, 3), "bias": normal(8), "dense": normal(2, 8)}
    return build(NET, **weights, low=np.float32(0), high=np.float32(6), shape=[0, -1])


@pytest.fixture
def path(net, tmp_path):
    onnx.save(net, tmp_path / "modèle v1.onnx")
    return tmp_path / "modèle v1.onnx"


@pytest.fixture
def x(normal):
    return normal(2, 3, 6, 5)


def with_external_data(net, folder, **entries):
    folder.mkdir(exist_ok=True)
    path = folder / "net.onnx"
    onnx.save(net, path, save_as_external_data=True, location="net.data", size_threshold=100)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def test_names(path):
    model = mxdnn.load(path)
    assert (model.inputs, model.outputs) == (["x"], ["y"])
    assert model.internals == ["features", "clipped", "pooled", "rows", "y"]
    assert list(model.params) == ["filters", "bias", "dense"]


def test_writes_to_parameters_show(path, x):
    model = mxdnn.load(path)
    before = model(x).to_numpy()
    model.params["dense"] *= 2
    assert_close(model(x), 2 * before)


def test_params_replace_initializers(path, x):
    model = mxdnn.load(path, {"dense": np.ones((2, 8)), "low": 6.0})
    assert_close(model(x), np.full((2, 2), 48))
    with pytest.raises(mxdnn.ParameterError, match="dence"):
        mxdnn.load(path, {"dence": np.ones((2, 8))})
    with pytest.raises(mxdnn.ShapeError, match=r"'dense'.*\(8, 2\), expected \(2, 8\)"):
        mxdnn.load(path, {"dense": np.ones((8, 2))})


def test_outputs_cut_off_what_follows(path, x):
    model = mxdnn.load(path, outputs=["clipped", "features"])
    clipped, features = model(x)
    assert_close(features, mxdnn.convolution(x, *model.params.values(), pad=1))
    assert_close(clipped, np.clip(features, 0, 6))
    with pytest.raises(mxdnn.ParameterError, match="'feature'"):
        mxdnn.load(path, outputs="feature")


def test_unsupported_operators_are_listed_at_once(tmp_path):
    with pytest.raises(mxdnn.UnsupportedError) as caught:
        mxdnn.load(write(tmp_path, EXOTIC))
    listed = (
        "acme.Scale",
        "RegexFullMatch: node 'c' and 1 more",
        "Softmax with the attribute 'sharpness'",
    )
    for part in (*listed, "model.onnx", "outputs=", "custom_ops="):
        assert part in str(caught.value)


def test_survey(tmp_path):
    survey = reader.survey(write(tmp_path, EXOTIC))
    assert [port.shape for port in survey.inputs] == [(None, 3), (None,)]
    assert survey.operators["RegexFullMatch"] == 2
    assert survey.unsupported == ("RegexFullMatch", "Softmax", "acme.Scale")
    assert reader.survey(tmp_path / "model.onnx", ["a"]).unsupported == ()


@pytest.mark.parametrize("key", ["Scale", "acme.Scale"])
def test_custom_operator(key, normal, tmp_path):
    model = mxdnn.load(write(tmp_path, EXOTIC), outputs="b", custom_ops={key: lambda a: Scale(a)})
    x = normal(2, 3)
    assert model.inputs == ["x"]
    assert_close(model(x), 2 * np.maximum(x, 0))


def test_state_restores(path, x):
    model = mxdnn.load(path)
    state = pickle.dumps(model._network.state())
    assert b"mxdnn" not in state
    restored = mxdnn.Model(reader.restore(pickle.loads(state), model._network.params))
    np.testing.assert_array_equal(restored(x), model(x))


def test_model_within_another_graph(path, x):
    model = mxdnn.load(path)
    assert_close(mxdnn.compile(lambda x: model(x) + 1)(x), model(x).to_numpy() + 1)


def test_error_names_the_node(path, normal):
    with pytest.raises(mxdnn.ShapeError, match=r"node 'features' \(Conv\).*\(8, 3, 3, 3\)"):
        mxdnn.load(path)(normal(1, 4, 6, 6))


def as_lists(graph):
    for tensor in graph.initializer:
        value = onnx.numpy_helper.to_array(tensor)
        listed = onnx.helper.make_tensor(tensor.name, tensor.data_type, value.shape, value.ravel())
        tensor.CopyFrom(listed)


def as_constant_nodes(graph):
    for tensor in graph.initializer:
        graph.node.insert(0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor))
    del graph.initializer[:]


def also_as_inputs(graph):
    for t in graph.initializer:
        graph.input.append(onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims))


def out_of_order(graph):
    graph.node.reverse()


@pytest.mark.parametrize("change", [as_lists, as_constant_nodes, also_as_inputs, out_of_order])
def test_other_ways_to_write_the_graph(change, net, path, x):
    expected = mxdnn.load(path)(x)
    change(net.graph)
    onnx.save(net, path)
    model = mxdnn.load(path)
    assert set(model.params) == {"filters", "bias", "dense"}
    np.testing.assert_array_equal(model(x), expected)


def test_local_function(normal, x, tmp_path):
    text = """(float[n, 3, h, w] x) => (float[] y) { y = acme.Layer(x, filters) }
        <domain: "acme", opset_import: ["" : 17]>
        Layer (a, b) => (d) { c = Conv(a, b) d = Relu(c) }"""
    assert_matches_runtime(write(tmp_path, text, filters=normal(8, 3, 3, 3)), x)


def test_external_data(net, path, x, tmp_path):
    external = with_external_data(net, tmp_path / "folder")
    np.testing.assert_array_equal(mxdnn.load(external)(x), mxdnn.load(path)(x))


def test_external_data_in_a_cache_of_links(net, path, x, tmp_path):
    with_external_data(net, tmp_path / "snapshot")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(list((tmp_path / "snapshot").iterdir())):
        file.symlink_to(file.rename(tmp_path / "blobs" / str(number)))
    np.testing.assert_array_equal(
        mxdnn.load(tmp_path / "snapshot/net.onnx")(x), mxdnn.load(path)(x)
    )


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.data"}, "'absent.data', which is missing"),
        ({"location": "../beside.data"}, "outside the model's folder"),
        ({"location": "..\\beside.data"}, "outside the model's folder"),
        ({"location": "{above}/beside.data"}, "outside the model's folder"),
        ({"location": "link.data"}, "outside the model's folder"),
        ({"offset": "100000"}, "cut short"),
        ({"offset": "-4"}, "cut short"),
        ({"offset": "start"}, "not valid"),
        ({"length": "8"}, "needs 864 bytes, but has 8"),
    ],
)
def test_bad_external_data(entries, cause, net, tmp_path):
    entries = {key: value.format(above=tmp_path) for key, value in entries.items()}
    path = with_external_data(net, tmp_path / "folder", **entries)
    shutil.copy(path.with_name("net.data"), tmp_path / "beside.data")
    path.with_name("link.data").symlink_to(tmp_path / "beside.data")
    with pytest.raises(mxdnn.ModelError, match=rf"net\.onnx: tensor 'filters'.*{cause}"):
        mxdnn.load(path)


def test_size_beyond_the_file_allocates_nothing(net, path):
    net.graph.initializer[0].dims[0] = 2**50
    onnx.save(net, path)
    with pytest.raises(mxdnn.ModelError, match=r"'filters'.* but has 864"):
        mxdnn.load(path)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = Add(x, y) y = Relu(a)", "cycle"),
        ("y = Add(x, lost)", "'lost' is used, but nothing defines it"),
        ("y = Relu(x) y = Abs(x)", "'y' is defined twice"),
        ("y = Conv(x)", "node 'y': Conv: missing .* 'weight'"),
        ("y = MaxPool(x)", "missing .* 'kernel_shape'"),
    ],
)
def test_broken_graph(body, cause, tmp_path):
    with pytest.raises(mxdnn.ModelError, match=rf"model\.onnx: .*{cause}"):
        mxdnn.load(write(tmp_path, f"(float[n] x) => (float[] y) {{ {body} }}"))


def test_cut_short_anywhere(net, path):
    del net.opset_import[1:]
    whole = net.SerializeToString()
    for size in range(1, len(whole), 3):
        path.write_bytes(whole[:size])
        with pytest.raises(mxdnn.ModelError, match=r"v1\.onnx: .*(cut short|damaged)"):
            mxdnn.load(path)


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
@pytest.mark.filterwarnings("ignore:the model uses ONNX opset")
def test_mutated_files_run_or_raise_our_errors(path, rng, x):
    whole, ran = path.read_bytes(), 0
    for _ in range(600):
        mutant = bytearray(whole)
        for position in rng.integers(len(whole), size=rng.integers(1, 4)):
            mutant[position] = rng.choice([rng.integers(256), rng.integers(12)])
        path.write_bytes(mutant)
        with contextlib.suppress(mxdnn.Error):
            mxdnn.load(path)(x)
            ran += 1
    assert 50 < ran < 550


def test_reading_leaves_the_package_unimported_and_usable(path, run_python):
    script = f"""if True:
        import sys, mxdnn
        mxdnn.load({str(path)!r})
        assert "onnx" not in sys.modules
        import onnx
        onnx.checker.check_model(onnx.load({str(path)!r}))
    """
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr


def test_without_the_package(path, run_python):
    script = f"import sys, mxdnn; sys.modules['onnx'] = None; mxdnn.load({str(path)!r})"
    assert "pip install onnx" in run_python("-c", script).stderr

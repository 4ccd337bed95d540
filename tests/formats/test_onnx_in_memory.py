"""`load` takes an ONNX model that lies in no file, and a model takes its inputs as one dict."""

import io
import os
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from onnx_graphs import build

import mxdnn

WEIGHTS = np.arange(200, dtype=np.float32).reshape(2, 100)
X = np.float32([[1, -1]])


@pytest.fixture
def proto():
    return build("(float[N, 2] x) => (float[N, 100] y) { p = MatMul(x, w)  y = Neg(p) }", w=WEIGHTS)


def in_archive(contents):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.onnx", contents)
    return zipfile.ZipFile(file).open("model.onnx")


def after_a_header(contents):
    file = io.BytesIO(b"header" + contents)
    file.read(6)
    return file


@pytest.mark.parametrize(
    "form",
    [bytes, bytearray, memoryview, io.BytesIO, in_archive, after_a_header, onnx.load_from_string],
)
def test_every_form_loads(proto, form):
    model = mxdnn.load(form(proto.SerializeToString()))
    for copy in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy(X), -X @ WEIGHTS)


def test_the_other_arguments_apply_and_the_proto_is_left_alone(proto):
    before = proto.SerializeToString()
    model = mxdnn.load(proto, {"w": 2 * WEIGHTS}, outputs="p")
    np.testing.assert_array_equal(model(X), 2 * X @ WEIGHTS)
    assert proto.SerializeToString() == before


def test_a_path_may_still_be_bytes(proto, tmp_path):
    onnx.save(proto, tmp_path / "modèle.onnx")
    assert mxdnn.load(os.fsencode(tmp_path / "modèle.onnx")).outputs == ["y"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "empty"),
        (b"<html>\n</html>", "HTML"),
        (b'{\n"nodes": []}', "an MXNet symbol"),
        (b"\x08\x08\x3a\x7f", "cut short"),
        (onnx.ModelProto(ir_version=8), "no graph"),
    ],
)
def test_what_is_no_model_is_named(source, message):
    with pytest.raises(mxdnn.ModelError, match=f"^the model in memory: .*{message}"):
        mxdnn.load(source)


def test_a_text_file_is_refused(proto, tmp_path):
    onnx.save(proto, path := tmp_path / "model.onnx")
    with path.open() as file, pytest.raises(mxdnn.ParameterError, match="'rb'"):
        mxdnn.load(file)


def test_external_data_is_never_looked_for_in_the_working_directory(proto, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(proto, "model.onnx", save_as_external_data=True, location="data", size_threshold=0)
    with pytest.raises(mxdnn.ModelError, match=r"stored in 'data'.*by its path"):
        mxdnn.load((tmp_path / "model.onnx").read_bytes())


def test_a_lone_dict_gives_the_inputs_by_name():
    model = mxdnn.load(build('(float[2] "a:0", float[2] b) => (float[2] y) { y = Sub("a:0", b) }'))
    np.testing.assert_array_equal(model({"b": [1, 2], "a:0": [5, 5]}), [4, 3])
    outer = mxdnn.compile(lambda u, v: model({"b": u, "a:0": v}))
    np.testing.assert_array_equal(outer({"v": np.float32([5, 5]), "u": X[0]}), [4, 6])
    with pytest.raises(mxdnn.ParameterError, match=r"inputs are \['a:0', 'b'\]"):
        model({"b": [1, 2]})

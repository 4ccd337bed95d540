"""The precisions that need no calibration, from each way into mxdnn."""

import numpy as np
import pytest
from onnx_graphs import write

import mxdnn
import mxdnn.ort
from mxdnn._cli import main
from mxdnn._native.cpu_info import CPU


@pytest.fixture
def path(tmp_path, normal):
    graph = "(float[n, 400] x) => (float[n, 64] y) { y = MatMul(x, w) }"
    return str(write(tmp_path, graph, w=normal(400, 64)))


@pytest.mark.skipif(not CPU.int16_is_faster, reason="the CPU would run float32")
def test_int16(path, normal, tmp_path, monkeypatch):
    x, exact = normal(5, 400), mxdnn.load(path)
    y = np.asarray(mxdnn.load(path, precision="int16")(x))
    assert 1e-6 < np.linalg.norm(y - exact(x)) / np.linalg.norm(y) < 3e-4
    assert np.array_equal(mxdnn.compile(lambda x: exact(x), precision="int16")(x), y)

    source, result = str(tmp_path / "x.npy"), str(tmp_path / "y.npy")
    np.save(source, x)
    assert not main(["run", path, source, "--precision", "int16", "-o", result])
    assert np.array_equal(np.load(result), y)

    options = mxdnn.ort.SessionOptions()
    options.add_session_config_entry("mxdnn.precision", "int16")
    assert np.array_equal(mxdnn.ort.InferenceSession(path, options).run(None, {"x": x})[0], y)
    monkeypatch.setenv("MXDNN_PRECISION", "int16")
    assert np.array_equal(mxdnn.ort.InferenceSession(path).run(None, {"x": x})[0], y)

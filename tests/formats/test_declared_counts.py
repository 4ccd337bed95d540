"""A count in a file is checked before anything is spent on it."""

import numpy as np
import pytest

import mxdnn

onnx = pytest.importorskip("onnx")

MANY = "n = Constant<value_ints = [60000]>() many = Expand(one, n)"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Split<num_outputs = 60000>(x)", "num_outputs=60000, but the node has 1"),
        ("y, z = Split<num_outputs = 1>(x)", "num_outputs=1, but the node has 2"),
        (f"{MANY} y = Split(x, many)", "split has 60000 sizes"),
        (f"{MANY} y = Tile(x, many)", "repeats has 60000 entries"),
        (f"{MANY} y = Reshape(x, many)", "shape has 60000 entries"),
        (f"{MANY} y = Unsqueeze(x, many)", "axes has 60000 entries"),
        (f"{MANY} y = Pad(x, many)", "pads has 60000 entries"),
        ("k = Constant<value_ints = [2000000000]>() y = Tile(x, k)", "cannot be repeated"),
    ],
)
def test_a_count_that_cannot_be_right(body, message, tmp_path):
    head = '<ir_version: 9, opset_import: ["" : 19]> g (float[a] x) => (float[b] y)'
    model = onnx.parser.parse_model(f"{head} <int64[1] one = {{1}}> {{ {body} }}")
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(mxdnn.Error, match=message):
        mxdnn.load(tmp_path / "model.onnx")(np.ones(4, np.float32))

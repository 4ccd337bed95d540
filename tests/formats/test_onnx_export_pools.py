"""ONNX Runtime 1.20 to 1.23 mis-fuse a Pad that feeds a pool, so no saved file has one."""

import numpy as np
import onnx
import pytest
from saving import run_saved

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
BORDER = [(0, 0), (0, 0), (1, 1), (1, 1)]
POOLS = {
    "sum": lambda x: mxdnn.pooling(x, "sum", kernel=2, pad=2),
    "full": lambda x: mxdnn.pooling(x, "avg", kernel=3, stride=2, pad=1, convention="full"),
    "padded max": lambda x: mxdnn.pooling(mxdnn.pad(x, BORDER), kernel=3),
    "scaled by one": lambda x: mxdnn.pooling(mxdnn.pad(x, BORDER) * 1, kernel=3, pad=1),
    "padded mean": lambda x: mxdnn.pooling(
        mxdnn.pad(x, BORDER), "avg", kernel=3, pad=1, count_include_pad=False
    ),
}


@pytest.mark.parametrize("name", POOLS)
def test_no_pad_feeds_a_pool(name, tmp_path, normal):
    x, path = normal(1, 2, 6, 8) - 2, tmp_path / "model.onnx"
    mxdnn.compile(POOLS[name]).save(path, shapes={"x": x.shape})
    nodes = onnx.load(path).graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    assert [makers[node.input[0]] for node in nodes if "Pool" in node.op_type] == ["Concat"]
    for y in (*run_saved(path, x), mxdnn.load(path)(x)):
        np.testing.assert_allclose(y, POOLS[name](x), rtol=1e-5, atol=1e-6)

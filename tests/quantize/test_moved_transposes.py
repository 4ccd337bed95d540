"""Calibrated int8 where a scale or a sum passes through a transpose, as in ConvNeXt."""

import numpy as np
import pytest

import mxdnn

TAILS = {
    "scale": lambda y, x, scales: y * scales,
    "sum": lambda y, x, scales: y + x,
    "both": lambda y, x, scales: y * scales + x,
}


@pytest.fixture(params=TAILS)
def model(request, normal):
    filters, weights = normal(3, 16, 16, 3, 3) / 12, normal(2, 16, 16) / 4
    tail, scales = TAILS[request.param], 5 * normal(16, 1, 1)

    def network(x):
        for window, weight in zip(filters, weights):
            x = mxdnn.convolution(x, window, pad=1)
            y = mxdnn.fully_connected(x.transpose((0, 2, 3, 1)), weight, flatten=False)
            x = tail(y.transpose((0, 3, 1, 2)), x, scales)
        return mxdnn.convolution(x, filters[2], pad=1)

    return mxdnn.compile(network)


def test_every_layer_is_in_int8(model, normal, tmp_path):
    onnx = pytest.importorskip("onnx")
    x = normal(2, 16, 9, 9)
    small = mxdnn.quantize(model, [x])
    small.save(tmp_path / "model.onnx")
    stored = onnx.load(tmp_path / "model.onnx").graph.initializer
    assert sum(t.data_type == onnx.TensorProto.INT8 and len(t.dims) > 1 for t in stored) == 5
    assert np.linalg.norm(np.subtract(small(x), model(x))) < 0.05 * np.linalg.norm(model(x))


def test_the_report_has_every_layer_in_order(model, normal):
    report = mxdnn.quantize(model, [normal(2, 16, 9, 9)]).report
    names = ["convolution0", "fully_connected0", "convolution1", "fully_connected1", "convolution2"]
    assert [row.name for row in report] == names
    assert all(0 < row.own_error < 0.05 and 0 < row.total_error < 0.05 for row in report)

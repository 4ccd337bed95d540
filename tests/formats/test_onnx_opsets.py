"""Opsets before 7, the operators that were dropped, and opsets that are yet to come."""

import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import assert_matches_runtime, write

import mxdnn
from mxdnn._formats.onnx.importers import NEWEST_OPSET

V = np.float32([1, -2, 3])
BY_CHANNEL = V[:, None, None]


@pytest.mark.parametrize(
    ("opset", "body", "definition"),
    [
        (1, "y = Relu<consumed_inputs = [0]>(x)", lambda x: np.maximum(x, 0)),
        (6, "y = Add<broadcast = 1, axis = 1>(x, v)", lambda x: x + BY_CHANNEL),
        (6, "y = Div<broadcast = 1>(x, v)", lambda x: x / V),
        (1, "y = Mul(x, x)", np.square),
        (6, "y = PRelu(x, v)", lambda x: np.where(x < 0, x * BY_CHANNEL, x)),
        (6, "y = Dropout<is_test = 1, ratio = 0.3>(x)", lambda x: x),
        (4, "y = Reshape<shape = [0, -1]>(x)", lambda x: x.reshape(2, -1)),
        (3, "y = Concat(x, x)", lambda x: np.hstack([x, x])),
        (5, 'i = Cast<to = "INT32">(x)  y = Cast<to = "FLOAT">(i)', np.trunc),
        (5, "y = Tile(x, two, one)", lambda x: np.hstack([x, x])),
        (
            1,
            "y = Pad<paddings = [0, 0, 1, 0, 0, 0, 0, 2], value = 5.0>(x)",
            lambda x: np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)], constant_values=5),
        ),
        (
            6,
            "y = Upsample<height_scale = 2.0, width_scale = 3.0>(x)",
            lambda x: x.repeat(2, 2).repeat(3, 3),
        ),
        (
            6,
            "a = Abs(v)  y = BatchNormalization<is_test = 1, epsilon = 0.5>(x, v, v, v, a)",
            lambda x: (x - BY_CHANNEL) / np.sqrt(abs(BY_CHANNEL) + 0.5) * BY_CHANNEL + BY_CHANNEL,
        ),
        (
            6,
            "f = Flatten<axis = 3>(x)  y = Gemm<broadcast = 1, transA = 1>(f, f, v)",
            lambda x: x.reshape(-1, 3).T @ x.reshape(-1, 3) + V,
        ),
    ],
)
def test_old_form(opset, body, definition, tmp_path, normal):
    graph = f"(float[n, 3, 3, 3] x) => (float[] y) {{ {body} }}"
    model, x = mxdnn.load(write(tmp_path, graph, opset, v=V, one=1, two=2)), 3 * normal(2, 3, 3, 3)
    assert_close(model(x), definition(x))


@pytest.mark.parametrize(
    "node",
    [
        "ImageScaler<scale = 0.5, bias = [1.0, -2.0, 3.0]>",
        "Affine<alpha = 3.0, beta = -1.0>",
        "Scale<scale = 0.3>",
        "ScaledTanh<alpha = 0.3, beta = 2.0>",
        "ParametricSoftplus<alpha = 0.3, beta = 2.0>",
        "ThresholdedRelu<alpha = 0.3>",
        "MeanVarianceNormalization<across_channels = 1>",
        "MeanVarianceNormalization<normalize_variance = 0>",
        "Crop<border = [1, 2, 3, 0]>",
        "Crop<border = [2, 1, 0, 0], scale = [3, 4]>",
    ],
)
def test_dropped_operator(node, tmp_path, normal):
    path = write(tmp_path, f"(float[n, 3, h, w] x) => (float[] y) {{ y = {node}(x) }}", 8)
    assert_matches_runtime(path, normal(1, 3, 7, 9), normal(2, 3, 12, 6))


def test_dynamic_slice(tmp_path, normal):
    graph = "(float[n, m] x) => (float[] y) { y = DynamicSlice(x, starts, ends, axes) }"
    assert_matches_runtime(write(tmp_path, graph, 9, starts=[1], ends=[-2], axes=[1]), normal(2, 7))


def test_a_crop_must_fit(tmp_path, normal):
    graph = "(float[] x) => (float[] y) { y = Crop<border = [2, 1, 0, 0], scale = [3, 4]>(x) }"
    with pytest.raises(mxdnn.ShapeError, match="do not fit"):
        mxdnn.load(write(tmp_path, graph, 8))(normal(1, 3, 7, 5))


def test_a_newer_opset_runs_with_a_warning(tmp_path):
    graph = "(float[n] x) => (float[n] y) { y = ThresholdedRelu(x) }"
    with pytest.warns(UserWarning, match=f"opset {NEWEST_OPSET + 1}"):
        model = mxdnn.load(write(tmp_path, graph, NEWEST_OPSET + 1))
    np.testing.assert_array_equal(model(V), [0, 0, 3])

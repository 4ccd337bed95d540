"""Windows on which a low-precision kernel is easily wrong, against NumPy on the same roundings."""

import numpy as np
import pytest

import mxdnn
from mxdnn import convolution, deconvolution

LAYERS = {
    "one cell": (convolution, (2, 6, 1), (8, 3, 3), {"groups": 2, "pad": 1}),
    "one cell, spread": (deconvolution, (2, 8, 1), (8, 2, 3), {"groups": 8, "pad": 1}),
    "depth 1": (convolution, (2, 16, 1, 3, 2), (48, 1, 2, 2, 2), {"groups": 16, "pad": 1}),
    "multiplier": (
        convolution,
        (2, 8, 14, 2),
        (264, 1, 3, 3),
        {"groups": 8, "stride": 2, "pad": 1},
    ),
    "missed input": (
        convolution,
        (1, 40, 9, 1),
        (128, 5, 2, 2),
        {"groups": 8, "stride": 2, "dilate": 2, "pad": 1},
    ),
    "adj": (deconvolution, (2, 24, 13, 8), (24, 8, 2, 4), {"groups": 8, "stride": 2, "adj": 1}),
    "gaps": (deconvolution, (1, 8, 13, 8), (8, 2, 1, 1), {"groups": 8, "stride": 2}),
    "edges": (deconvolution, (2, 16, 7, 4), (16, 16, 5, 5), {"stride": 2, "pad": 2}),
    "stride 3": (deconvolution, (2, 20, 1, 3), (20, 1, 4, 4), {"groups": 20, "stride": 3}),
}


@pytest.mark.filterwarnings("ignore:precision='bfloat16'")
@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize("name", LAYERS)
def test_awkward_windows(normal, name, precision):
    layer, shape, weight_shape, window = LAYERS[name]
    x, weight = normal(*shape), normal(*weight_shape)

    def network(x):
        y = layer(x, weight, **window)
        return convolution(y, np.eye(y.shape[1], dtype="f")[(..., *[None] * (y.ndim - 2))])

    if precision == "int8":
        model = mxdnn.quantize(mxdnn.compile(network), [x])
    else:
        model = mxdnn.compile(network, precision=precision)
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(model(x))
    np.testing.assert_allclose(model(x), expected, atol=np.ptp(expected) / 200)  # about a step


@pytest.mark.parametrize("window", [{}, {"dilate": 2}], ids=str)
def test_max_pooling_of_few_narrow_channels(normal, window):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x, weight = normal(2, 3, 8, 8).astype(bfloat16), normal(4, 3, 1, 1)

    def pool(x):
        return mxdnn.pooling(x, "max", kernel=3, pad=1, **window)

    with mxdnn.options(backend="numpy"):
        expected = np.asarray(pool(x.astype("f")))
    assert np.array_equal(pool(x).astype("f"), expected)
    model = mxdnn.quantize(mxdnn.compile(lambda x: convolution(pool(x), weight)), [x.astype("f")])
    expected = np.asarray(convolution(expected, weight))
    np.testing.assert_allclose(model(x.astype("f")), expected, atol=np.ptp(expected) / 50)

"""Long rows are convolved in tiles and resized without tables. NumPy's path gives the answers."""

import tracemalloc

import corpus
import numpy as np
import pytest
from processes import normal

import mxdnn
from mxdnn._ir.dispatch import apply
from mxdnn._kernels import long_rows
from mxdnn._ops.rearrange import Pad, Tile
from mxdnn._ops.resize import Resize

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")


def in_numpy(function, *arrays):
    with mxdnn.options(backend="numpy"):
        return function(*(array.astype(np.float64) for array in arrays))


def random_layer(seed, kind):
    rng = np.random.default_rng(seed)
    batch, channels, filters, groups = (
        int(rng.choice(n)) for n in ([1, 2], [1, 3], [1, 8], [1, 2])
    )
    kernel, stride, dilate = (int(rng.choice(n)) for n in ([1, 2, 3, 16], [1, 1, 2, 5], [1, 1, 3]))
    pad = tuple(int(rng.choice([0, 1, kernel, 3001])) for _ in range(2))
    rows, tall = [((), ()), ((), ()), ((1,), (1,)), ((3,), (2,))][seed % 4]
    options = {"groups": groups, "pad": (*(1 - n % 2 for n in tall), pad)}
    options |= {"stride": (1,) * len(rows) + (stride,), "dilate": (1,) * len(rows) + (dilate,)}
    width = int(rng.integers(23_000, 27_000))
    if kind is mxdnn.convolution:
        width, weight = width * stride, (filters * groups, channels)
    else:
        width, weight = width // stride, (channels * groups, filters)
        options["adj"] = (0,) * len(rows) + (int(rng.integers(stride)),)
    shapes = (batch, channels * groups, *rows, width), (*weight, *tall, kernel), (filters * groups,)
    return lambda *inputs: kind(*inputs, **options), [normal(*s, seed=seed) for s in shapes]


@pytest.mark.parametrize("kind", [mxdnn.convolution, mxdnn.deconvolution])
@pytest.mark.parametrize("seed", range(24))
def test_layers_and_their_gradients(kind, seed):
    layer, arrays = random_layer(seed, kind)
    expected = in_numpy(layer, *arrays)
    corpus.assert_close(layer(*arrays), expected)
    dy = normal(*expected.shape)

    def gradients(dy, *inputs):
        return mxdnn.vjp(layer, *inputs)[1](dy)

    for got, wanted in zip(gradients(dy, *arrays), in_numpy(gradients, dy, *arrays), strict=True):
        corpus.assert_close(got, wanted, 1e-4)


@pytest.mark.parametrize("shape", [(2, 16, 20_011), (1, 32, 4, 17_001)], ids=str)
def test_a_residual_block(shape, monkeypatch):
    weights = [normal(shape[1], shape[1], *[3] * len(shape[2:]), seed=n) / 20 for n in range(2)]

    def block(x):
        y = mxdnn.convolution(x, weights[0], pad=1, activation="relu")
        return mxdnn.relu(mxdnn.convolution(y, weights[1], pad=1) + x)

    x, model = normal(*shape), mxdnn.compile(block)
    with mxdnn.profile() as profile:
        y = model(x)
    corpus.assert_close(y, in_numpy(block, x))
    assert all(s.impl.startswith("tiles:") for s in profile.steps if s.op == "convolution")
    # Sums of integers are exact, so cutting a row must not change them.
    in_tiles = mxdnn.quantize(model, [x])(x)
    monkeypatch.setattr(long_rows, "LONGEST_ROW", x.size)
    whole = np.asarray(mxdnn.quantize(model, [x])(x))
    assert np.mean(np.asarray(in_tiles) != whole) < 1e-4


def test_weights_that_a_graph_computes():
    def layer(x, weight):
        return mxdnn.convolution(x, weight[::-1] * 2, pad=2) + mxdnn.convolution(x, weight, pad=2)

    arrays = normal(1, 3, 30_011), normal(8, 3, 5)
    corpus.assert_close(mxdnn.compile(layer)(*arrays), in_numpy(layer, *arrays))


@pytest.mark.parametrize("channels", [1, 3, 8])
def test_a_linear_resize_keeps_its_place_in_a_long_row(channels):
    x, size = normal(1, channels, 400_003), 1_102_511
    centres = (np.arange(size) + 0.5) * x.shape[2] / size - 0.5
    expected = [np.interp(centres, np.arange(x.shape[2]), row) for row in x[0]]
    corpus.assert_close(mxdnn.resize(x, size=size, mode="linear")[0], np.array(expected))


@pytest.mark.parametrize("scale", [0.7, 0.013, 2.5])
@pytest.mark.parametrize("layout", ["ncw", "nwc"])
def test_onnx_resizing_follows_its_definition(scale, layout):
    x, scales = normal(2, 3, 20_011), (None, None, scale)
    for op in (
        Resize(None, scales, rounding="ceil"),
        Resize(None, scales, rounding="round_prefer_ceil"),
        Resize(None, scales, "cubic"),
        Resize(None, scales, "linear", antialias=True, exclude_outside=True),
    ):
        corpus.assert_close(apply(op, mxdnn.array(x).to_layout(layout)), op.reference(x))


STRETCH = None, (None, None, 1.5)
PLANNED = {
    "convolution": lambda x: mxdnn.convolution(x, np.ones((1, 1, 3), "f"), pad=4),
    "pad": lambda x: mxdnn.pad(x, ((0, 0), (0, 0), (200, 200)), "reflect"),
    "wrap": lambda x: apply(Pad(((0, 0), (0, 0), (200, 200)), "wrap"), x),
    "flip": mxdnn.compile(lambda x: x[..., ::-1]),
    "slice's gradient": lambda x: mxdnn.vjp(lambda x: x[..., 1::2], x)[1](x[..., ::2]),
    "sum's gradient": mxdnn.value_and_grad(mxdnn.sum),
    "tile": lambda x: apply(Tile((1, 1, 2)), x),
    "nearest": lambda x: mxdnn.resize(x, scale=1.5),
    "rounded": lambda x: apply(Resize(*STRETCH, "nearest", "asymmetric", "floor"), x),
    "cubic": lambda x: apply(Resize(*STRETCH, "cubic", "asymmetric"), x),
}


@pytest.mark.parametrize("name", PLANNED)
def test_planning_makes_no_table(name):
    PLANNED[name](mxdnn.array(normal(1, 1, 8)))  # for the imports
    x = mxdnn.array(normal(1, 1, 4_000_000))
    tracemalloc.start()
    try:
        PLANNED[name](x)
        assert tracemalloc.get_traced_memory()[1] < x.size // 4
    finally:
        tracemalloc.stop()

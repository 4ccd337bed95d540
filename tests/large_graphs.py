"""What only a model's file can ask for, and runs of layers, at real sizes, against ONNX Runtime."""

import math
import tempfile
from pathlib import Path

import numpy as np
from onnx_graphs import session, write

import mxdnn


def _tile(draws):
    x = draws.normal(*draws.shape(draws.pick(1, 2, 3, 4), draws.size() / 4))
    repeats = [1] * x.ndim
    for axis in draws.rng.permutation(x.ndim)[:2]:
        repeats[axis] = draws.pick(2, 3)
    return x, "y = Tile(x, repeats)", {"repeats": repeats}


def _pad(draws):
    x, mode = draws.tensor(), draws.pick("wrap", "constant")
    widths = [draws.pick(0, 0, 1, 2) if size > 2 else 0 for size in x.shape * 2]
    pads = [
        width * draws.pick(1, -1 if mode == "constant" and width < 2 else 1) for width in widths
    ]
    return x, f'y = Pad<mode = "{mode}">(x, pads)', {"pads": pads}


def _resize(draws):
    """Factors that are powers of two leave ONNX Runtime's float32 positions exact."""
    x = draws.normal(1, draws.pick(1, 3, 16), *draws.shape(2, draws.size() / 16))
    factors = [draws.pick(0.5, 2) if size > 3 else 2 for size in x.shape[2:]]
    mode, rule = draws.pick("nearest", "linear", "cubic"), draws.pick("half_pixel", "asymmetric")
    body = f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "{rule}">(x, , scales)'
    return x, body, {"scales": np.float32([1, 1, *factors])}


def _layer_norm(draws):
    depth = draws.pick(7, 64, 384, 1001)
    x = draws.normal(draws.pick(1, 3), draws.length(draws.size() / depth), depth) + 3
    vectors = {"gamma": draws.normal(depth), "beta": draws.normal(depth)}
    return x, "y = LayerNormalization(x, gamma, beta)", vectors


def _space_to_depth(draws):
    block, channels = draws.pick(2, 3), draws.pick(1, 3, 16)
    sides = [block * side for side in draws.shape(2, draws.size() / channels / block**2)]
    return draws.normal(1, channels, *sides), f"y = SpaceToDepth<blocksize = {block}>(x)", {}


def _gather(draws):
    x = draws.tensor()
    axis = int(draws.rng.integers(x.ndim))
    indices = draws.rng.integers(-x.shape[axis], x.shape[axis], x.shape[axis] // 2 + 1)
    return x, f"y = Gather<axis = {axis}>(x, indices)", {"indices": indices}


def _selection(draws):
    body = """above = Greater(x, zero)  found = NonZero(above)  rows = Squeeze(found, axes)
        kept = Gather(x, rows)  y = Tanh(kept)"""
    return draws.normal(draws.length(draws.size())), body, {"zero": np.float32(0), "axes": [0]}


def _int8(draws):
    """With scales that are powers of two, every sum is exact."""
    channels, filters, side = draws.pick(3, 16, 33), draws.pick(8, 17, 32), draws.pick(1, 3)
    x = draws.normal(1, channels, *draws.shape(2, min(draws.size(), 200_000) / channels))
    layer, shape = draws.pick(
        (f"Conv<pads = {[side // 2] * 4}>(d, e)", (filters, channels, side, side)),
        (f"Conv<group = {channels}, pads = [1, 1, 1, 1]>(d, e)", (channels, 1, 3, 3)),
        ("MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(d)", (1,)),
    )
    body = f"""q = QuantizeLinear(x, scale, zero)  d = DequantizeLinear(q, scale, zero)
        e = DequantizeLinear(w, small)  c = {layer}
        r = QuantizeLinear(c, scale, zero)  y = DequantizeLinear(r, scale, zero)"""
    largest = draws.pick(64, 128)
    return (
        x,
        body,
        {
            "w": draws.rng.integers(-largest, largest, shape).astype(np.int8),
            "scale": np.float32(draws.pick(1, -1) / 32),
            "small": np.float32(2.0 ** -(7 + round(math.log2(math.prod(shape[1:])) / 2))),
            "zero": draws.pick(np.uint8(0), np.uint8(131), np.int8(-3)),
        },
    )


def _filters(draws, *shape):
    return draws.normal(*shape) / np.float32(math.prod(shape[1:]) ** 0.5)


def wide_convolution(draws):
    """Enough channels for Winograd's method."""
    channels, count = draws.pick(32, 47, 64), draws.pick(1, 2, 2, 3)
    sides = [draws.length(draws.rng.uniform(2e3, 5e3) ** (1 / count)) for _ in range(count)]
    side = draws.pick(3, 3, 5) if count < 3 else 3
    body = f"c = Conv<pads = {[side // 2] * 2 * count}>(x, w)  s = Add(c, x)  y = Relu(s)"
    weight = _filters(draws, channels, channels, *[side] * count)
    return draws.normal(1, channels, *sides), body, {"w": weight}


def inverted_residual(draws):
    channels, wide, side = draws.pick(8, 24, 33), draws.pick(48, 100, 144), draws.pick(3, 5)
    x = draws.normal(draws.pick(1, 2), channels, *map(draws.length, draws.rng.uniform(20, 120, 2)))
    body = f"""a = Conv(x, up)  b = Relu(a)
        c = Conv<group = {wide}, pads = {[side // 2] * 4}>(b, w)  d = HardSwish(c)
        e = Conv(d, down)  y = Add(e, x)"""
    shapes = (wide, channels, 1, 1), (wide, 1, side, side), (channels, wide, 1, 1)
    return x, body, {name: _filters(draws, *s) for name, s in zip(("up", "w", "down"), shapes)}


def _decoder(draws):
    """A sub-pixel deconvolution, and then too few filters to fill a vector."""
    channels, count, stride = draws.pick(9, 32), draws.pick(1, 2), draws.pick(2, 3)
    x = draws.normal(1, channels, *draws.shape(count, min(draws.size(), 200_000) / channels))
    body = f"""a = ConvTranspose<strides = {[stride] * count}, pads = {[1] * 2 * count}>(x, up)
        y = Conv<pads = {[2] * 2 * count}>(a, w)"""
    up = _filters(draws, channels, channels, *[2 * stride] * count)
    return x, body, {"up": up, "w": _filters(draws, draws.pick(1, 3), channels, *[5] * count)}


GRAPHS = [
    *(_tile, _pad, _resize, _layer_norm, _space_to_depth, _gather, _selection, _int8, _int8),
    *(wide_convolution, inverted_residual, _decoder),
]


def loaded_and_expected(graph, draws):
    """mxdnn's result for an input in any layout, from a file whose axes are all free."""
    x, body, constants = graph(draws)
    draws.story.append(f"{body} on {x.shape}, {constants!s:.300}")
    axes = ", ".join(f"n{axis}" for axis in range(x.ndim))
    with tempfile.TemporaryDirectory() as folder:
        text = f"(float[{axes}] x) => (float[] y) {{ {body} }}"
        path = write(Path(folder), text, 19, **constants)
        return mxdnn.load(path)(draws.held(x).array), session(path).run(None, {"x": x})[0]

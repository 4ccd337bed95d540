"""What ONNX's node cases leave out: old opsets, exporters' idioms and corners of attributes."""

import itertools

import numpy as np
import pytest
from onnx_graphs import assert_matches_runtime, write

import mxdnn


def over_image(body):
    return f"(float[n, c, h, w] x) => (float[] y) {{ {body} }}"


def f32(*values):
    return np.array(values, np.float32)


def numbers(**values):
    return {name: np.float32(value) for name, value in values.items()}


@pytest.mark.parametrize(
    ("opset", "body", "initializers"),
    [
        (9, "y = Softmax(x)", {}),
        (11, "y = LogSoftmax<axis = 2>(x)", {}),
        (9, "y = Clip<min = -0.5>(x)", {}),
        (9, "y = Clip<min = 0.0, max = 1.0>(x)", {}),
        (13, 'y = Clip(x, "", high)', numbers(high=0.25)),
        (13, "high = ReduceMean<keepdims = 0>(x) y = Clip(x, low, high)", numbers(low=-1)),
        (9, "y = Pad<pads = [0, 0, 1, 2, 0, 0, -1, 3], value = 1.5>(x)", {}),
        (9, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, -1], mode = "reflect">(x)', {}),
        (9, "y = Slice<starts = [1, -3], ends = [1000, -1], axes = [1, 3]>(x)", {}),
        (13, "y = Slice(x, a, b, c, c)", {"a": [-99], "b": [-(2**63)], "c": [-1]}),
        (13, "y = Slice(x, a, b, c, c)", {"a": [-1], "b": [-(2**63) + 1], "c": [-1]}),
        (9, "a, y = Split<axis = 1, split = [1, 3]>(x)", {}),
        (9, "a = Unsqueeze<axes = [0, 3]>(x) y = Squeeze<axes = [0]>(a)", {}),
        (9, "y = ReduceSum<axes = [1, -1], keepdims = 0>(x)", {}),
        (9, "y, mask = Dropout<ratio = 0.3>(x)", {}),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)", {}),
        (9, "y = Upsample(x, s)", {"s": f32(1, 1, 1.5, 2.5)}),
        (9, 'y = Upsample<mode = "linear">(x, s)', {"s": f32(1, 1, 2, 2)}),
        (10, "y = Resize(x, s)", {"s": f32(1, 1, 0.6, 1.7)}),
        (10, 'y = Resize<mode = "linear">(x, s)', {"s": f32(1, 1, 0.7, 2)}),
        (13, "y = Gather<axis = 1>(x, i)", {"i": [[3, -1], [0, 0]]}),
        (13, "y, unused = MaxPool<kernel_shape = [2, 2]>(x)", {}),
        (13, 'y = MaxPool<kernel_shape = [2, 3], auto_pad = "SAME_LOWER">(x)', {}),
        (13, "y = PRelu(x, s)", {"s": f32(1, -2, 3, 4).reshape(4, 1, 1)}),
        (13, "y = PRelu(x, s)", {"s": f32(1, -2, 3, 4)}),
        (13, "y = LpNormalization<axis = 1>(x)", {}),
        (13, "y = GlobalLpPool<p = 3>(x)", {}),
    ],
)
def test_node(opset, body, initializers, normal, tmp_path):
    path = write(tmp_path, over_image(body), opset, **initializers)
    assert_matches_runtime(path, normal(2, 4, 10, 4), normal(1, 4, 7, 4))


@pytest.mark.parametrize(
    "attributes",
    [
        "pads = [1, 0, 0, 2], output_padding = [1, 0]",
        'auto_pad = "SAME_UPPER"',
        'auto_pad = "SAME_LOWER"',
        'auto_pad = "VALID"',
        "output_shape = [10, 9]",
        'output_shape = [10, 10], auto_pad = "SAME_UPPER"',
        "output_shape = [12, 12]",
        "group = 2, dilations = [2, 1]",
    ],
)
def test_conv_transpose(attributes, normal, tmp_path):
    body = f"y = ConvTranspose<strides = [2, 2], {attributes}>(x, w)"
    path = write(tmp_path, over_image(body), w=normal(4, 3, 3, 3))
    assert_matches_runtime(path, normal(2, 4, 5, 5))


@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, coordinates, normal, tmp_path):
    targets = [f32(1, 1, 2, 3), f32(1, 1, 0.5, 1.25), [2, 8, 13, 3], [2, 8, 16, 1]]
    roundings = ["floor", "round_prefer_floor", "ceil"] if mode == "nearest" else ["floor"]
    for target, rounding in itertools.product(targets, roundings):
        inputs = 'x, "", "", target' if isinstance(target, list) else 'x, "", target'
        body = f"""y = Resize<mode = "{mode}", nearest_mode = "{rounding}",
                              coordinate_transformation_mode = "{coordinates}">({inputs})"""
        path = write(tmp_path, over_image(body), target=target)
        steps = assert_matches_runtime(path, normal(2, 8, 7, 8))
        assert "numpy" not in {step.impl for step in steps}


def test_nearest_position_is_exact(tmp_path):
    """The middle of seven cells is cell 3. ONNX Runtime's float32 puts it a hair before."""
    body = 'y = Resize<nearest_mode = "floor">(x, "", "", sizes)'
    model = mxdnn.load(write(tmp_path, over_image(body), sizes=[1, 1, 1, 1]))
    np.testing.assert_array_equal(model(np.arange(7).reshape(1, 1, 1, 7)), [[[[3]]]])


RELU6 = "a = Add(z, three) b = Clip(a, zero, six)"


@pytest.mark.parametrize(
    ("body", "is_one_activation"),
    [
        (f"{RELU6} c = Div(b, six) y = Mul(z, c)", True),
        (f"{RELU6} c = Mul(z, b) y = Div(c, six)", True),
        (f"{RELU6} y = Div(b, six)", True),
        ("a = HardSigmoid<alpha = 0.16666667>(z) y = Mul(z, a)", True),
        ("a = Div(z, root) b = Erf(a) c = Add(b, one) d = Mul(z, c) y = Mul(d, half)", True),
        ("a = Div(z, root) b = Erf(a) c = Add(one, b) d = Mul(half, z) y = Mul(d, c)", True),
        ("a = Softplus(z) b = Tanh(a) y = Mul(z, b)", True),
        (f"{RELU6} c = Mul(z, b) y = Div(c, three)", False),
        (f"{RELU6} c = Mul(x, b) y = Div(c, six)", False),
        ("a = Div(z, three) b = Erf(a) c = Add(b, one) d = Mul(z, c) y = Mul(d, half)", False),
        ("a = Softplus(x) b = Tanh(a) y = Mul(z, b)", False),
    ],
)
def test_spelled_out_activation(body, is_one_activation, normal, tmp_path):
    constants = numbers(zero=0, half=0.5, one=1, root=2**0.5, three=3, six=6)
    path = write(tmp_path, over_image(f"z = Conv(x, w) {body}"), w=normal(8, 8, 1, 1), **constants)
    steps = assert_matches_runtime(path, normal(1, 8, 5, 5))
    assert ({step.op for step in steps} <= {"convolution", "reorder"}) == is_one_activation


def test_arithmetic_on_shapes_leaves_no_step(normal, tmp_path):
    body = """
        shape = Shape(x)
        batch = Gather(shape, zero)
        channels = Gather(shape, one)
        half = Div(channels, two)
        a = Unsqueeze(batch, first)
        b = Unsqueeze(half, first)
        target = Concat<axis = 0>(a, b, rest)
        folded = Reshape(x, target)
        y = Relu(folded)
    """
    path = write(tmp_path, over_image(body), zero=0, one=1, two=2, first=[0], rest=[-1])
    steps = assert_matches_runtime(path, normal(2, 4, 3, 3), normal(3, 6, 2, 5))
    assert [step.op for step in steps] == ["activation"]


def test_branch_on_a_shape(normal, tmp_path):
    """As PyTorch writes `squeeze`. The branch that is not taken would fail."""
    body = """
        width = Shape<start = 3>(x)
        is_one = Equal(width, one)
        y = If(is_one) <
            then_branch = squeeze () => (float[] z) {
                axes = Constant<value_ints = [3]>()
                z = Squeeze(x, axes)
            },
            else_branch = keep () => (float[] z) { z = Identity(x) }
        >
    """
    path = write(tmp_path, over_image(body), one=[1])
    assert_matches_runtime(path, normal(2, 3, 4, 1), normal(2, 3, 4, 5))


def test_input_that_decides_a_shape(normal, tmp_path):
    graph = "(float[n] x, int64[2] shape) => (float[] y) { y = Reshape(x, shape) }"
    model, x = mxdnn.load(write(tmp_path, graph)), normal(12)
    for shape in [3, 4], np.array([6, -1], np.int32), [3, 4]:
        np.testing.assert_array_equal(model(x, shape), x.reshape(shape))


def test_float16_computes_in_float32(normal, tmp_path):
    x, w = normal(1, 8, 5, 5).astype(np.float16), normal(4, 8, 1, 1).astype(np.float16)
    graph = "(float16[n, 8, h, w] x) => (float16[] y) { y = Conv(x, w) }"
    model = mxdnn.load(write(tmp_path, graph, w=w))
    expected = np.einsum("nchw,oc->nohw", x.astype(float), w[..., 0, 0].astype(float))
    assert (model.params["w"].dtype, model(x).dtype) == (np.float32, np.float16)
    np.testing.assert_allclose(model(x), expected, rtol=2**-11, atol=1e-5)


def test_quantized_weights_are_parameters(rng, normal, tmp_path):
    body = """
        q = QuantizeLinear(x, step, middle)
        a = DequantizeLinear(q, step, middle)
        w = DequantizeLinear<axis = 0>(weight, steps)
        y = Conv(a, w)
    """
    weight = rng.integers(-63, 64, (2, 4, 3, 3), np.int8)
    grids = {"step": np.float32(0.05), "middle": np.uint8(128), "steps": f32(0.01, 0.02)}
    path = write(tmp_path, over_image(body), weight=weight, **grids)
    assert list(mxdnn.load(path).params) == ["weight"]
    assert_matches_runtime(path, normal(1, 4, 6, 6))

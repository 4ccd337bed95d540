"""The samples that record.py pickles. Each recipe gets a folder for its files."""

import zlib
from typing import NamedTuple

import checkpoints
import numpy as np
import onnx
import saving
from pickle_samples import Scale, SumAndDifference, arrays_of, run

import mxdnn

RECIPES = {}
SHAPES = (2, 3, 8, 6), (1, 3, 5, 9), (3, 3, 7, 4)
EVEN_SHAPES = (2, 3, 8, 6), (1, 3, 6, 12), (3, 3, 10, 4)


class Sample(NamedTuple):
    sample: object
    calls: list
    precision: str = "float32"
    unrounded: object = None
    """The model that an int8 one was made from."""


def recipe(make):
    RECIPES[make.__name__.replace("_", "-")] = make
    return make


def weight(name, *shape, gain=1):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    return (gain * random.standard_normal(shape) / np.prod(shape[1:]) ** 0.5).astype(np.float32)


def calls_at(shapes=SHAPES, name="x", **description):
    return [{name: {"shape": shape, **description}} for shape in shapes]


def called(fn, calls=None, seen=1, precision="float32"):
    """A compiled function that has run on the first `seen` calls."""
    model, calls = mxdnn.compile(fn, precision=precision), calls or calls_at()
    for call in calls[:seen]:
        run(model, call)
    return Sample(model, calls, precision)


def quantised(model, shapes=EVEN_SHAPES, seen=1, exclude=()):
    """Its last call goes far beyond the ranges, so that its results show where they end."""
    (name,) = model.inputs
    batches = [arrays_of(call) for call in calls_at([(8, *s[1:]) for s in shapes[:seen]], name)]
    calls = calls_at(shapes, name) + calls_at(shapes[:seen], name, gain=8)
    return Sample(mxdnn.quantize(model, batches, exclude=exclude), calls, "int8", model)


def digest(y):
    """A few numbers in which each element's value and place count."""
    row = mxdnn.tanh(y).reshape(-1)
    return mxdnn.concat([row[:8], (row[1:] * row[:-1]).sum()[None], row[-8:]], 0)


def digests(ys):
    return [digest(y) for y in ys]


# Compiled functions

FILTERS, BIAS = weight("filters", 4, 3, 3, 3), weight("bias", 4)
NORM = BIAS, BIAS[::-1], BIAS / 2, abs(BIAS) + 0.5


def sized(*names):
    def fn(x):
        return [y for name in names for y in saving.listed(saving.SIZED[name](x))]

    return called(fn, calls_at([(2, 3, 6, 4), (1, 3, 5, 9), (1, 3, 33, 3)]))


@recipe
def sizes_of_views(folder):
    return sized("centre crop", "two roundings", "halves", "last row", "square")


@recipe
def sizes_of_windows(folder):
    return sized("nearest back", "linear back", "scaled", "same", "target")


@recipe
def sizes_of_shapes(folder):
    def fn(x):
        n, _, h, w = x.shape
        square = mxdnn.resize(x[:1, :1], size=(max(h, w), 2))
        padded = saving.SIZED["to a multiple"](x)[0, 0]
        backwards = x[:, 0, h // 3 :: -2, -2::-1]
        return square, padded, backwards, x[0].reshape(3, h * w), x[:, 0].reshape(n * h * w)

    return called(fn)


@recipe
def literals(folder):
    def fn(x):
        n, _, h, w = x.shape
        ones = mxdnn.concat([x[:, :1], np.ones((n, 1, h, w), np.float32)])
        return x.sum((2, 3)) / (h * w), ones, x[0, 0, 0, :2] * np.float32([h, w + 1])

    return called(fn)


@recipe
def never_called(folder):
    return called(lambda x: mxdnn.convolution(x, FILTERS, BIAS).reshape(len(x), -1), seen=0)


@recipe
def weak_scalars(folder):
    calls = [
        {"x": {"shape": (5,)}},
        {"x": {"shape": (2, 3, 2)}},
        {"x": {"shape": (2, 3), "dtype": "int32", "gain": 20}},
        {"x": {"shape": (4,), "dtype": "int64", "gain": 20}},
    ]
    return called(lambda x: (x * 2 + 1, 0.5 - x, mxdnn.maximum(x, 1) / 4, x**2), calls, seen=0)


@recipe
def variants(folder):
    """Two numbers of axes, two types, and a branch."""

    def fn(x):
        if x.ndim == 2:
            return x.reshape(len(x), 1, -1) * 3
        return mxdnn.pooling(x, kernel=2) if x.shape[2] > 6 else x[:, :1] - 1

    integers = calls_at([(2, 5)], dtype="int32", gain=20)
    calls = calls_at([*SHAPES[:2], (3, 4)]) + integers + calls_at([(1, 3, 8, 5), (6, 2)])
    return called(fn, calls, seen=4)


@recipe
def variants_without_a_rule(folder):
    shapes = [(1, width) for width in range(2, 9)]
    return called(lambda x: x / x.shape[1] ** 0.5, calls_at([*shapes, (3, 8)]), seen=7)


@recipe
def optional_arguments(folder):
    def fn(x, /, y, mask=None, *, shift=None):
        total = x + y if mask is None else (x + y) * mask
        return total if shift is None else total**2 - shift

    def call(*shape, names=()):
        return {name: {"shape": shape} for name in ("x", "y", *names)}

    calls = [call(2, 3), call(4, names=["mask"]), call(2, 2, names=["mask", "shift"])]
    return called(fn, [*calls, call(3, 1, 2), call(5, names=["mask", "shift"])], seen=3)


@recipe
def layers(folder):
    held, matrix = mxdnn.array(FILTERS, layout="OIhw8i8o"), weight("matrix", 2, 4)

    def fn(x):
        y = mxdnn.convolution(x, held, pad=2, dilate=2)
        grouped = weight("grouped", 4, 2, 2, 1)
        return digests(
            [
                mxdnn.batch_norm(y, *NORM),
                mxdnn.instance_norm(mxdnn.prelu(y, BIAS), BIAS, BIAS),
                mxdnn.lrn(y, size=3, alpha=0.5),
                mxdnn.convolution(y, grouped, groups=2, stride=2, activation="sigmoid"),
                mxdnn.deconvolution(y, held[:, :2], stride=2, pad=1),
                mxdnn.pooling(y, "avg", kernel=3, stride=2, pad=1),
                mxdnn.fully_connected(y.mean((2, 3)), matrix, BIAS[:2]) @ matrix,
                mxdnn.depth_to_space(mxdnn.pad(y, [(0, 0), (0, 0), (1, 2), (0, 1)], "reflect"), 2),
                mxdnn.add_n(*mxdnn.split(mxdnn.log_softmax(y, 1), 2), scales=(1, -2)),
                mxdnn.copy(y[::-1, [0, 3], None, ..., 1:]).astype("float64").astype("float32"),
            ]
        )

    return called(fn)


@recipe
def indices(folder):
    table = mxdnn.array(weight("table", 6, 3))
    calls = [
        {"x": {"shape": shape}, "rows": {"values": rows, "dtype": "int64"}}
        for shape, rows in [((4, 3), [0, 3, 3]), ((6, 3), [5, -1, 2, 0, 1])]
    ]
    mask = np.array([True, False, True])
    return called(lambda x, rows: ((x[:1] + table)[rows], x[rows, 1], x[:, mask]), calls)


def with_gradients(loss, seen=1, **params):
    params = {name: mxdnn.array(values) for name, values in params.items()}

    def fn(x):
        value, gradients = mxdnn.value_and_grad(loss)({"x": x, **params})
        return value, digest(gradients.pop("x")), *gradients.values()

    return called(fn, seen=seen)


@recipe
def gradients_of_layers(folder):
    def loss(p):
        y = mxdnn.convolution(p["x"], p["filters"], pad=1, activation="tanh")
        y = mxdnn.lrn(mxdnn.batch_norm(y, p["gamma"], *NORM[1:]), size=3, alpha=0.5)
        y = mxdnn.pooling(mxdnn.deconvolution(y, p["filters"], stride=2), kernel=2, stride=2)
        y = mxdnn.fully_connected(mxdnn.pooling(y, "avg", global_pool=True), p["matrix"])
        return mxdnn.log_softmax(y)[:, 0].mean()

    return with_gradients(loss, filters=FILTERS, gamma=BIAS, matrix=weight("matrix", 5, 3))


@recipe
def gradients_of_views(folder):
    def loss(p):
        y = mxdnn.pad(p["x"], [(0, 0), (0, 0), (1, 2), (0, 1)], "edge")
        y = mxdnn.resize(mxdnn.resize(y, scale=2), size=(5, 7), mode="linear")
        y = mxdnn.maximum(y[:, [2, 0, 2], 1:, ::2], 0.1) ** p["exponent"]
        return mxdnn.softmax(y, 1).max((2, 3)).sum() + y.mean()

    return with_gradients(loss, seen=3, exponent=np.float32([0.5, 1.5, 2, 1]))


@recipe
def gradients_in_training(folder):
    mean, var = mxdnn.zeros(4), mxdnn.array(np.ones(4, np.float32))

    def loss(p):
        y = mxdnn.convolution(p["x"], p["filters"])
        y = mxdnn.batch_norm(y, p["gamma"], p["beta"], mean, var, training=True)
        return (mxdnn.prelu(y, p["slope"]) ** 2).mean()

    return with_gradients(loss, seen=3, filters=FILTERS, gamma=BIAS, beta=NORM[1], slope=NORM[2])


@recipe
def custom_operators(folder):
    scale, both = Scale({"factor": 3}), SumAndDifference()

    def loss(x):
        total, difference = both(scale(x), mxdnn.tanh(x))
        return (total * scale(difference)).sum()

    return called(mxdnn.value_and_grad(loss), calls_at([(2, 3), (4, 1), (1, 7)]))


@recipe
def bfloat16_function(folder):
    return called(residual_function, calls_at(EVEN_SHAPES), precision="bfloat16")


# Symbols


@recipe
def symbol_of_layers(folder):
    x, w = mxdnn.variable("x"), mxdnn.variable("w")
    y = mxdnn.batch_norm(mxdnn.convolution(x, w, BIAS, pad="same", stride=2), *NORM)
    a, b = mxdnn.split(mxdnn.relu(y), 2)
    calls = [call | {"w": {"shape": FILTERS.shape}} for call in calls_at()]
    return Sample((1 - a * b)[:, ::-1].reshape(-1), calls)


@recipe
def symbol_with_a_custom_operator(folder):
    x, rows = mxdnn.variable("x"), mxdnn.variable("rows")
    calls = [
        {"x": {"shape": shape}, "rows": {"values": [1, 0, 1], "dtype": "int32"}}
        for shape in [(2, 3), (4, 2, 2)]
    ]
    return Sample(Scale({"factor": -2})(x[rows]) ** 2 + 0.5, calls)


# ONNX


def onnx_file(folder, text, opset=17, rename=None, **initializers):
    """`rename` gives each node a name from its operator. Without it they have none."""
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}, "acme": 1]>{text}'
    )
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    for node in model.graph.node if rename else ():
        node.name = rename(node.op_type)
    onnx.save(model, path := folder / "source.onnx")
    return path


def operators_file(folder):
    text = """net (float[n, 3, h, w] x) => (float[n, 1, ?, ?] cubic, float[n, 1, ?, ?] nearest,
                int64[n, w] best, float[n, 1] product, bool[n, 1, h, w] above, float[?, ?] tiled) {
        y = Conv<pads = [1, 1, 1, 1]>(x, w1)
        scales = Constant<value = float[4] {1, 1, 0.6, 1.5}>()
        cubic = Resize<mode = "cubic">(y, , scales)
        nearest = Resize<coordinate_transformation_mode = "align_corners",
                         nearest_mode = "ceil">(y, , scales)
        plane = ReduceMean<axes = [1], keepdims = 0>(y)
        best = ArgMax<axis = 1, keepdims = 0>(plane)
        wave = Cos(y)
        row = ReduceMax<axes = [2], keepdims = 0>(wave)
        product = ReduceProd<axes = [2], keepdims = 0>(row)
        above = Greater(y, wave)
        twice = Constant<value = int64[2] {2, 3}>()
        tiled = Tile(product, twice)
    }"""
    return onnx_file(folder, text, w1=FILTERS[:1])


def if_file(folder):
    text = """net (float[n, 3, h, w] x) => (float[n, 4, ?, ?] y) {
        shape = Shape(x)
        two = Constant<value = int64 {2}>()
        six = Constant<value = int64 {6}>()
        height = Gather(shape, two)
        tall = Greater(height, six)
        y = If(tall) <
            then_branch = strided () => (float[n, 4, ?, ?] a) { a = Conv<strides = [2, 2]>(x, w1) },
            else_branch = plain () => (float[n, 4, ?, ?] b) { c = Conv(x, w2) b = Relu(c) }
        >
    }"""
    return onnx_file(folder, text, w1=FILTERS, w2=weight("other", 4, 3, 3, 3))


def qdq_file(folder):
    text = """net (float[n, 3, h, w] x) => (float[n, 4, ?, ?] y) {
        xq = QuantizeLinear(x, x_scale, x_zero)
        xd = DequantizeLinear(xq, x_scale, x_zero)
        wd = DequantizeLinear<axis = 0>(wq, w_scale, w_zero)
        bd = DequantizeLinear<axis = 0>(bq, b_scale)
        c = Conv(xd, wd, bd)
        cq = QuantizeLinear(c, c_scale, c_zero)
        y = DequantizeLinear(cq, c_scale, c_zero)
    }"""
    w_scale = abs(FILTERS).max((1, 2, 3)) / 127
    arrays = {
        "x_scale": np.float32(0.02),
        "x_zero": np.int8(-3),
        "wq": np.round(FILTERS / w_scale[:, None, None, None]).astype(np.int8),
        "w_scale": w_scale,
        "w_zero": np.zeros(4, np.int8),
        "bq": np.int32([900, -2000, 0, 3100]),
        "b_scale": w_scale * np.float32(0.02),
        "c_scale": np.float32(0.025),
        "c_zero": np.uint8(120),
    }
    return onnx_file(folder, text, **{name: np.asarray(a) for name, a in arrays.items()})


RESIDUAL = {
    "w1": weight("w1", 6, 3, 3, 3, gain=2),
    "w2": weight("w2", 6, 6, 1, 1, gain=3),
    "w3": weight("w3", 4, 6, 1, 1, gain=0.2),
    "w4": weight("w4", 4, 6, 1, 1, gain=0.5),
    "w5": weight("w5", 4, 8, 1, 1, gain=4),
    "w6": weight("w6", 12, 4),
    "gamma": 1 + weight("gamma", 6) / 4,
    "beta": weight("beta", 6),
    "mean": weight("mean", 6),
    "var": 0.5 + abs(weight("var", 6)),
}
"""The weights of one network in each source. Their gains set its values' ranges well apart."""


def residual_file(folder, rename=None):
    text = """net (float[n, 3, h, w] x) => (float[n, 4, ?, ?] map, float[n, 12] scores) {
        c1 = Conv<pads = [1, 1, 1, 1]>(x, w1)
        normal = BatchNormalization(c1, gamma, beta, mean, var)
        stem = Relu(normal)
        c2 = Conv(stem, w2)
        total = Add(c2, stem)
        block = Relu(total)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(block)
        left = Conv(pooled, w3)
        right = Conv<strides = [2, 2]>(stem, w4)
        joined = Concat<axis = 1>(left, right)
        map = Conv(joined, w5)
        average = GlobalAveragePool(map)
        flat = Flatten(average)
        scores = Gemm<transB = 1>(flat, w6)
    }"""
    return onnx_file(folder, text, rename=rename, **RESIDUAL)


@recipe
def onnx_operators(folder):
    return Sample(mxdnn.load(operators_file(folder)), calls_at())


@recipe
def onnx_if(folder):
    return Sample(mxdnn.load(if_file(folder)), calls_at())


@recipe
def onnx_shape_input(folder):
    text = """net (float[n, m] x, int64[k] shape) => (float[?, ?] y) {
        reshaped = Reshape(x, shape)
        y = Softmax(reshaped)
    }"""
    calls = [
        {"x": {"shape": shape}, "shape": {"values": values, "dtype": "int64"}}
        for shape, values in [((2, 6), [3, 4]), ((2, 6), [-1, 2]), ((5, 3), [3, -1])]
    ]
    return Sample(mxdnn.load(onnx_file(folder, text)), calls)


@recipe
def onnx_float16(folder):
    text = """net (float16[n, 3, h, w] x) => (float16[n, 4, ?, ?] y) {
        c = Conv(x, w1, bias)
        y = HardSwish(c)
    }"""
    path = onnx_file(folder, text, w1=FILTERS.astype(np.float16), bias=BIAS.astype(np.float16))
    return Sample(mxdnn.load(path), calls_at(dtype="float16"), "float16")


@recipe
def onnx_old_opset(folder):
    """Attributes that later became inputs, and a softmax over all the axes that follow."""
    text = """net (float[n, 3, h, w] x) => (float[n, 2, ?, ?] y) {
        part = Slice<axes = [1, 2], starts = [1, 2], ends = [3, 4]>(x)
        padded = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 1], value = 0.5>(part)
        clipped = Clip<min = -1.0, max = 0.8>(padded)
        y = Softmax<axis = 2>(clipped)
    }"""
    return Sample(mxdnn.load(onnx_file(folder, text, opset=9)), calls_at())


@recipe
def onnx_sequence(folder):
    """Integer inputs, arithmetic on shapes, and GELU spelled out."""
    text = """net (int64[n, t] ids) => (float[n, t, 4] y) {
        words = Gather(table, ids)
        shape = Shape(ids)
        zero = Constant<value = int64 {0}>()
        one = Constant<value = int64 {1}>()
        length = Gather(shape, one)
        places = Range(zero, length, one)
        positions = Gather(table, places)
        total = Add(words, positions)
        normal = LayerNormalization(total, gamma, beta)
        keys = Transpose<perm = [0, 2, 1]>(normal)
        logits = MatMul(normal, keys)
        attention = Softmax(logits)
        mixed = MatMul(attention, normal)
        root = Constant<value = float {1.4142135}>()
        half = Constant<value = float {0.5}>()
        unit = Constant<value = float {1}>()
        scaled = Div(mixed, root)
        erf = Erf(scaled)
        shifted = Add(erf, unit)
        gated = Mul(mixed, shifted)
        y = Mul(gated, half)
    }"""
    path = onnx_file(folder, text, table=weight("table", 8, 4), gamma=BIAS, beta=BIAS / 2)
    sentences = [[1, 7, 2]], [[0, 3, 3, 6, 5], [4, 1, 2, 7, 0]]
    calls = [{"ids": {"values": ids, "dtype": "int64"}} for ids in sentences]
    return Sample(mxdnn.load(path), calls)


@recipe
def onnx_qdq(folder):
    return Sample(mxdnn.load(qdq_file(folder)), calls_at() + calls_at(SHAPES[:1], gain=8), "int8")


@recipe
def onnx_outputs(folder):
    model = mxdnn.load(residual_file(folder), {"beta": np.ones(6, np.float32)}, outputs=["left"])
    return Sample(model, calls_at())


@recipe
def onnx_custom_ops(folder):
    text = """net (float[n, m] x) => (float[n, m] y) {
        positive = Relu(x)
        y = acme.Scale<factor = 2.5>(positive)
    }"""
    model = mxdnn.load(onnx_file(folder, text), custom_ops={"Scale": Scale})
    return Sample(model, calls_at([(2, 3), (1, 7)]))


@recipe
def bfloat16_onnx(folder):
    return Sample(
        mxdnn.load(residual_file(folder), precision="bfloat16"), calls_at(EVEN_SHAPES), "bfloat16"
    )


# MXNet


def residual_checkpoint(folder, repeats_names=False, **options):
    def convolution(number, x, filters, **attributes):
        sizes = {"kernel": "(1, 1)", "num_filter": str(filters), "no_bias": "True"}
        return (
            "Convolution",
            "conv" if repeats_names else f"conv{number}",
            [x, number],
            sizes | attributes,
        )

    halving = {"kernel": "(2, 2)", "stride": "(2, 2)", "pool_type": "max"}
    path = checkpoints.write_symbol(
        folder / "net-symbol.json",
        "data",
        *RESIDUAL,
        convolution(1, 0, 6, kernel="(3, 3)", pad="(1, 1)"),
        ("BatchNorm", "norm", [11, 7, 8, 9, 10], {"fix_gamma": "False"}),
        ("Activation", "relu", [12], {"act_type": "relu"}),
        convolution(2, 13, 6),
        ("elemwise_add", "total", [14, 13], {}),
        ("Activation", "relu" if repeats_names else "block", [15], {"act_type": "relu"}),
        ("Pooling", "pool", [16], halving),
        convolution(3, 17, 4),
        convolution(4, 13, 4, stride="(2, 2)"),
        ("Concat", "joined", [18, 19], {"dim": "1", "num_args": "2"}),
        convolution(5, 20, 4),
        (
            "Pooling",
            "average",
            [21],
            {"global_pool": "True", "kernel": "(1, 1)", "pool_type": "avg"},
        ),
        ("FullyConnected", "fc", [22, 6], {"num_hidden": "12", "no_bias": "True"}),
        heads=(21, 23),
    )
    return mxdnn.load(path, RESIDUAL, **options)


@recipe
def mxnet_float16(folder):
    model = mxdnn.load(checkpoints.symbol_of(name := "made-float16-siamese"))
    inputs, _ = checkpoints.case_of(name)
    calls = [
        {key: {"shape": (n, *x.shape[1:]), "dtype": x.dtype.name} for key, x in inputs.items()}
        for n in (1, 3)
    ]
    return Sample(model, calls, "float16")


@recipe
def mxnet_outputs(folder):
    model = residual_checkpoint(folder, repeats_names=True, outputs=["pool", "fc_output"])
    return Sample(model, calls_at(EVEN_SHAPES, "data"))


@recipe
def mxnet_custom_ops(folder):
    path = checkpoints.write_symbol(
        folder / "net-symbol.json",
        "data",
        ("Custom", "scaled", [0], {"op_type": "Scale", "factor": "1.5"}),
        "softmax_label",
        ("SoftmaxOutput", "softmax", [1, 2], {}),
    )
    model = mxdnn.load(path, {}, custom_ops={"Scale": Scale})
    return Sample(model, calls_at([(2, 3), (1, 7)], "data"))


@recipe
def bfloat16_mxnet(folder):
    model = residual_checkpoint(folder, precision="bfloat16")
    return Sample(model, calls_at(EVEN_SHAPES, "data"), "bfloat16")


# Functions that call loaded models


@recipe
def calling_onnx(folder):
    inner = mxdnn.load(operators_file(folder))
    return called(lambda x: inner(x * 2), seen=3)


@recipe
def calling_onnx_qdq(folder):
    inner = mxdnn.load(qdq_file(folder))
    return called(lambda x: inner(x) + 1)._replace(precision="int8")


@recipe
def calling_mxnet(folder):
    inner = residual_checkpoint(folder)
    return called(lambda x: mxdnn.softmax(inner(x / 4)[1]), calls_at(EVEN_SHAPES))


# int8


def residual_function(x):
    w = RESIDUAL
    stem = mxdnn.convolution(x, w["w1"], pad=1)
    stem = mxdnn.relu(mxdnn.batch_norm(stem, w["gamma"], w["beta"], w["mean"], w["var"]))
    block = mxdnn.relu(mxdnn.convolution(stem, w["w2"]) + stem)
    left = mxdnn.convolution(mxdnn.pooling(block, kernel=2, stride=2), w["w3"])
    y = mxdnn.convolution(mxdnn.concat([left, mxdnn.convolution(stem, w["w4"], stride=2)]), w["w5"])
    return y, mxdnn.fully_connected(mxdnn.pooling(y, "avg", global_pool=True), w["w6"])


def without_layer(model, position):
    """`model` in int8, but for the layer at that position in the report."""
    return quantised(model, exclude=[quantised(model).sample.report[position].name])


@recipe
def int8_function(folder):
    return quantised(mxdnn.compile(residual_function))


@recipe
def int8_function_exclude(folder):
    return without_layer(mxdnn.compile(residual_function), 1)


@recipe
def int8_function_views(folder):
    """Layers that read the results of a split, a cast, a padding and a reshape."""

    def fn(x):
        a, b = mxdnn.split(mxdnn.convolution(x, FILTERS, BIAS, stride=2, activation="relu"), 2)
        a = mxdnn.deconvolution(a, weight("up", 2, 2, 2, 2, gain=5), stride=2)
        b = mxdnn.pad(b.astype("float64").astype("float32"), [(0, 0), (0, 0), (1, 1), (1, 1)])
        b = mxdnn.convolution(b, weight("depthwise", 2, 1, 3, 3, gain=0.3), groups=2)
        rows = (b * mxdnn.sigmoid(b)).transpose(0, 2, 3, 1).reshape(len(x) * b.shape[2], -1, 2)
        return a, rows.reshape(-1, 2) @ weight("matrix", 2, 3)

    return quantised(mxdnn.compile(fn))


def branching_function(x):
    """Each branch numbers its nodes alike, so that one name stands for different values."""
    if x.shape[2] > 6:
        x = mxdnn.convolution(x, weight("extra", 3, 3, 1, 1, gain=4), activation="relu")
    y = mxdnn.convolution(x, RESIDUAL["w1"], stride=2, activation="relu")
    return mxdnn.convolution(y, RESIDUAL["w3"])


BRANCH_SHAPES = (2, 3, 8, 6), (2, 3, 6, 12), (1, 3, 8, 9)


@recipe
def int8_function_branches(folder):
    return quantised(mxdnn.compile(branching_function), BRANCH_SHAPES, seen=2)


@recipe
def int8_function_unseen_branch(folder):
    """Calibrated on the shorter branch only, so that a value of the longer one has no range."""
    sample = quantised(mxdnn.compile(branching_function), BRANCH_SHAPES[1::-1])
    run(sample.sample, sample.calls[1])
    return sample


@recipe
def int8_function_calling_models(folder):
    inner, other = (
        mxdnn.load(residual_file(folder, str.lower), outputs="left"),
        residual_checkpoint(folder, outputs="conv3"),
    )
    return quantised(mxdnn.compile(lambda x: (inner(x), inner(x * 3), other(-x))))


@recipe
def int8_onnx_unnamed(folder):
    return quantised(mxdnn.load(residual_file(folder)))


@recipe
def int8_onnx_repeated_names(folder):
    return without_layer(mxdnn.load(residual_file(folder, rename=str.lower)), 2)


@recipe
def int8_onnx_if(folder):
    return quantised(mxdnn.load(if_file(folder)), BRANCH_SHAPES, seen=2)


@recipe
def int8_onnx_spelled_out(folder):
    """A layer reads the result of a node that the importer makes several of."""
    text = """net (float[n, 3, h, w] x) => (float[n, 2, ?, ?] y) {
        a = Conv(x, w1)  b = LpNormalization<axis = 1>(a)  y = Conv(b, w2) }"""
    return quantised(mxdnn.load(onnx_file(folder, text, w1=FILTERS, w2=weight("last", 2, 4, 1, 1))))


@recipe
def int8_mxnet(folder):
    return quantised(residual_checkpoint(folder), exclude=["conv4_output"])


@recipe
def int8_mxnet_repeated_names(folder):
    return quantised(residual_checkpoint(folder, repeats_names=True))

"""The samples of what version 3 was the first to hold.

A loaded file is pickled as its nodes, and a function that calls it as our operators, so the files
that a function can call are recorded both ways.
"""

import checkpoints
import numpy as np
from control_graphs import write_model
from pickle_samples import train
from recipes import (
    BIAS,
    FILTERS,
    RECIPES,
    Sample,
    called,
    calls_at,
    onnx_file,
    recipe,
    weight,
    with_gradients,
)

import mxdnn

SEQUENCES = (5, 2, 4), (3, 1, 4), (8, 3, 4)


def both_ways(shapes):
    """Makes two recipes of a function that writes a file with one input."""

    def register(write):
        def loaded(folder):
            model = mxdnn.load(write(folder))
            return Sample(model, calls_at(shapes, *model.inputs))

        def calling(folder):
            inner = mxdnn.load(write(folder))
            return called(lambda x: inner(x), calls_at(shapes), seen=len(shapes))

        name = write.__name__.replace("_", "-")
        RECIPES.update({name: loaded, f"calling-{name}": calling})

    return register


# Compiled functions


@recipe
def transformer(folder):
    def fn(x):
        heads = mxdnn.layer_norm(x, BIAS, BIAS / 2)[None]
        seen = mxdnn.attention(heads, heads, mxdnn.rms_norm(heads, BIAS), causal=True)
        masked = mxdnn.attention(seen, heads, heads, x[None, :, :1, 0:1] > -9, scale=0.3)
        return masked, mxdnn.group_norm(x.transpose(0, 2, 1), 2, BIAS, BIAS)

    return called(fn, calls_at(SEQUENCES))


@recipe
def recurrent_layers(folder):
    def weights(gates, directions):
        shapes = {"w": (3 * gates, 4), "r": (3 * gates, 3), "b": (6 * gates,)}
        return [weight(name, directions, *shape, gain=3) for name, shape in shapes.items()]

    def fn(x):
        both = mxdnn.lstm(
            x, *weights(4, 2), direction="bidirectional", peepholes=weight("p", 2, 9), clip=2.0
        )
        back = mxdnn.gru(x, *weights(3, 1), direction="reverse", linear_before_reset=True)
        return both[0], *both[1], *back

    return called(fn, calls_at(SEQUENCES))


@recipe
def selections(folder):
    def fn(x):
        values, places = mxdnn.topk(x, 2, largest=False)
        chosen = mxdnn.where(x > 0, mxdnn.cumsum(x, 0), mxdnn.clip(x, -0.5, 0.2))
        return values, places, chosen, mxdnn.take(x, [3, 0], 2), mxdnn.argmin(x, 2)

    return called(fn, calls_at(SEQUENCES))


@recipe
def regions(folder):
    boxes = np.float32([[0, 0, 3, 3], [0.2, 0, 3, 3.1], [1, 2, 4, 4], [2, 0, 4, 1.5]])

    def fn(x):
        return mxdnn.roi_align(x[:1], boxes, size=(2, 3), spatial_scale=0.9, aligned=True)

    return called(fn)


@recipe
def gradients_for_fine_tuning(folder):
    rng = np.random.default_rng(0)

    def loss(p):
        y = mxdnn.group_norm(mxdnn.convolution(p["x"], p["filters"]), 2, p["gamma"], BIAS)
        y = mxdnn.layer_norm(y.transpose(0, 2, 3, 1), p["gamma"], BIAS)
        y = mxdnn.attention(y, mxdnn.rms_norm(y), mxdnn.cumsum(y, 2))
        y = mxdnn.dropout(mxdnn.take(y, [0, 3, 3], 3), 1e-9, rng=rng)  # which keeps them all
        return mxdnn.cross_entropy(y[0, :2, 0], [2, 0], label_smoothing=0.1)

    return with_gradients(loss, seen=3, filters=FILTERS, gamma=BIAS)


def checkpoint(kind, **settings):
    """A model and its optimiser, after two steps."""
    w, b = mxdnn.array(weight("w", 3, 4), layout="AB8b8a"), mxdnn.array(BIAS[:3])
    model = mxdnn.compile(lambda x: mxdnn.fully_connected(x, w, b))
    model(np.ones((1, 4), np.float32))
    optimizer = kind(model.params, 0.05, weight_decay=0.1, **settings)
    train(model, optimizer)
    optimizer.lr = 0.02
    return model, optimizer


CHECKPOINTS = {
    "sgd": lambda: checkpoint(mxdnn.optim.SGD, momentum=0.8),
    "adamw": lambda: checkpoint(mxdnn.optim.AdamW, betas=(0.7, 0.9), eps=1e-3),
}

# Precisions

WIDE = weight("wide", 64, 64)
ROWS = (16, 64), (3, 64), (1, 64)


def dense_function(x):
    return mxdnn.fully_connected(x, WIDE, activation="relu") @ WIDE[:, :4]


def dense_file(folder):
    text = """net (float[n, 64] x) => (float[n, 4] y) {
        hidden = Gemm<transB = 1>(x, w1)  positive = Relu(hidden)  y = MatMul(positive, w2) }"""
    return onnx_file(folder, text, rename=str.lower, w1=WIDE, w2=WIDE[:, :4])


@recipe
def int16_function(folder):
    return called(dense_function, calls_at(ROWS), precision="int16")


@recipe
def int16_onnx(folder):
    return Sample(mxdnn.load(dense_file(folder), precision="int16"), calls_at(ROWS), "int16")


@recipe
def dynamic_int8_function(folder):
    model, calls, *_ = called(dense_function, calls_at(ROWS))
    return Sample(mxdnn.quantize(model), calls, "dynamic int8")


@recipe
def dynamic_int8_onnx_exclude(folder):
    model = mxdnn.quantize(mxdnn.load(dense_file(folder)), exclude=["matmul"])
    return Sample(model, calls_at(ROWS), "dynamic int8")


# ONNX


@recipe
def onnx_nested_control_flow(folder):
    """An If on values, in a Loop that reads the outer graph, and then a Scan."""
    text = """(float[t, n, 4] x) => (float[t, n, 4] y, float[3, t, n, 4] all, float[t, n, 4] sums) {
        y, all = Loop<body = step (int64 i, bool holds, float[t, n, 4] v) => (more, next, each) {
            more = Identity(holds)
            total = ReduceSum<keepdims = 0>(v)
            is_positive = Greater(total, zero)
            next = If(is_positive) <
                then_branch = down () => (a) { t = Tanh(v)  a = Sub(t, one) },
                else_branch = up () => (b) { p = Abs(x)  b = Mul(p, half) }
            >
            each = Neg(next)
        }>(steps, , x)
        start = ReduceMax<axes = [0], keepdims = 0>(x)
        last, sums = Scan<num_scan_inputs = 1, scan_input_directions = [1],
            body = add (float[n, 4] s, float[n, 4] row) => (kept, shown) {
                kept = Add(s, row)  shown = Sin(kept) }>(start, y)
    }"""
    numbers = {"zero": np.float32(0), "one": np.float32(1), "half": np.float32(0.5)}
    return Sample(mxdnn.load(write_model(folder, text, steps=3, **numbers)), calls_at(SEQUENCES))


@recipe
def onnx_sizes_from_values(folder):
    text = """(float[t, n, 4] x) => (int64[3, k] where, float[u] levels, float[?, n, 4] joined,
                                    int64[m, 3] kept) {
        is_large = Greater(x, half)
        where = NonZero(is_large)
        rounded = Round(x)
        levels = Unique(rounded)
        parts = SplitToSequence(x)
        first = SequenceAt(parts, zero)
        longer = SequenceInsert(parts, first)
        shorter = SequenceErase(longer, zero)
        joined = ConcatFromSequence<axis = 0>(shorter)
        boxes = Transpose<perm = [1, 0, 2]>(x)
        scores = Transpose<perm = [1, 2, 0]>(x)
        kept = NonMaxSuppression(boxes, scores, limit, overlap)
    }"""
    numbers = {"half": np.float32(0.5), "overlap": np.float32([0.05]), "limit": [2]}
    return Sample(mxdnn.load(write_model(folder, text, zero=0, **numbers)), calls_at(SEQUENCES))


@recipe
def onnx_local_function(folder):
    text = """net (float[n, m] x) => (float[n, m] y) { y = acme.Leak<slope = 0.25>(x) }
        <domain: "acme", opset_import: ["": 17]>
        Leak<slope>(a) => (b) { c = LeakyRelu<alpha: float = @slope>(a)  b = Mul(c, a) }"""
    return Sample(mxdnn.load(onnx_file(folder, text)), calls_at([(2, 3), (1, 7)]))


@both_ways(SEQUENCES)
def onnx_recurrent(folder):
    text = """(float[t, n, 4] x) => (float[t, 2, n, 3] y, float[2, n, 3] c, float[1, n, 3] h,
                                    float[t, 1, n, 3] plain) {
        y, unused, c = LSTM<hidden_size = 3, direction = "bidirectional">(x, lstm_w, lstm_r)
        all, h = GRU<hidden_size = 3>(x, gru_w, gru_r)
        plain = RNN<hidden_size = 3, activations = ["Relu"]>(x, rnn_w, rnn_r)
    }"""
    weights = {
        f"{kind}_{name}": weight(name, directions, rows, columns, gain=3)
        for kind, directions, rows in [("lstm", 2, 12), ("gru", 1, 9), ("rnn", 1, 3)]
        for name, columns in [("w", 4), ("r", 3)]
    }
    return write_model(folder, text, **weights)


@both_ways([(3, 4), (5, 4)])
def onnx_gathers(folder):
    text = """(float[n, 4] x) => (float[2, 4] a, float[2] b, float[n, 4] c, float[n, 4] d,
                                 int64[2] shape, float[n] steps) {
        a = GatherElements(x, places)
        b = GatherND(x, points)
        c = ScatterElements<reduction = "add">(x, places, a)
        d = ScatterND<reduction = "mul">(x, points, b)
        shape = Shape(x)
        count = Gather(shape, zero)
        whole = Range(zero, count, one)
        steps = Cast<to = 1>(whole)
    }"""
    indices = {"places": [[0, 2, 1, 0], [2, 2, 0, 1]], "points": [[1, 3], [2, 0]]}
    return write_model(folder, text, zero=0, one=1, **indices)


@both_ways([(1, 2, 4, 4), (2, 2, 4, 4)])
def onnx_images(folder):
    text = """(float[n, 2, 4, 4] x) => (float[n, 2, 2, 4] sampled, float[n, 8, 2, 2] deep,
            int64[n, 2, 2, 2] places, float[1, 2, 2, 2] pooled, float[n, 2, 3, 3] cropped,
            float[n, 2, 5, 5] folded, float[n, 2] determinants) {
        pair, rest = Split<axis = 2, num_outputs = 2>(x)
        grid = Transpose<perm = [0, 1, 3, 2]>(pair)
        sampled = GridSample<padding_mode = "border">(x, grid)
        deep = SpaceToDepth<blocksize = 2>(x)
        largest, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        pooled = MaxRoiPool<pooled_shape = [2, 2]>(x, rois)
        cropped = Resize<mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize",
                         axes = [2, 3]>(x, region, , size)
        columns = Reshape(x, as_columns)
        folded = Col2Im<strides = [3, 3]>(columns, image, block)
        determinants = Det(x)
    }"""
    arrays = {"rois": np.float32([[0, 0, 1, 3, 3]]), "region": np.float32([0.1, 0.2, 0.9, 0.7])}
    sizes = {"size": [3, 3], "as_columns": [0, 8, 4], "image": [5, 5], "block": [2, 2]}
    return write_model(folder, text, opset=18, **arrays, **sizes)


@both_ways([(1, 16, 1), (2, 16, 1)])
def onnx_signals(folder):
    """The random numbers' ranges are so narrow that every draw gives the same."""
    text = """(float[n, 16, 1] x) => (float[n, 9, 2] spectrum, float[n, 3, 5, 2] frames,
                                     float[2] drawn, int32[1, 2] classes) {
        spectrum = DFT<onesided = 1>(x)
        frames = STFT(x, hop, window)
        drawn = RandomUniform<shape = [2], low = 3.0, high = 3.00001, seed = 5.0>()
        classes = Multinomial<sample_size = 2>(logits)
    }"""
    arrays = {"window": np.hanning(8).astype(np.float32), "logits": np.float32([[0, 0, 99]])}
    return write_model(folder, text, hop=4, **arrays)


@both_ways([(3, 4), (1, 4)])
def onnx_integer_products(folder):
    text = """(float[n, 4] x) => (float[n, 3] y, float[n, 4] rounded) {
        bytes, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(bytes, w, zero)
        floats = Cast<to = 1>(sums)
        y = Mul(floats, scale)
        halves = Add(scale, scale)
        coarse = QuantizeLinear(x, halves, zero)
        rounded = DequantizeLinear(coarse, halves, zero)
    }"""
    return write_model(folder, text, w=(weight("bytes", 4, 3) * 30).astype(np.int8))


# MXNet


@both_ways(SEQUENCES)
def mxnet_recurrent(folder):
    options = {"mode": "lstm", "state_size": "3", "num_layers": "1", "state_outputs": "True"}
    path = checkpoints.write_symbol(
        folder / "net-symbol.json",
        "data",
        "packed",
        ("slice", "first", [0], {"begin": "(0, None, 0)", "end": "(1, None, 3)"}),
        ("RNN", "rnn", [0, 1, 2, 2], options),
    )
    checkpoints.write_params(folder / "net-0000.params", {"packed": weight("packed", 108) / 2})
    return path


@recipe
def mxnet_detections(folder):
    path = checkpoints.write_symbol(
        folder / "net-symbol.json",
        "data",
        ("abs", "positive", [0], {}),
        ("_contrib_box_nms", "kept", [1], {"overlap_thresh": "0.05", "in_format": "center"}),
    )
    inner = mxdnn.load(path, {})
    return called(lambda x: inner(x), calls_at([(1, 7, 6), (2, 5, 6)]), seen=2)

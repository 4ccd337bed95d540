"""Small made-up MXNet graphs: detection heads, sequences, lookups and training graphs.

MXNet 1.9.1 itself wrote their symbols and results, which lie in tests/data with their arrays. To
record them again, run this file where `mxnet==1.9.1` and `numpy==1.23.5` are installed.
"""

import itertools
import zlib
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "data" / "mxnet_graphs.npz"


class Maker:
    """Hands out variables, and draws their values."""

    def __init__(self, name):
        self.rng, self.arrays = np.random.RandomState(zlib.crc32(name.encode())), {}

    def of(self, values, name=None):
        name = name or f"x{len(self.arrays)}"
        self.arrays[name] = np.asarray(values, np.float32)
        return sym.var(name)

    def normal(self, *shape, name=None, scale=1):
        return self.of(self.rng.standard_normal(shape) * scale, name)

    def whole(self, low, high, *shape, name=None):
        return self.of(self.rng.randint(low, high, shape), name)

    def boxes(self, *shape, side=1):
        """A few are flipped."""
        corners = self.rng.uniform(-0.1, 0.7, (*shape, 2))
        return side * np.concatenate(
            [corners, corners + self.rng.uniform(-0.05, 0.6, corners.shape)], -1
        )

    def rows(self, *shape):
        """Of id, score and box. Scores tie, and some ids are -1."""
        ids, scores = (self.rng.randint(-1, high, (*shape, 1)) for high in (3, 20))
        return self.of(np.concatenate([ids, scores / 20, self.boxes(*shape)], -1))

    def rois(self, count, images=(0, 2), ordered=False):
        boxes = self.boxes(count, side=24)
        boxes = np.sort(boxes.reshape(-1, 2, 2), 1).reshape(-1, 4) if ordered else boxes
        return self.of(np.insert(boxes, 0, self.rng.randint(*images, count), 1))


def named(op, options):
    return "-".join([op, *(f"{key}={value}" for key, value in options.items())]).replace(" ", "")


def each(op, inputs, *option_sets):
    """`inputs` takes a Maker. A "~" in `op` starts a remark."""
    for options in option_sets or [{}]:
        function = getattr(sym._internal if op[0] == "_" else sym, op.split("~")[0], None)
        function = function or getattr(sym.contrib, op.split("~")[0])
        yield named(op, options), lambda m, f=function, o=options: f(*inputs(m), **o)


def multibox(m):
    scores = m.rng.dirichlet([0.4] * 4, (2, 40)).transpose(0, 2, 1).round(2)
    return m.of(scores), m.normal(2, 160), m.of(m.boxes(1, 40))


def region_proposals(images):
    def inputs(m):
        scores = m.of(m.rng.uniform(0, 1, (images, 8, 4, 5)))
        info = m.of([[32, 40, 1], [25, 31, 1.5]][-images:])
        return scores, m.normal(images, 16, 4, 5, scale=0.4), info

    return inputs


def detection():
    classes = {"id_index": 0, "overlap_thresh": 0.2}
    yield from each(
        "box_nms",
        lambda m: [m.rows(2, 40)],
        {},
        classes,
        classes | {"topk": 12, "valid_thresh": 0.3},
        classes | {"force_suppress": True, "background_id": 1, "topk": 99},
        {"valid_thresh": 2},
        {"topk": 0},
        {"out_format": "center"},
        {"in_format": "center", "overlap_thresh": 0.1},
        {"in_format": "center", "out_format": "center", "coord_start": 1, "score_index": 5},
    )
    yield from each("box_nms~2d", lambda m: [m.rows(9)], classes)
    yield from each("box_nms~4d", lambda m: [m.rows(2, 3, 9)], classes | {"topk": 5})
    halves = [[0, 0.9, 0, 0, 2, 2], [0, 0.8, 0, 0, 2, 1]]
    yield from each("box_nms~at_threshold", lambda m: [m.of(halves)])
    yield from each(
        "MultiBoxDetection~at_threshold",
        lambda m: [
            m.of([[[0, 0], [0.9, 0.8]]]),
            m.of([[0] * 8]),
            m.of([[[0, 0, 1, 1], [0, 0, 1, 0.5]]]),
        ],
    )
    yield from each(
        "MultiBoxPrior",
        lambda m: [m.normal(2, 1, 3, 5)],
        {},
        {"sizes": (0.3, 0.7), "ratios": (2, 1, 0.5), "clip": True},
        {"sizes": (0.2,), "ratios": (1, 3), "steps": (0.1, 0.25), "offsets": (0.2, 0.7)},
    )
    yield from each(
        "MultiBoxDetection",
        multibox,
        {},
        {"nms_threshold": 0.2, "nms_topk": 10, "threshold": 0.5},
        {
            "nms_threshold": 0.3,
            "force_suppress": True,
            "clip": False,
            "variances": (1, 2, 0.5, 0.1),
        },
        {"nms_threshold": -1, "threshold": 0.6},
        {"nms_topk": 30, "threshold": 0.8, "background_id": 2},
        {"threshold": 2},
    )
    rpn = {"feature_stride": 8, "scales": (1, 2.5), "ratios": (0.5, 2), "rpn_min_size": 5}
    variants = [
        rpn | {"rpn_post_nms_top_n": 9, "rpn_pre_nms_top_n": 40},
        rpn | {"rpn_post_nms_top_n": 90, "threshold": 0.3, "output_score": True},
        rpn | {"rpn_post_nms_top_n": 20, "rpn_pre_nms_top_n": -1, "iou_loss": True},
    ]
    yield from each("Proposal", region_proposals(1), *variants)
    yield from each("MultiProposal", region_proposals(2), *variants[:2])
    pooled = {"pooled_size": (3, 2), "spatial_scale": 0.5}
    yield from each("ROIPooling", lambda m: [m.normal(2, 3, 9, 11), m.rois(12, (-1, 3))], pooled)
    yield from each(
        "ROIAlign",
        lambda m: [m.normal(2, 6, 7, 8), m.rois(5, ordered=True)],
        pooled,
        pooled | {"sample_ratio": 2, "aligned": True},
        pooled | {"position_sensitive": True},
    )
    yield from each(
        "box_decode",
        lambda m: [m.normal(2, 5, 4), m.of(m.boxes(1, 5))],
        {},
        {"format": "corner", "clip": 0.3, "std0": 0.1, "std1": 0.2, "std2": 0.5, "std3": 2},
    )
    yield from each(
        "box_iou", lambda m: [m.of(m.boxes(2, 3)), m.of(m.boxes(5))], {}, {"format": "center"}
    )


def lookups():
    def box(m):
        return [m.of(m.rng.permutation(24).reshape(2, 3, 4) - 9)]

    table = {"input_dim": 5, "output_dim": 3}
    yield from each(
        "Embedding", lambda m: [m.of([[0, 4.9], [-2, 7]]), m.normal(5, 3, name="a_weight")], table
    )
    modes = {}, {"axis": -1, "mode": "wrap"}
    yield from each("take", lambda m: [*box(m), m.whole(-6, 7, 2, 5)], *modes, {"axis": 1})
    yield from each("take", lambda m: [*box(m), m.whole(0, 2, 3)], {"mode": "raise"})
    yield from each("pick", lambda m: [*box(m), m.whole(-6, 7, 2, 3)], *modes, {"keepdims": True})
    yield from each("pick", lambda m: [*box(m), m.whole(0, 3, 2, 1, 4)], {"axis": 1})
    yield from each("batch_take", lambda m: [m.normal(3, 4), m.whole(0, 4, 3).astype("int32")])
    yield from each("gather_nd", lambda m: [*box(m), m.whole(-2, 2, 2, 3, 2)])
    yield from each(
        "scatter_nd", lambda m: [m.normal(3), m.of([[0, 1, 1], [2, 0, 1]])], {"shape": (2, 3)}
    )
    hot = {"depth": 3, "on_value": 8, "off_value": 1, "dtype": "int32"}
    yield from each("one_hot", lambda m: [m.whole(-1, 5, 2, 4)], {"depth": 4}, hot)
    yield from each("where", lambda m: [m.whole(-1, 2, 2, 3, 4), *box(m), *box(m)])
    yield from each("where~rows", lambda m: [m.of([0, 0.5]), *box(m), *box(m)])
    kinds = ({"k": 2, "ret_typ": kind, "axis": 1} for kind in ("value", "mask", "both"))
    others = {"k": 0, "is_ascend": True, "dtype": "int32"}, {"k": 3, "axis": "None"}
    yield from each("topk", box, {}, *kinds, *others)
    for op in ("sort", "argsort"):
        yield from each(op, box, {}, {"axis": 0, "is_ascend": False}, {"axis": "None"})
    yield from each("argsort~ties", lambda m: [m.whole(0, 3, 2, 9)], {"is_ascend": False})
    yield from each("argmax", box)
    yield from each("argmax_channel", box)
    yield from each("cumsum", box, {}, {"axis": 1})
    yield from each("split_v2", box, *({"indices_or_sections": n, "axis": 2} for n in (2, (1, 3))))
    yield from each("ones_like", box, {"dtype": "int64"})
    yield from each("norm", box, {}, {"ord": 1, "axis": 1, "keepdims": True})
    yield from each("smooth_l1", lambda m: [m.normal(3, 5)], {"scalar": 1.5})
    yield from each("dot", lambda m: [m.normal(2, 3, 4), m.normal(4, 2, 3)])
    flips = {"transpose_a": True, "transpose_b": True}
    yield from each("dot", lambda m: [m.normal(4, 3, 2), m.normal(5, 2, 4)], flips)
    yield from each("dot~vectors", lambda m: [m.normal(4), m.normal(4)])
    yield from each("amp_multicast", lambda m: [*box(m), *box(m)], {"num_outputs": 2})
    for op in ("zeros_like", "ones_like", "shape_array", "size_array"):
        yield from each(op, box)
    yield from each("arange_like", box, {}, {"axis": -1, "start": 2, "step": 0.5})


def constants():
    made = [
        *each("_zeros", lambda m: [], {"shape": (2, 3)}),
        *each("_ones", lambda m: [], {"shape": (2,), "dtype": "int32"}),
        *each("_full", lambda m: [], {"shape": (1, 2), "value": -2.5}),
        *each(
            "_arange",
            lambda m: [],
            {"start": 4},
            {"start": 5, "stop": 1, "step": -1.5, "repeat": 2},
        ),
        *each(
            "linspace",
            lambda m: [],
            *({"start": 1, "stop": 4, "num": 5, "endpoint": e} for e in (True, False)),
        ),
        *each("_eye", lambda m: [], {"N": 3}, {"N": 2, "M": 4, "k": 1}),
    ]
    yield "constants", lambda m: sym.Group([-m.normal(2), *(make(m) for _, make in made)])
    yield "open_range", lambda m: m.normal(5) + sym.arange(2, infer_range=True)
    yield "open_batch", lambda m: sym.concat(m.normal(3, 2), sym.ones((0, 4)))


def recurrent(mode, layers, ways, m):
    gates, states = {"lstm": (4, 2), "gru": (3, 1)}.get(mode, (1, 1))
    count = ways * gates * 4 * (3 + (layers - 1) * ways * 4 + layers * (4 + 2))
    inputs = m.normal(5, 2, 3), m.normal(count, name="packed_weight", scale=0.5)
    starts = [m.normal(layers * ways, 2, 4) for _ in range(states)]
    options = {"num_layers": layers, "bidirectional": ways == 2, "state_outputs": True}
    return sym.RNN(*inputs, *starts, mode=mode, state_size=4, name="rnn", **options)


def language_model(cell, m):
    words = sym.Embedding(m.whole(0, 9, 3, 4, name="data"), input_dim=9, output_dim=5)
    outputs, _ = cell().unroll(4, words, merge_outputs=True)
    return sym.SoftmaxOutput(sym.FullyConnected(outputs.reshape((-1, 6)), num_hidden=9))


def stacked_cells():
    cells = mx.rnn.SequentialRNNCell()
    cells.add(mx.rnn.LSTMCell(7))
    cells.add(mx.rnn.GRUCell(6))
    return cells


def gluon_lstm(m):
    layer = mx.gluon.rnn.LSTM(3, 2, "NTC", bidirectional=True, input_size=4)
    return layer(m.normal(2, 5, 4))


def projected_lstm(m):
    layer = mx.gluon.rnn.LSTM(5, 2, bidirectional=True, input_size=4, projection_size=3)
    y, states = layer(m.normal(6, 2, 4), [m.normal(4, 2, 3), m.normal(4, 2, 5)])
    return sym.Group([y, *states])


def normalized(m):
    return m.normal(2, 3, 2, 2), *(m.of(m.rng.uniform(0.5, 1, 3), f"v{n}_weight") for n in range(4))


def sequences():
    for mode, shape in itertools.product(("lstm", "gru", "rnn_tanh", "rnn_relu"), [(1, 1), (2, 2)]):
        yield f"RNN-{mode}-{shape[0]}", lambda m, a=(mode, *shape): recurrent(*a, m)
    yield "fused_cell", lambda m: language_model(lambda: mx.rnn.FusedRNNCell(6, 2), m)
    yield "unrolled_cells", lambda m: language_model(stacked_cells, m)
    yield "gluon_lstm", gluon_lstm
    yield "projected_lstm", projected_lstm
    limited = {"use_sequence_length": True}
    for op in ("SequenceMask", "SequenceLast", "SequenceReverse"):
        yield from each(op, lambda m: [m.normal(4, 3, 2)])
        yield from each(op, lambda m: [m.normal(4, 3, 2), m.of([4, 1, 2])], limited)
    limited = limited | {"axis": 1}
    yield from each(
        "SequenceMask", lambda m: [m.normal(2, 4), m.of([0, 3])], limited | {"value": -2}
    )
    yield from each("SequenceLast", lambda m: [m.normal(2, 4, 3), m.of([4, 2])], limited)
    for axis, size in [(-1, 4), (1, 3)]:
        yield from each(
            "LayerNorm",
            lambda m, n=size: [
                m.normal(2, 3, 4),
                m.normal(n, name="gamma"),
                m.normal(n, name="beta"),
            ],
            {"axis": axis, "eps": 0.01},
        )
    yield "GroupNorm", lambda m: sym.GroupNorm(m.normal(2, 6, 3, 2), num_groups=3)
    yield from each(
        "softmax",
        lambda m: [m.normal(2, 3, 3), m.of([[0, 1, 3], [2, 3, 1]]).astype("int32")],
        {"use_length": True},
        {"use_length": True, "axis": 1, "temperature": 0.5},
    )
    yield from each("BatchNormWithReLU", normalized)
    yield from each("div_sqrt_dim", lambda m: [m.normal(2, 5)])
    for kind, shapes in {
        "selfatt_qk": [(4, 3, 18)],
        "selfatt_valatt": [(4, 3, 18), (6, 4, 4)],
        "encdec_qk": [(5, 3, 6), (4, 3, 12)],
        "encdec_valatt": [(4, 3, 12), (6, 5, 4)],
    }.items():
        op = f"interleaved_matmul_{kind}"
        yield from each(op, lambda m, s=shapes: [m.normal(*shape) for shape in s], {"heads": 2})


def ssd_for_training(m):
    """With the heads and names of MXNet's SSD example, which SageMaker's detector exports."""
    x, parts = m.normal(2, 3, 12, 10, name="data"), []
    for sizes in [(0.2, 0.3), (0.5, 0.7)]:
        x = sym.relu(sym.Convolution(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=4))
        heads = (sym.Convolution(x, kernel=(1, 1), num_filter=3 * n) for n in (4, 3))
        anchors = sym.contrib.MultiBoxPrior(x, sizes=sizes, ratios=(1, 2))
        parts.append([y.flatten() for y in (*(h.transpose((0, 2, 3, 1)) for h in heads), anchors)])
    offsets, scores, anchors = (sym.concat(*group) for group in zip(*parts))
    scores, anchors = scores.reshape((0, -1, 3)).transpose((0, 2, 1)), anchors.reshape((0, -1, 4))
    label = m.of([[[1, 0.1, 0.1, 0.5, 0.6]]] * 2, "label")
    target, mask, classes = sym.contrib.MultiBoxTarget(
        anchors, label, scores, name="multibox_target"
    )
    probabilities = sym.SoftmaxOutput(scores, classes, multi_output=True, name="cls_prob")
    found = sym.contrib.MultiBoxDetection(
        probabilities, offsets, anchors, nms_topk=40, threshold=0.3
    )
    loss = sym.MakeLoss(sym.smooth_l1(mask * (offsets - target), scalar=1), name="loc_loss")
    shown = (
        sym.MakeLoss(y, grad_scale=0, name=n)
        for y, n in [(classes, "cls_label"), (found, "det_out")]
    )
    return sym.Group([probabilities, loss, *shown])


def with_loss(loss, shape, m):
    y = sym.FullyConnected(m.normal(4, 2, 3, name="data"), num_hidden=5, flatten=False)
    truth = m.whole(1, 4, *shape, name="truth")
    return sym.Group([sym.BlockGrad(y, name="scores"), sym.MakeLoss(loss(y, truth), name="loss")])


def training():
    yield "train-ssd", ssd_for_training
    for name, loss, shape in [
        ("ctc", sym.CTCLoss, (2, 2)),
        ("entropy", lambda y, t: sym.softmax_cross_entropy(y.reshape((8, 5)), t), (8,)),
        ("pick", lambda y, t: -sym.pick(y.log_softmax(), t), (4, 2)),
        ("smooth", lambda y, t: sym.smooth_l1(y - t, scalar=1), (4, 2, 5)),
        ("square", lambda y, t: sym.square(y - t), (4, 2, 5)),
    ]:
        yield f"train-{name}", lambda m, a=(loss, shape): with_loss(*a, m)


def record():
    recorded = {}
    for name, make in itertools.chain(detection(), lookups(), constants(), sequences(), training()):
        with mx.name.NameManager():
            symbol = make(maker := Maker(name))
        shapes = symbol.infer_shape(**{key: x.shape for key, x in maker.arrays.items()})[0]
        for key, shape in zip(symbol.list_arguments(), shapes):
            if key not in maker.arrays:
                maker.normal(*shape, name=key, scale=0.5)
        arrays = {key: mx.nd.array(x) for key, x in maker.arrays.items()}
        states = {key: arrays.pop(key) for key in symbol.list_auxiliary_states()}
        results = symbol.bind(mx.cpu(), arrays, aux_states=states, grad_req="null").forward()
        assert f"{name}/symbol" not in recorded
        recorded[f"{name}/symbol"] = np.frombuffer(symbol.tojson().encode(), np.uint8)
        recorded |= {f"{name}/in/{key}": x for key, x in maker.arrays.items()}
        recorded |= {
            f"{name}/out/{key}": y.asnumpy() for key, y in zip(symbol.list_outputs(), results)
        }
    np.savez_compressed(RECORDED, **recorded)


if __name__ == "__main__":
    import mxnet as mx
    from mxnet import sym

    record()

"""Detection heads, sequences, lookups and training graphs, against what MXNet recorded."""

import pickle
from collections import defaultdict

import numpy as np
import pytest
from checkpoints import shared, write_params, write_symbol
from mxnet_graphs import RECORDED

import mxdnn
from mxdnn._cli import main

PARAMETERS = "weight", "bias", "gamma", "beta", "parameters"
DROPPED = {
    "train-ssd": ["loc_loss_output", "cls_label_output"],
    **{f"train-{loss}": ["loss_output"] for loss in ("ctc", "entropy", "pick", "smooth")},
}

with np.load(RECORDED) as archive:
    KEYS = defaultdict(list)
    for key in archive:
        KEYS[key.partition("/")[0]].append(key)


class Recording:
    def __init__(self, name, folder):
        with np.load(RECORDED) as archive:
            arrays = {key.partition("/")[2]: archive[key] for key in KEYS[name]}
        self.path = folder / "net-symbol.json"
        self.path.write_bytes(arrays["symbol"].tobytes())
        given = {key[3:]: x for key, x in arrays.items() if key.startswith("in/")}
        self.params = {key: x for key, x in given.items() if key.endswith(PARAMETERS)}
        self.model = mxdnn.load(self.path, self.params)
        self.inputs = {key: given[key] for key in self.model.inputs}
        outputs = {key[4:]: y for key, y in arrays.items() if key.startswith("out/")}
        self.outputs = {key: y for key, y in outputs.items() if key not in DROPPED.get(name, ())}

    def check(self, results):
        results = results if isinstance(results, tuple | list) else [results]
        for got, expected in zip(results, self.outputs.values(), strict=True):
            np.testing.assert_allclose(np.asarray(got), expected, 1e-5, 1e-5, strict=True)


def in_onnx_runtime(path, inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


@pytest.mark.parametrize("name", KEYS)
def test_matches_mxnet_and_again_once_saved(name, tmp_path):
    case = Recording(name, tmp_path)
    case.check(case.model(**case.inputs))
    case.model.save(tmp_path / "net.onnx")
    case.check(in_onnx_runtime(tmp_path / "net.onnx", case.inputs))


@pytest.mark.parametrize("name", ["train-ssd", "fused_cell", "RNN-gru-2"])
def test_pickles_and_saved_files_load_again(name, tmp_path):
    case = Recording(name, tmp_path)
    assert list(case.model.outputs) == list(case.outputs)
    case.check(pickle.loads(pickle.dumps(case.model))(**case.inputs))
    with mxdnn.options(backend="numpy"):
        case.check(case.model(**case.inputs))
    case.model.save(tmp_path / "net.onnx")
    case.check(mxdnn.load(tmp_path / "net.onnx")(**case.inputs))


@pytest.mark.parametrize("name", ["train-ssd", "fused_cell", "unrolled_cells", "gluon_lstm"])
def test_the_batch_stays_free(name, tmp_path):
    case = Recording(name, tmp_path)
    case.model(**case.inputs)
    case.model.save(tmp_path / "net.onnx")
    ((key, x),) = case.inputs.items()
    case.outputs = {key: y[: len(y) // len(x)] for key, y in case.outputs.items()}
    case.check(case.model(x[:1]))
    case.check(in_onnx_runtime(tmp_path / "net.onnx", {key: x[:1]}))


def test_a_saved_recurrent_layer_takes_any_batch_and_length(tmp_path):
    case = Recording("RNN-gru-1", tmp_path)
    case.model(**case.inputs)
    case.model.save(tmp_path / "net.onnx")
    inputs = {key: x[:3, 1:] for key, x in case.inputs.items()}
    y, _ = in_onnx_runtime(tmp_path / "net.onnx", inputs)
    np.testing.assert_allclose(y, case.outputs["rnn_output"][:3, 1:], atol=1e-5)


def test_a_saved_detector_makes_anchors_for_any_image(tmp_path, normal):
    case, x = Recording("train-ssd", tmp_path), normal(3, 3, 5, 17)
    case.model(**case.inputs)
    case.model.save(tmp_path / "net.onnx")
    case.outputs = dict(enumerate(map(np.asarray, case.model(x))))
    assert case.outputs[1].shape == (3, 3 * (3 * 9 + 2 * 5), 6)
    case.check(in_onnx_runtime(tmp_path / "net.onnx", {"data": x}))


def test_info_tells_what_was_dropped(tmp_path, capsys):
    main(["info", str(Recording("train-ssd", tmp_path).path)])
    text = capsys.readouterr().out
    assert "dropped, as they need labels:\n  loc_loss_output\n  cls_label_output\n" in text
    assert "unsupported: none" in text
    assert "MultiBoxTarget" not in text


def test_public_graphs_have_no_unsupported_operator(capsys):
    symbols = sorted(shared("mxnet-graphs").glob("*/*-symbol.json"))
    for symbol in symbols:
        main(["info", str(symbol)])
    assert capsys.readouterr().out.count("unsupported: none") == len(symbols) > 0


def test_convert_finds_the_shapes_of_tokens_and_lengths(tmp_path, capsys, normal):
    path = write_symbol(
        tmp_path / "a-symbol.json",
        *("lengths", "tokens", "a_weight"),
        ("Embedding", "words", [1, 2], {"input_dim": 5, "output_dim": 1}),
        ("_ones", "positions", [], {"shape": (1, 77, 1)}),
        ("broadcast_add", "sum", [3, 4], {}),
        ("SequenceMask", "y", [5, 0], {"axis": 1, "use_sequence_length": True}),
    )
    write_params(tmp_path / "a-0000.params", {"a_weight": normal(5, 1)})
    main(["convert", str(path), str(tmp_path / "a.onnx")])
    assert "input lengths: (?)\n  input tokens: (?, 77)" in capsys.readouterr().out


def test_an_image_with_its_channels_last_is_saved_with_both_sides_free(tmp_path, capsys, normal):
    """As GluonCV's `export_block` writes a network by default."""
    path = write_symbol(
        tmp_path / "a-symbol.json",
        "data",
        ("null", "init_mean", [], {"__shape__": (1, 1, 1, 3)}),
        "a_weight",
        ("broadcast_sub", "centred", [0, 1], {}),
        ("_div_scalar", "scaled", [3], {"scalar": 58}),
        ("transpose", "planes", [4], {"axes": (0, 3, 1, 2)}),
        ("Convolution", "y", [5, 2], {"kernel": (1, 1), "num_filter": 2, "no_bias": True}),
    )
    mean, weight, x = normal(1, 1, 1, 3), normal(2, 3, 1, 1), normal(2, 5, 7, 3)
    write_params(tmp_path / "a-0000.params", {"init_mean": mean, "a_weight": weight})
    main(["convert", str(path), str(tmp_path / "a.onnx")])
    printed = capsys.readouterr()
    assert "--shape data=1,224,224,3" in printed.err
    assert "input data: (?, ?, ?, 3)" in printed.out
    expected = np.einsum("nhwc,fc->nfhw", (x - mean) / 58, weight[..., 0, 0])
    (y,) = in_onnx_runtime(tmp_path / "a.onnx", {"data": x})
    np.testing.assert_allclose(y, expected, atol=1e-6)


def test_run_ranks_no_classes_for_a_detector(tmp_path, capsys):
    spans = ({"axis": 2, "begin": begin, "end": end} for begin, end in [(0, 1), (1, 2), (2, 6)])
    parts = (("slice_axis", f"part{n}", [0], span) for n, span in enumerate(spans))
    path = write_symbol(tmp_path / "a.json", "rows", *parts, heads=(1, 2, 3))
    np.save(tmp_path / "rows.npy", np.ones((1, 9, 6)))
    main(["run", str(path), str(tmp_path / "rows.npy")])
    assert len(capsys.readouterr().out.splitlines()) == 4


def test_a_dropped_output_can_be_asked_for(tmp_path):
    case = Recording("train-pick", tmp_path)
    assert list(mxdnn.load(case.path, case.params, outputs="loss").inputs) == ["data", "truth"]
    case = Recording("train-ctc", tmp_path)
    with pytest.raises(mxdnn.UnsupportedError, match=r"CTCLoss \(it needs labels\)"):
        mxdnn.load(case.path, case.params, outputs="loss")


def test_an_operator_that_the_caller_supplies_keeps_its_output(tmp_path):
    class Loss(mxdnn.CustomOp):
        def forward(self, scores, truth):
            return scores

    case = Recording("train-ctc", tmp_path)
    model = mxdnn.load(case.path, case.params, custom_ops={"CTCLoss": lambda _: Loss()})
    assert list(model.outputs) == ["scores_output", "loss_output"]


def test_recurrent_layers_stop_at_each_length(tmp_path):
    """Only MXNet's GPU path takes lengths, so each sequence is compared with itself alone."""
    case, lengths = Recording("RNN-lstm-2", tmp_path), [2, 5]
    options = {"mode": "lstm", "state_size": 4, "num_layers": 2, "bidirectional": True}
    options |= {"state_outputs": True, "use_sequence_length": True}
    nodes = "x", "packed_weight", "h", "c", "lengths", ("RNN", "rnn", range(5), options)
    model = mxdnn.load(write_symbol(tmp_path / "a.json", *nodes), case.params)
    x, h, c = case.inputs.values()
    y = np.asarray(model(x, h, c, lengths))
    for n, length in enumerate(lengths):
        alone = case.model(x[:length, n : n + 1], h[:, n : n + 1], c[:, n : n + 1])[0]
        np.testing.assert_allclose(y[:length, n : n + 1], alone, atol=1e-6)
        assert not y[length:, n].any()


def test_a_box_of_no_image_is_aligned_to_zeros(tmp_path):
    align = "_contrib_ROIAlign", "y", [0, 1], {"pooled_size": (2, 2), "spatial_scale": 0.25}
    model = mxdnn.load(write_symbol(tmp_path / "a.json", "x", "rois", align))
    y = np.asarray(model(np.ones((1, 1, 4, 4)), [[-1] * 5, [0, 0, 0, 8, 8]]))
    assert y.reshape(2, 4).tolist() == [[0] * 4, [1] * 4]


RNN = {"mode": "gru", "state_size": 2, "num_layers": 1}


@pytest.mark.parametrize(
    ("op", "attributes", "shapes", "error", "mention"),
    [
        ("RNN", RNN | {"projection_size": 1}, [1] * 3, mxdnn.UnsupportedError, "projection_size"),
        ("RNN", RNN | {"lstm_state_clip_min": 0}, [1] * 3, mxdnn.UnsupportedError, "clip_min"),
        ("RNN", RNN | {"num_layers": 10**9}, [1] * 3, mxdnn.ModelError, "num_layers"),
        ("RNN", RNN, [(3, 1, 2), 35, (1, 1, 2)], mxdnn.ShapeError, r"expected \(36,\)"),
        ("RNN", RNN, [(3, 1, 2), 36, (1, 2, 2)], mxdnn.ShapeError, "a state has shape"),
        ("_contrib_box_nms", {}, [(4, 5)], mxdnn.ShapeError, "too short"),
        ("_contrib_MultiBoxPrior", {"ratios": (0,)}, [1], mxdnn.ModelError, "positive numbers"),
        ("_contrib_MultiBoxPrior", {"steps": (1,)}, [1], mxdnn.ModelError, "2 numbers"),
        (
            "_contrib_MultiBoxDetection",
            {},
            [(1, 2, 3), (1, 8), (1, 3, 4)],
            mxdnn.ShapeError,
            "boxes",
        ),
        ("_contrib_Proposal", {}, [(1, 2, 3, 3)] * 3, mxdnn.ShapeError, "expected"),
        ("topk", {"k": 9}, [4], mxdnn.ShapeError, "k=9"),
        ("gather_nd", {}, [1, (1, 1)], IndexError, "index 1 is out of bounds"),
        ("one_hot", {"depth": 10**12}, [4], mxdnn.Error, "node 'y'"),
        ("_zeros", {"shape": (0, 2)}, [], mxdnn.ShapeError, "leaves a size open"),
        ("_ones", {"shape": (10**6, 10**6)}, [], mxdnn.UnsupportedError, "limit"),
        ("_arange", {"start": 1e15}, [], mxdnn.Error, "node 'y'"),
        ("_arange", {"start": 1, "step": 0}, [], mxdnn.ModelError, "no range"),
    ],
)
def test_refusals_name_the_cause(tmp_path, op, attributes, shapes, error, mention):
    arrays = {f"x{n}": np.ones(shape, np.float32) for n, shape in enumerate(shapes)}
    path = write_symbol(tmp_path / "a.json", *arrays, (op, "y", range(len(arrays)), attributes))
    first, params = list(arrays.values())[:1], dict(list(arrays.items())[1:])
    with pytest.raises(error, match=mention):
        mxdnn.load(path, params)(*first)

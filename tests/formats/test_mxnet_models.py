"""Whole checkpoints: their results, their inputs and outputs, and what `load` refuses."""

import json
import pickle

import numpy as np
import pytest
from checkpoints import (
    MADE,
    assert_matches,
    assert_runs_like_mxnet,
    case_of,
    load_quietly,
    params_of,
    shared,
    symbol_of,
    write_symbol,
)

import mxdnn

TRAINED = """
    cifar-resnet20-v1 cifar-resnet20-v2 lenet lffd-head lffd-plate-small linear-regression
    mnist-mlp-gluon mobileface-v1 mobileface-v3
"""
MODELS = [*sorted(folder.name for folder in MADE.glob("made-*")), *TRAINED.split()]
HEAVY = ("convolution", "deconvolution", "fully_connected", "batch_norm")


@pytest.fixture
def write(tmp_path):
    return lambda *nodes, **options: write_symbol(tmp_path / "net-symbol.json", *nodes, **options)


@pytest.fixture
def classifier(write, normal):
    path = write(
        *("data", "w", "b"),
        ("FullyConnected", "fc1", [0, 1, 2], {"num_hidden": "4"}),
        ("Activation", "relu1", [3], {"act_type": "relu"}),
        "truth",
        ("Reshape", "flat_truth", [5], {"shape": "(-1,)"}),
        ("SoftmaxOutput", "softmax", [4, 6], {}),
    )
    return path, {"w": normal(4, 3), "b": normal(4)}


@pytest.mark.parametrize("name", MODELS)
def test_matches_mxnet_without_falling_back(name):
    model = load_quietly(symbol_of(name))
    with mxdnn.profile() as profile:
        assert_runs_like_mxnet(model, name)
    assert not [s for s in profile.steps if s.impl == "numpy" and s.op.startswith(HEAVY)]


def test_other_batch_sizes():
    model = mxdnn.load(symbol_of("made-shuffle"))
    inputs, (expected,) = case_of("made-shuffle")
    rows = [0, 0, -1, 0, -1]
    assert_matches(model(inputs["data"][rows]), [expected[rows]])


def test_the_oldest_dialect_with_notes():
    path = shared("params", "save_000800.json")
    params = {
        f"batchnorm0_{n}": np.ones(10) for n in ("gamma", "beta", "moving_mean", "moving_var")
    }
    for name, shape in {"fc1": (128, 200), "fc2": (64, 128), "fc3": (10, 64)}.items():
        params |= {f"{name}_weight": np.zeros(shape), f"{name}_bias": np.zeros(shape[0])}
    model = mxdnn.load(path, {name: array.astype(np.float32) for name, array in params.items()})
    np.testing.assert_allclose(model(np.ones((2, 200))), np.full((2, 10), 0.1), rtol=1e-6)


def test_warns_of_old_pooling_unless_the_convention_is_input(tmp_path):
    with pytest.warns(UserWarning, match="legacy-symbol.json may predate") as caught:
        mxdnn.load(symbol_of("made-legacy"))
    assert caught[0].filename == __file__
    document = json.loads(symbol_of("made-legacy").read_text())
    for node in document["nodes"]:
        if node["op"] == "Pooling":
            node["param"].setdefault("pooling_convention", "valid")
    (path := tmp_path / "net.json").write_text(json.dumps(document))
    assert_runs_like_mxnet(mxdnn.load(path, params_of("made-legacy")), "made-legacy")


def test_labels_are_not_inputs(classifier):
    model = mxdnn.load(*classifier)
    assert (model.inputs, model.outputs) == (["data"], ["softmax_output"])
    assert sorted(model.params) == ["b", "w"]


@pytest.mark.parametrize("outputs", ["fc1", ["fc1"], ("fc1_output",)])
def test_inner_values(classifier, normal, outputs):
    path, params = classifier
    model, x = mxdnn.load(path, params, outputs=outputs), normal(2, 3)
    assert "fc1_output" in model.internals
    assert_matches(model(x), [x @ params["w"].T + params["b"]])


def test_an_unknown_output_gets_suggestions(classifier):
    with pytest.raises(mxdnn.ParameterError, match=r"'relu2_output'.*'relu1_output'"):
        mxdnn.load(*classifier, outputs=["relu2_output"])


def test_nodes_that_share_a_name_are_numbered(write):
    path = write("x", *[("_plus_scalar", "fwd", [n], {"scalar": "1"}) for n in range(3)])
    assert np.asarray(mxdnn.load(path, outputs="fwd#2")([0.0])).tolist() == [2]
    with pytest.raises(mxdnn.ParameterError, match="fwd#1_output"):
        mxdnn.load(path, outputs="fwd")


def test_each_part_of_a_split_is_an_inner_value(write):
    path = write("x", ("SliceChannel", "parts", [0], {"num_outputs": "2"}), ("relu", "y", [1], {}))
    assert np.asarray(mxdnn.load(path, outputs="parts_output1")([[1.0, 2.0]])).tolist() == [[2]]


def test_parameters_are_copied_and_can_be_written(classifier, normal):
    path, params = classifier
    model = mxdnn.load(
        path, {f"arg:{name}": array for name, array in params.items()}, outputs="fc1"
    )
    x, bias = np.zeros((1, 3)), params["b"].copy()
    params["b"][:] = 0
    assert_matches(model(x), [bias[None]])
    model.params["b"] = 2 * bias
    assert_matches(model(x), [2 * bias[None]])


def test_an_input_saved_with_the_weights_is_still_an_input(classifier, normal):
    path, params = classifier
    assert mxdnn.load(path, params | {"data": normal(1, 3)}).inputs == ["data"]


def test_missing_weights_are_all_listed(classifier):
    with pytest.raises(mxdnn.ModelError, match=r"lacks weights .*: w, b .*'0\.weight'"):
        mxdnn.load(classifier[0], {"0.weight": np.ones(1)})
    with pytest.raises(mxdnn.ModelError, match=r"found no \.params file.* w, b"):
        mxdnn.load(classifier[0])


@pytest.mark.parametrize(
    "weight", ["scale_gamma", ("null", "scale", [], {"__shape__": "(1,)", "__lr_mult__": "1.0"})]
)
def test_a_missing_weight_of_an_ordinary_operator_is_no_input(write, weight):
    with pytest.raises(mxdnn.ModelError, match=r"lacks weights .*: scale"):
        mxdnn.load(write("data", weight, ("broadcast_mul", "y", [0, 1], {})), {})


@pytest.fixture
def detector(write):
    return write(
        "data",
        ("relu", "features", [0], {}),
        ("_foreach", "loop", [1], {}),
        ("CTCLoss", "loss", [2], {}),
        ("_contrib_PSROIPooling", "pool1", [3], {}),
        ("_contrib_PSROIPooling", "pool2", [4], {}),
    )


def test_unsupported_operators_are_listed_together(detector):
    with pytest.raises(mxdnn.UnsupportedError) as caught:
        mxdnn.load(detector)
    mentions = ["_foreach", "CTCLoss (it needs labels)", "PSROIPooling", "'pool1' and 1 more"]
    assert all(text in str(caught.value) for text in [*mentions, "outputs=", "custom_ops="])


def test_only_operators_that_the_outputs_need_matter(detector):
    assert np.asarray(mxdnn.load(detector, outputs="features")([-1.0, 1.0])).tolist() == [0, 1]
    with pytest.raises(mxdnn.UnsupportedError, match="_foreach") as caught:
        mxdnn.load(detector, outputs="loop")
    assert "PSROI" not in str(caught.value)


class Shift(mxdnn.CustomOp):
    def __init__(self, attributes):
        self.by = float(attributes["by"])

    def forward(self, x):
        return x + self.by


@pytest.mark.parametrize(("op", "extra"), [("Shift", {}), ("Custom", {"op_type": "Shift"})])
def test_custom_operators(write, op, extra):
    path = write("x", (op, "moved", [0], {"by": 3, **extra}), ("relu", "y", [1], {}))
    model = mxdnn.load(path, custom_ops={"Shift": Shift})
    for copy in (model, pickle.loads(pickle.dumps(model))):
        assert np.asarray(copy([-5.0, 1.0])).tolist() == [0, 4]
    with pytest.raises(mxdnn.UnsupportedError, match="Shift"):
        mxdnn.load(path)
    with pytest.raises(mxdnn.ParameterError, match="expected a CustomOp"):
        mxdnn.load(path, custom_ops={"Shift": dict})


def test_a_long_chain_needs_no_recursion(write):
    path = write("x", *[("BlockGrad", f"n{n}", [n], {}) for n in range(5000)])
    assert np.asarray(mxdnn.load(path)([3.0])).tolist() == [3]


@pytest.mark.parametrize(
    "options", [{"params": 3}, {"outputs": []}, {"outputs": [1]}, {"custom_ops": {"a": 1}}]
)
def test_bad_arguments(classifier, options):
    with pytest.raises(mxdnn.ParameterError, match=next(iter(options))):
        mxdnn.load(classifier[0], **options)


def test_exclude_takes_the_name_of_a_layers_result(classifier, normal):
    model, batches = mxdnn.load(*classifier), [normal(8, 3)]
    (row,) = mxdnn.quantize(model, batches, exclude=["fc1_output"]).report
    assert (row.name, row.precision) == ("fc1", "float32")
    with pytest.raises(mxdnn.ParameterError, match="exclude=None"):
        mxdnn.quantize(model, batches, exclude=None)

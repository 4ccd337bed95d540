"""Graphs that MXNet fused or quantised, with its answers from data/mxnet-int8/record.py."""

import json
import pickle
from pathlib import Path

import int8_mobilenet
import numpy as np
import onnx
import pytest
from checkpoints import shared
from numpy.testing import assert_array_equal
from onnx_graphs import session

import mxdnn

RECORDED = Path(__file__).parents[1] / "data" / "mxnet-int8"
NAMES = sorted({path.stem for path in RECORDED.glob("*.npz")} - {"mobilenet"})


def recorded(name):
    """The graph, the parameters, the input, and the answers in int8 and in float32."""
    with np.load(RECORDED / f"{name}.npz") as file:
        params = dict(file)
    graph = json.loads(params.pop("symbol").item())
    return graph, params, params.pop("x"), params.pop("y", None), params.pop("floats")


def loaded(folder, graph, params):
    (folder / "net-symbol.json").write_text(json.dumps(graph))
    return mxdnn.load(folder / "net-symbol.json", params=params)


def distance(a, b):
    return np.sqrt(np.mean(np.square(np.asarray(a) - b)) / np.mean(np.square(b)))


def saved_result(folder, model, x):
    model.save(folder / "saved.onnx")
    return session(folder / "saved.onnx").run(None, {"data": x})[0]


@pytest.mark.parametrize("name", NAMES)
def test_recorded(tmp_path, name):
    """Where MXNet has no sound answer in int8, the judge is float32, to within a byte's error."""
    graph, params, x, y, floats = recorded(name)
    model = loaded(tmp_path, graph, params)
    with mxdnn.profile() as profile:
        result = model(x)
    expected, allowed = (floats, 0.02) if y is None else (y, distance(y, floats) + 1e-5)
    assert distance(result, expected) < allowed
    assert distance(saved_result(tmp_path, model, x), expected) < allowed
    assert_array_equal(pickle.loads(pickle.dumps(model))(x), result)
    assert not [step for step in profile.steps if step.impl == "numpy"]


@pytest.mark.parametrize("name", ["calibrated", "by-channel", "unfused", "attention"])
def test_calibrated_layers_round_as_in_mxnet(tmp_path, name):
    graph, params, x, y, floats = recorded(name)
    assert distance(loaded(tmp_path, graph, params)(x), y) < 0.1 * distance(y, floats)


def test_the_names_of_mxnet_2(tmp_path):
    graph, params, x, *_ = recorded("by-channel")
    text = json.dumps(graph).replace("_sg_mkldnn_", "_sg_onednn_")
    text = text.replace('"enable_float_output": "True"', '"enabled_float_output": "float32"')
    assert "enabled_float_output" in text
    result = loaded(tmp_path, json.loads(text), params)(x)
    assert_array_equal(result, loaded(tmp_path, graph, params)(x))


def test_weights_are_rounded_again_after_a_write(tmp_path):
    graph, params, x, *_ = recorded("calibrated")
    model = loaded(tmp_path, graph, params)
    before = np.array(model(x))
    with mxdnn.profile() as profile:
        model(x)
    assert not [step for step in profile.steps if step.impl == "mxdnn:pack"]
    model.params["stem_weight"][...] = params["stem_weight"] = -params["stem_weight"]
    assert_array_equal(model(x), loaded(tmp_path, graph, params)(x))
    assert distance(model(x), before) > 0.1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda node: node.pop("subgraphs"), "subgraphs"),
        (lambda node: node.update(subgraphs=[7]), "not an MXNet symbol"),
        (lambda node: node["subgraphs"][0]["nodes"][-1].update(op="Odd"), "it holds Odd"),
        (lambda node: node["inputs"].pop(), "ends of ranges"),
        (lambda node: node.update(inputs=node["inputs"][:2]), "expected 6 arrays"),
        (lambda node: node["attrs"].update(max_calib_range="nan"), "expected finite numbers"),
    ],
)
def test_a_damaged_layer(tmp_path, damage, message):
    graph, params, x, *_ = recorded("calibrated")
    damage(next(node for node in graph["nodes"] if node["op"] == "_sg_mkldnn_conv"))
    with pytest.raises(mxdnn.Error, match=message):
        loaded(tmp_path, graph, params)(x)


def test_mobilenet(tmp_path):
    path, x = shared(*int8_mobilenet.SYMBOL), int8_mobilenet.image()
    model = mxdnn.load(path, params=int8_mobilenet.seeded(path))
    with np.load(RECORDED / "mobilenet.npz") as answers:
        y, floats = answers["y"], answers["floats"]
    assert distance(model(x), y) < distance(y, floats)
    assert distance(saved_result(tmp_path, model, x), y) < distance(y, floats)
    nodes = onnx.load(tmp_path / "saved.onnx").graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    operands = [makers[name] for node in nodes if node.op_type == "Conv" for name in node.input[:2]]
    assert operands == ["DequantizeLinear"] * 54


def test_without_vnni(run_python):
    chosen = "round_as_in_mxnet"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stdout

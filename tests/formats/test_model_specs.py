"""`metadata`, `input_specs` and `output_specs`."""

import json
import pickle

import checkpoints
import numpy as np
import onnx
import pytest
from onnx_graphs import build, write

import mxdnn
from mxdnn._cli import main

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

GRAPH = """(float16[n, 3, ?] x, int64 k) => (float16[n, 3, length] y) {
    inner = Concat<axis = 1>(x, x)  y = Relu(x) }"""


def plain(specs):
    return {name: (spec.dtype, spec.shape) for name, spec in specs.items()}


def test_an_onnx_file_gives_what_it_declares(tmp_path):
    model = mxdnn.load(write(tmp_path, GRAPH))
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert plain(each.input_specs) == {
            "x": (np.float16, ("n", 3, "length_1")),
            "k": (np.int64, ()),
        }
        assert plain(each.output_specs) == {"y": (np.float16, ("n", 3, "length"))}
        assert each.metadata == {}


def test_an_inner_value_is_inferred(tmp_path):
    model = mxdnn.load(write(tmp_path, GRAPH), outputs="inner")
    assert plain(model.output_specs) == {"inner": (np.float32, ("n", 6, "length"))}


def test_a_graph_that_needs_its_sizes_leaves_an_output_unknown(tmp_path):
    path = write(tmp_path, "(float[n, m] x) => (float[k] y) { s = Squeeze(x)  y = Relu(s) }")
    assert plain(mxdnn.load(path, outputs="s").output_specs) == {"s": (None, None)}


def test_a_checkpoint(tmp_path):
    path = checkpoints.write_symbol(tmp_path / "n.json", "x", ("Flatten", "flat", [0], {}))
    model = mxdnn.load(path)
    assert plain(model.input_specs) == {"x": (np.float32, None)}
    assert (plain(model.output_specs), model.metadata) == ({"flat_output": (None, None)}, {})

    symbol = json.loads(path.read_text())
    symbol["nodes"][0]["attrs"] = {"__shape__": "(0, 3, 4)"}
    path.write_text(json.dumps(symbol))
    assert plain(mxdnn.load(path).output_specs) == {"flat_output": (np.float32, ("batch", 12))}


def test_a_function_is_not_traced():
    calls = []
    model = mxdnn.compile(lambda x, y: calls.append(x))
    assert plain(model.input_specs) == {"x": (None, None), "y": (None, None)}
    assert plain(model.output_specs) == {"output": (None, None)}
    assert (model.metadata, calls) == ({}, [])


def test_metadata_is_kept_and_may_be_added_to(tmp_path, normal):
    proto = build("(float[n, 4] x) => (float[n, 2] y) { y = MatMul(x, w) }", w=normal(4, 2))
    onnx.helper.set_model_props(proto, {"labels": "cat\ndog"})
    onnx.save(proto, path := tmp_path / "model.onnx")
    model = mxdnn.quantize(source := mxdnn.load(path), [normal(8, 4)])
    model.metadata["note"] = "int8"
    assert "note" not in source.metadata
    pickle.loads(pickle.dumps(model)).save(path)
    assert mxdnn.load(path).metadata == {"labels": "cat\ndog", "note": "int8"}
    model.metadata["count"] = 3
    with pytest.raises(mxdnn.ParameterError, match="expected a dict of strings"):
        model.save(path)


def test_a_function_keeps_its_metadata_in_a_pickle():
    model = mxdnn.compile(lambda x: -x)
    model.metadata["note"] = "negated"
    assert pickle.loads(pickle.dumps(model)).metadata == {"note": "negated"}


def test_info_names_the_axes(tmp_path, capsys):
    path = write(tmp_path, "(float[n, 4] x) => (float[n, 4] y) { r = Relu(x)  y = Neg(r) }")
    expected = {
        (): "y  float32 (n, 4)",
        ("--outputs", "r"): "r  float32 (n, 4)",
        ("--shape", "5,4"): "y  float32 (5, 4)",
    }
    for flags, line in expected.items():
        assert not main(["info", str(path), *flags])
        assert line in capsys.readouterr().out


@pytest.mark.parametrize("first", [0, 1])
def test_a_cached_plan_returns_what_the_function_returned(first, normal):
    by_argument = mxdnn.compile(lambda x, y=None: x + 1 if y is None else (x + y,))
    by_count = mxdnn.compile(lambda x, y=None: x + 1 if y is None else (x, x + y))
    by_shape = mxdnn.compile(lambda x: x + 1 if len(x) == 1 else [x + 1])
    for count in [1 + first, 2 - first] * 2:
        results = by_argument(*[normal(3)] * count), by_count(*[normal(3)] * count)
        for result in (*results, by_shape(np.ones(count))):
            assert isinstance(result, tuple) == (count == 2)

"""ONNX's own node cases. Each gives the right answer or an UnsupportedError."""

import re
import warnings
from collections import Counter

import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx.backend.test.loader import load_model_tests

import mxdnn
from mxdnn._formats.onnx.importers import IMPORTERS

# These want results near zero to three digits, which is finer than the rounding of the numbers
# that they are the differences of. They are held to the corpus's measure, and count as misses.
FINER_THAN_ROUNDING = re.compile("logsoftmax_small_log_probability|geglu.*_expanded")


def supported_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        if case.model is None:
            pytest.skip("this release of onnx keeps its cases as files")
        if {node.op_type for node in case.model.graph.node} <= {*IMPORTERS, "Constant"}:
            yield case


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def outcome(case, path):
    onnx.save(case.model, path)
    ((inputs, outputs),) = case.data_sets
    try:
        results = mxdnn.load(path)(*map(as_array, inputs))
    except mxdnn.UnsupportedError:
        return "refused"
    results = results if isinstance(results, tuple) else [results]
    is_finer = FINER_THAN_ROUNDING.search(case.name)
    for got, expected in zip(map(np.asarray, results), map(as_array, outputs), strict=True):
        if is_finer:
            assert_close(got.astype(np.float64), expected.astype(np.float64))
        else:
            np.testing.assert_allclose(got, expected, case.rtol, case.atol, strict=True)
    return "rounded" if is_finer else "passed"


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
def test_node_cases(tmp_path):
    float32, wrong, exercised = Counter(), {}, set()
    for case in supported_cases():
        try:
            result = outcome(case, tmp_path / "case.onnx")
        except (AssertionError, mxdnn.Error) as error:
            wrong[case.name] = error
            continue
        graph = case.model.graph
        if graph.input and graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            float32[result] += 1
        if result == "passed":
            exercised |= {node.op_type for node in graph.node}
    print(f"float32 cases: {dict(float32)}")
    assert not wrong
    assert float32["passed"] >= 0.85 * float32.total()
    assert len(exercised) >= 0.95 * len(IMPORTERS)

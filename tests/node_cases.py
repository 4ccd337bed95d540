"""ONNX's own node cases, and what becomes of each in mxdnn and in ONNX Runtime."""

import functools
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx.backend.test.loader import load_model_tests
from onnx_graphs import session
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import mxdnn

PLAIN_TYPES = {*range(1, 8), *range(9, 14)}
"""The integers, bool, and the floats of 16, 32 and 64 bits that NumPy has."""

# These expect what NumPy's global generator happened to draw. They count as misses.
UNREPEATABLE = re.compile("bernoulli")


class Outcome(NamedTuple):
    verdict: str
    """One of "passed", "missed", "refused", "wrong" and "wrong once saved"."""
    detail: str = ""


@functools.cache
def plain_cases():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    if cases[0].model is None:
        pytest.skip("this release of onnx keeps its cases as files")
    return list(filter(is_plain, cases))


def is_plain(case):
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return types <= PLAIN_TYPES and not any(node.domain for node in graph.node)


def arrays_of(case):
    """The inputs by name, and the outputs."""
    ((inputs, outputs),) = case.data_sets
    names = (value.name for value in case.model.graph.input)
    return dict(zip(names, map(_as_array, inputs))), list(map(_as_array, outputs))


def _as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def _results(model, inputs):
    results = model(**{name: inputs[name] for name in model.inputs})
    return list(map(np.asarray, results if isinstance(results, tuple) else [results]))


def _compare(case, results, outputs):
    for got, expected in zip(results, outputs, strict=True):
        np.testing.assert_allclose(got, expected, case.rtol, case.atol, strict=True)


def _compare_loosely(results, outputs):
    for got, expected in zip(results, outputs, strict=True):
        assert got.dtype == expected.dtype
        assert_close(got.astype(np.float64), expected.astype(np.float64))


def passes_in_runtime(case):
    inputs, outputs = arrays_of(case)
    try:
        _compare(case, session(case.model.SerializeToString()).run(None, inputs), outputs)
    except Exception:
        return False
    return True


def outcome(case, folder, saves=True):
    (inputs, outputs), path = arrays_of(case), folder / "case.onnx"
    onnx.save(case.model, path)
    try:
        model = mxdnn.load(path)
        results = _results(model, inputs)
        if UNREPEATABLE.search(case.name):
            assert [(y.shape, y.dtype) for y in results] == [(y.shape, y.dtype) for y in outputs]
            return Outcome("missed")
        _compare(case, results, outputs)
    except mxdnn.UnsupportedError as error:
        return Outcome("refused", str(error))
    except Exception as error:
        return Outcome("wrong", repr(error))
    try:
        if saves:
            _check_saved(case, model, path)
    except Exception as error:
        return Outcome("wrong once saved", repr(error))
    return Outcome("passed")


def _check_saved(case, model, path):
    inputs, outputs = arrays_of(case)
    model.save(path, shapes={name: inputs[name].shape for name in model.inputs})
    if (results := _results_in_runtime(path, inputs)) is not None:
        with suppress(AssertionError):
            return _compare(case, results, outputs)
        _compare_loosely(results, outputs)  # its own rounding misses some cases, such as DFT's
    return _compare(case, _results(mxdnn.load(path), inputs), outputs)


def _results_in_runtime(path, inputs):
    """None where it has no such opset or kernel, or would draw other random numbers."""
    graph = onnx.load(path).graph
    if any(node.op_type.startswith(("Random", "Dropout")) for node in graph.node):
        return None
    as_numpy = onnx.helper.tensor_dtype_to_np_dtype
    feed = {
        x.name: inputs[x.name].astype(as_numpy(x.type.tensor_type.elem_type)) for x in graph.input
    }
    try:
        return session(path).run(None, feed)
    except runtime_errors.NotImplemented:
        return None
    except (runtime_errors.Fail, runtime_errors.RuntimeException) as error:
        if not re.search("ValidateOpsetForDomain|not defined for empty set with bool", str(error)):
            raise
        return None

"""Small ONNX files written in ONNX's text format, and ONNX Runtime as their judge."""

import numpy as np
import onnx
import onnxruntime
from corpus import TOLERANCE, assert_close

import mxdnn


def build(graph, opset=17, **initializers):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "acme" : 1, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} graph {graph}")
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def write(folder, graph, opset=17, **initializers):
    onnx.save(build(graph, opset, **initializers), folder / "model.onnx")
    return folder / "model.onnx"


def session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def assert_matches_runtime(path, *images, tolerance=TOLERANCE):
    """Runs a model of one input on each image, and returns the steps of the last run."""
    model, judge = mxdnn.load(path), session(path)
    for image in images:
        results = model(image)
        results = results if isinstance(results, tuple) else [results]
        for got, expected in zip(results, judge.run(None, {model.inputs[0]: image}), strict=True):
            assert got.dtype == expected.dtype
            assert_close(np.asarray(got, np.float64), expected.astype(np.float64), tolerance)
    with mxdnn.profile() as profile:
        model(images[-1])
    return profile.steps

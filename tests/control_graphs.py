"""ONNX files with subgraphs or computed shapes, and one check of all that a model must do."""

import pickle
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import onnx
from onnx_graphs import build, session
from saving import interface, listed

import mxdnn
from mxdnn._formats.onnx import source_copy


def write_model(folder, graph, opset=17, **initializers):
    """The text format cannot leave the shape of a subgraph's output out, so it is cleared here."""
    model = build(graph, opset, **initializers)
    pending = [model.graph]
    while pending:
        for attribute in (a for node in pending.pop().node for a in node.attribute):
            if attribute.HasField("g"):
                pending.append(attribute.g)
                for value in attribute.g.output:
                    value.ClearField("type")
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_equal_results(results, expected):
    for got, wanted in zip(listed(results), expected, strict=True):
        np.testing.assert_allclose(np.asarray(got), wanted, 1e-5, 1e-5, strict=True)


def assert_serves(path, *calls, is_one_graph=True):
    """Loaded, pickled and saved with its free axes, it gives what ONNX Runtime gives.

    `is_one_graph` says that no part of it is deferred, so that its graph is what is saved.
    """
    model, judge, saved = mxdnn.load(path), session(path), path.with_name("saved.onnx")
    with patch.object(source_copy, "save_copy", None) if is_one_graph else nullcontext():
        model.save(saved)
    for name in model.inputs:
        sizes = zip(interface(path)[name], interface(saved)[name], strict=True)
        assert all(old == new for old, new in sizes if isinstance(old, str))
    others, rival = (pickle.loads(pickle.dumps(model)), mxdnn.load(saved)), session(saved)
    for call in calls:
        feed = dict(zip(model.inputs, map(np.asarray, listed(call)), strict=True))
        expected = judge.run(None, feed)
        for results in (model(**feed), rival.run(None, feed), *(each(**feed) for each in others)):
            assert_equal_results(results, expected)
    return model

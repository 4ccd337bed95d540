"""ONNX files with subgraphs or computed shapes, and one check of all that a model must do."""

import pickle

import numpy as np
import onnx
from onnx_graphs import build, session
from saving import interface, listed

import mxdnn


def write_model(folder, graph, opset=17, **initializers):
    """The text format cannot leave a subgraph's shapes out, so those of `[]` are cleared here."""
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

    `is_one_graph` says that one import serves every call, with no part of it deferred.
    """
    model, judge, saved = mxdnn.load(path), session(path), path.with_name("saved.onnx")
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
    if is_one_graph:
        model._network.declared_graph()
    return model

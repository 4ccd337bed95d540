"""The table of importers, and what a first load leaves undone."""

import subprocess
import sys

from onnx import TensorProto, helper, save

from mxdnn._formats.onnx.importers import IMPORTERS
from mxdnn._formats.onnx.operators import INDEX


def test_every_importer_can_be_made():
    """One that names a static input which it lacks fails only when it is asked for."""
    INDEX.load_all()
    importers = [make() for versions in IMPORTERS.values() for make in versions.values()]
    assert len(importers) > 200
    assert all(importer.sizes <= importer.static for importer in importers)


def test_a_first_call_imports_nothing_that_it_does_not_need(tmp_path):
    """Each of these takes as long to import as a small model takes to load."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Erf", ["x"], ["y"])], "erf", [x], [y])
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx")
    program = """
import sys, numpy, mxdnn
before = set(sys.modules)
mxdnn.load(sys.argv[1])(numpy.ones(64, "f"))
print(*{"hashlib", "numpy.polynomial", "numpy.random", "onnx"} & (sys.modules.keys() - before))
"""
    command = [sys.executable, "-c", program, tmp_path / "m.onnx"]
    assert subprocess.check_output(command, text=True).split() == []

"""The table of importers."""

from mxdnn._formats.onnx import operators  # noqa: F401 (they register themselves)
from mxdnn._formats.onnx.importers import IMPORTERS


def test_every_importer_can_be_made():
    """One that names a static input which it lacks fails only when it is asked for."""
    importers = [make() for versions in IMPORTERS.values() for make in versions.values()]
    assert len(importers) > 200
    assert all(importer.sizes <= importer.static for importer in importers)

"""For importers that are written in terms of another operator's."""

from collections.abc import Callable

from ..._ir.op import Tensor
from .importers import NEWEST_OPSET, importer_of


def operator(kind: str, opset: int = NEWEST_OPSET) -> Callable[..., Tensor]:
    """The function that imports it, which takes inputs by position and attributes by keyword."""
    importer = importer_of(kind, opset)
    assert importer is not None
    return importer.function

"""The onnx package, which is optional."""

import functools
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from ..._native.errors import UnsupportedError
from ..._native.on_demand import importing


def require_onnx() -> ModuleType:
    """Call it before importing a module that imports onnx."""
    try:
        import onnx
    except ImportError as error:
        raise UnsupportedError("ONNX files need the onnx package: pip install onnx") from error
    return onnx


def messages() -> ModuleType:
    """A module with ONNX's protobuf classes, which are all that reading a file takes."""
    if "onnx" not in sys.modules:
        with suppress(ImportError):
            return _messages_alone()
    return require_onnx()


@functools.cache
@importing()
def _messages_alone() -> ModuleType:
    """Importing the whole package can take longer than loading and running a ResNet-50."""
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ImportError
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

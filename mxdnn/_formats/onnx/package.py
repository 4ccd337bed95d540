"""The onnx package, which is optional."""

from types import ModuleType

from ..._native.errors import UnsupportedError


def require_onnx() -> ModuleType:
    """Call it before importing a module that imports onnx."""
    try:
        import onnx
    except ImportError as error:
        raise UnsupportedError(
            'ONNX files need the onnx package: pip install "mxdnn[onnx]"'
        ) from error
    return onnx

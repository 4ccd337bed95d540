"""ONNX Runtime's Python interface on mxdnn: `import mxdnn.ort as onnxruntime`."""

from .._ops import random as _random
from .._version import __version__ as _own_version
from . import capi as capi
from ._binding import IOBinding as IOBinding
from ._options import ExecutionMode as ExecutionMode
from ._options import ExecutionOrder as ExecutionOrder
from ._options import GraphOptimizationLevel as GraphOptimizationLevel
from ._options import RunOptions as RunOptions
from ._options import SessionOptions as SessionOptions
from ._providers import get_all_providers as get_all_providers
from ._providers import get_available_providers as get_available_providers
from ._providers import get_device as get_device
from ._session import InferenceSession as InferenceSession
from ._signature import ModelMetadata as ModelMetadata
from ._signature import NodeArg as NodeArg
from ._values import OrtValue as OrtValue

__version__ = "1.32.0"
"""The release of ONNX Runtime whose interface this follows, since applications test for it."""


def get_version_string() -> str:
    """The same as `__version__`."""
    return __version__


def get_build_info() -> str:
    """Names mxdnn and its own version."""
    return f"mxdnn {_own_version}, with the interface of ONNX Runtime {__version__}"


def set_seed(seed: int, /) -> None:
    """Seeds the random operators that have no seed of their own, in later sessions."""
    _random.set_default_seed(seed)


def set_default_logger_severity(severity: int, /) -> None:
    """Has no effect: mxdnn keeps no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect: mxdnn keeps no log."""


def enable_telemetry_events() -> None:
    """Has no effect: mxdnn has no telemetry."""


def disable_telemetry_events() -> None:
    """Has no effect: mxdnn has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: mxdnn uses no GPU."""

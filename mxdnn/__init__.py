"""oneDNN's CPU speed for NumPy arrays. Everything public is reached as `mxdnn.<name>`."""

import os as _os
from importlib import import_module as _import_module
from threading import RLock as _RLock
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._native.errors import (
    CheckError,
    Error,
    FallbackWarning,
    ModelError,
    ParameterError,
    ShapeError,
    UnsupportedError,
)
from ._native.tags import Layout
from ._version import __version__

if _TYPE_CHECKING:
    from ._api.arrays import *  # noqa: F403
    from ._api.graphs import *  # noqa: F403
else:
    # A child that was forked in the middle of an import would wait for ever on its lock.
    _importing = _RLock()
    _os.register_at_fork(
        before=_importing.acquire,
        after_in_parent=_importing.release,
        after_in_child=_importing.release,
    )

    def __getattr__(name: str) -> object:
        if name in __all__ or name.startswith("_unpickle_"):
            for group in ("arrays", "graphs"):
                with _importing:
                    module = _import_module(f"._api.{group}", __name__)
                globals().update({key: getattr(module, key) for key in module.__all__})
                if name in module.__all__:
                    return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "CheckError",
    "CustomOp",
    "Error",
    "Executor",
    "FallbackWarning",
    "Layout",
    "LayoutArray",
    "Model",
    "ModelError",
    "ParameterError",
    "ShapeError",
    "Symbol",
    "UnsupportedError",
    "__version__",
    "activation",
    "add",
    "add_n",
    "array",
    "asarray",
    "batch_norm",
    "clear_caches",
    "compile",
    "concat",
    "convolution",
    "copy",
    "deconvolution",
    "depth_to_space",
    "divide",
    "empty",
    "empty_like",
    "from_dlpack",
    "fully_connected",
    "get_num_threads",
    "instance_norm",
    "load",
    "load_params",
    "log_softmax",
    "lrn",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "options",
    "pad",
    "pooling",
    "power",
    "prelu",
    "profile",
    "quantize",
    "relu",
    "resize",
    "set_num_threads",
    "show_config",
    "sigmoid",
    "softmax",
    "split",
    "subtract",
    "sum",
    "tanh",
    "value_and_grad",
    "variable",
    "vjp",
    "zeros",
]

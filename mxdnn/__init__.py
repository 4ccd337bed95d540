"""oneDNN's CPU speed for NumPy arrays. Everything public is reached as `mxdnn.<name>`."""

from ._array.creation import array, asarray, empty, empty_like, from_dlpack, zeros
from ._array.layout_array import LayoutArray
from ._array.layout_array import _unpickle_array as _unpickle_array
from ._control import clear_caches, get_num_threads, options, profile, set_num_threads, show_config
from ._graph.executor import Executor
from ._graph.symbol import Symbol, variable
from ._graph.transforms import value_and_grad, vjp
from ._loading import load, load_params
from ._model import Model, compile, quantize
from ._model import _unpickle_model as _unpickle_model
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
from ._ops.activation import activation, relu, sigmoid, tanh
from ._ops.add_n import add_n
from ._ops.arithmetic import add, divide, maximum, minimum, multiply, power, subtract
from ._ops.batch_norm import batch_norm
from ._ops.concat import concat, split
from ._ops.convolution import convolution, deconvolution
from ._ops.copy import copy
from ._ops.custom import CustomOp
from ._ops.instance_norm import instance_norm
from ._ops.lrn import lrn
from ._ops.matmul import fully_connected, matmul
from ._ops.pooling import pooling
from ._ops.prelu import prelu
from ._ops.rearrange import depth_to_space, pad
from ._ops.reduce import max, mean, min, sum
from ._ops.resize import resize
from ._ops.softmax import log_softmax, softmax
from ._version import __version__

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

"""The public names for arrays, operators and control."""

from .._array.creation import array, asarray, empty, empty_like, from_dlpack, zeros
from .._array.layout_array import LayoutArray, _unpickle_array
from .._control import clear_caches, get_num_threads, options, profile, set_num_threads, show_config
from .._ops.activation import activation, relu, sigmoid, tanh
from .._ops.add_n import add_n
from .._ops.arithmetic import add, divide, maximum, minimum, multiply, power, subtract
from .._ops.batch_norm import batch_norm
from .._ops.concat import concat, split
from .._ops.convolution import convolution, deconvolution
from .._ops.copy import copy
from .._ops.custom import CustomOp
from .._ops.instance_norm import instance_norm
from .._ops.lrn import lrn
from .._ops.matmul import fully_connected, matmul
from .._ops.pooling import pooling
from .._ops.prelu import prelu
from .._ops.rearrange import depth_to_space, pad
from .._ops.reduce import max, mean, min, sum
from .._ops.resize import resize
from .._ops.softmax import log_softmax, softmax

__all__ = [
    "CustomOp",
    "LayoutArray",
    "_unpickle_array",
    "activation",
    "add",
    "add_n",
    "array",
    "asarray",
    "batch_norm",
    "clear_caches",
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
    "zeros",
]

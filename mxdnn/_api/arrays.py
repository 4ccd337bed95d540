"""The public names for arrays, operators and control.

An operator's module lists its own in `__all__`. Type checkers need the modules spelled out.
"""

# ruff: noqa: F403

from .._array.creation import *
from .._array.layout_array import LayoutArray as LayoutArray
from .._array.layout_array import _unpickle_array as _unpickle_array
from .._control import clear_caches as clear_caches
from .._control import get_num_threads as get_num_threads
from .._control import options as options
from .._control import profile as profile
from .._control import set_num_threads as set_num_threads
from .._control import show_config as show_config
from .._ops.activation import *
from .._ops.add_n import *
from .._ops.arithmetic import *
from .._ops.attention import *
from .._ops.batch_norm import *
from .._ops.concat import *
from .._ops.convolution import *
from .._ops.copy import *
from .._ops.cross_entropy import *
from .._ops.cumulative import *
from .._ops.custom import *
from .._ops.dropout import *
from .._ops.gather import *
from .._ops.instance_norm import *
from .._ops.layer_norm import *
from .._ops.lrn import *
from .._ops.matmul import *
from .._ops.nms import *
from .._ops.pooling import *
from .._ops.prelu import *
from .._ops.rearrange import *
from .._ops.recurrent import *
from .._ops.reduce import *
from .._ops.resize import *
from .._ops.roi import *
from .._ops.softmax import *
from .._ops.topk import *

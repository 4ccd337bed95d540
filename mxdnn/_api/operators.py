"""The public operators.

An operator's module lists its own in `__all__`. Type checkers need the modules spelled out.
"""

# ruff: noqa: F403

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

"""The exceptions, and what else ONNX Runtime defines in C++."""

from mxdnn.ort._errors import *  # noqa: F403
from mxdnn.ort._options import *  # noqa: F403
from mxdnn.ort._providers import *  # noqa: F403
from mxdnn.ort._signature import ModelMetadata as ModelMetadata
from mxdnn.ort._signature import NodeArg as NodeArg

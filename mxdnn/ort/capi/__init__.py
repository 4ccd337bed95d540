"""The inner modules of ONNX Runtime that applications import from.

They import by absolute names. Where `sys.modules["onnxruntime"]` is `mxdnn.ort`, Python runs them
again under that name, and both copies must give the same classes.
"""

from . import _pybind_state as _pybind_state
from . import onnxruntime_inference_collection as onnxruntime_inference_collection
from . import onnxruntime_pybind11_state as onnxruntime_pybind11_state

"""What ONNX Runtime defines in Python."""

from mxdnn.ort._binding import IOBinding as IOBinding
from mxdnn.ort._session import InferenceSession as InferenceSession
from mxdnn.ort._values import OrtValue as OrtValue

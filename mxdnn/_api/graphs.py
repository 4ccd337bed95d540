"""The public names for graphs, gradients and models."""

from .._autodiff.executor import Executor
from .._autodiff.transforms import value_and_grad, vjp
from .._ir.symbol import Symbol, variable
from .._loading import load, load_params
from .._model import Model, _unpickle_model, _unpickle_symbol, compile, quantize

__all__ = [
    "Executor",
    "Model",
    "Symbol",
    "_unpickle_model",
    "_unpickle_symbol",
    "compile",
    "load",
    "load_params",
    "quantize",
    "value_and_grad",
    "variable",
    "vjp",
]

"""The public names for graphs, gradients and models."""

from .._graph.executor import Executor
from .._graph.symbol import Symbol, variable
from .._graph.transforms import value_and_grad, vjp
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

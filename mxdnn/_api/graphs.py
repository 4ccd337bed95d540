"""The public names for graphs, gradients and models."""

from .. import optim as optim
from .._autodiff.executor import Executor as Executor
from .._autodiff.optimizers import _unpickle_optimizer as _unpickle_optimizer
from .._autodiff.transforms import value_and_grad as value_and_grad
from .._autodiff.transforms import vjp as vjp
from .._ir.symbol import Symbol as Symbol
from .._ir.symbol import variable as variable
from .._loading import load_params as load_params
from .._model import Model as Model
from .._model import _unpickle_model as _unpickle_model
from .._model import _unpickle_symbol as _unpickle_symbol
from .._model import compile as compile
from .._model import quantize as quantize

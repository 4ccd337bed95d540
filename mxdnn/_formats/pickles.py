"""What a pickle of a Model or a Symbol holds. Every later release must read what this one writes.

docs/saving.md describes the format.
"""

from inspect import Parameter
from typing import TYPE_CHECKING, Any

from .._array.layout_array import LayoutArray
from .._ir.symbol import Symbol, variable
from .._ir.walk import variables
from .._native.errors import require_pickle_version
from .._runtime.arrays import for_pickling, unpickled
from .._runtime.function import PythonFunction
from .._runtime.network import Network
from .._tracing.recorded import Recorded, RecordedVariant
from .._tracing.template import Named, record
from . import migrations
from .mxnet import reader as mxnet_reader
from .onnx import reader as onnx_reader
from .onnx.network import OnnxNetwork
from .plain import plain_template, restored_template

if TYPE_CHECKING:
    from .._model import Model

VERSION = 3


def state_of(model: "Model") -> dict[str, Any]:
    network = model._network
    if isinstance(network, PythonFunction):
        history = [dict(signature) for signature in model._runner.signatures]
        source, graph = "function", _plain_function(Recorded.of(network, history))
        graph["metadata"] = dict(network.metadata)
    else:
        assert isinstance(network, OnnxNetwork | mxnet_reader.Checkpoint)
        source, graph = "onnx" if isinstance(network, OnnxNetwork) else "mxnet", network.state()
    return {
        "source": source,
        "graph": graph,
        "params": {name: for_pickling(param) for name, param in network.params.items()},
        "precision": model._precision,
        "calibration": model._calibration,
    }


def restore(version: int, state: dict[str, Any]) -> tuple[Network, str, Any]:
    """The arguments of Model."""
    require_pickle_version("model", version, VERSION)
    state = migrations.model(version, state)
    params = {name: unpickled(stored) for name, stored in state["params"].items()}
    network = _RESTORERS[state["source"]](state["graph"], params)
    return network, state["precision"], state["calibration"]


def _plain_function(function: Recorded) -> dict[str, Any]:
    return {
        "parameters": [
            (p.name, p.kind.name, p.default is not p.empty) for p in function.parameters
        ],
        "variants": [
            variant._asdict() | {"template": plain_template(variant.template)}
            for variant in function.variants
        ],
    }


def _restored_function(graph: dict[str, Any], params: dict[str, LayoutArray]) -> Network:
    parameters = [
        Parameter(name, getattr(Parameter, kind), default=None if is_optional else Parameter.empty)
        for name, kind, is_optional in graph["parameters"]
    ]
    variants = [
        RecordedVariant(**plain | {"template": restored_template(plain["template"])})
        for plain in graph["variants"]
    ]
    function = Recorded(parameters, variants)
    function.params, function.metadata = params, dict(graph.get("metadata", {}))
    return function


_RESTORERS: dict[str, Any] = {
    "function": _restored_function,
    "mxnet": mxnet_reader.restore,
    "onnx": onnx_reader.restore,
}


def state_of_symbol(symbol: Symbol) -> dict[str, Any]:
    outputs = symbol._parts
    inputs = {name: Symbol(node) for name, node in variables(outputs).items()}
    return plain_template(record(outputs, inputs, {}).template)


def restore_symbol(version: int, state: dict[str, Any]) -> Symbol:
    require_pickle_version("symbol", version, VERSION)
    template = restored_template(migrations.template(version, state))
    names = [step.what.name for step in template.steps if isinstance(step.what, Named)]
    return template.build({name: variable(name) for name in names}).outputs[0]

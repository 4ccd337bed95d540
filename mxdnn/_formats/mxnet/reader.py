"""An MXNet checkpoint as a Network."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from ..._array.layout_array import LayoutArray
from ..._ir.node import named
from ..._ir.symbol import Symbol
from ..._native.errors import Error, ModelError, blame, printable, warn
from ..._ops.custom import CustomOps
from ..._passes.value_ids import name_values
from ..._runtime.arrays import held
from ..._runtime.network import Network
from ..files import reading
from ..limits import Allowance
from ..survey import Survey, require_no_refusals
from .attributes import Attributes
from .checkpoint import params_beside
from .graph import Edge, SymbolFile, SymbolNode, read_text
from .params import named_contents, owned, without_prefixes
from .ports import input_ports
from .training import needing_labels
from .translation import TranslatedSymbol
from .unknown_sizes import Place, inferred

Params: TypeAlias = Path | Mapping[str, Any] | None

_MOST_LISTED = 20


class Checkpoint(Network):
    def __init__(self, text: str, outputs: Sequence[str] | None, custom_ops: CustomOps) -> None:
        """It has no inputs or parameters until it is told which variables are which."""
        self.document, self._custom_ops = SymbolFile(text), dict(custom_ops)
        self._chosen = None if outputs is None else list(outputs)
        self._heads = (
            self.document.heads if outputs is None else list(map(self.document.find, outputs))
        )
        self.translation = TranslatedSymbol(self.document, self._heads, custom_ops)
        self.dropped: tuple[str, ...] = ()
        """The outputs that are left out because they need labels."""
        if outputs is None and (
            dropped := needing_labels(self.document, self.translation, custom_ops)
        ):
            self.dropped = self.document.names_of(dropped)
            self._heads = [head for head in self._heads if head not in dropped]
            self.translation = TranslatedSymbol(self.document, self._heads, custom_ops)
        self.outputs = self.document.names_of(self._heads) if outputs is None else tuple(outputs)
        self.internals = tuple(self.document.internals)
        self.params, self.metadata = {}, {}

    def sort_variables(self, stored: Collection[str]) -> list[str]:
        """Sets the inputs, given the names of the stored arrays, and returns the parameters."""
        variables = {node.name: node for node in self.translation.variables.values()}
        inputs = [n for n in variables if n not in stored and n not in self.translation.weights]
        if not inputs and "data" in variables:  # some converters save the input with the weights
            inputs = ["data"]
        nodes = (variables[name] for name in inputs)
        self.inputs = tuple(input_ports(self.document, self.translation, nodes))
        return [name for name in variables if name not in inputs]

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        owners = {
            (at, n): self.document.nodes[at].name
            for at, layer, _ in self.translation.steps
            for n in range(layer.unknown_sizes)
        }
        known = (size for port in self.inputs for size in values[port.name].shape)
        return self._trace(values, inferred(owners, known, partial(self._trace, values)))

    def _trace(self, values: Mapping[str, Symbol], sizes: Mapping[Place, int]) -> list[Symbol]:
        results = {at: [values[node.name]] for at, node in self.translation.variables.items()}
        allowance, leaves = Allowance(values.values()), set(values.values())

        def value(edge: Edge) -> Symbol:
            at, output = edge
            if output >= len(results[at]):
                raise ModelError(f"node {self.document.nodes[at].name!r} has no output {output}")
            return results[at][output]

        for at, layer, inputs in self.translation.steps:
            name = self.document.nodes[at].name
            try:
                with named(name):
                    own_sizes = (sizes[at, n] for n in range(layer.unknown_sizes))
                    result = layer.run(*map(value, inputs), *own_sizes)
                results[at] = [result] if isinstance(result, Symbol) else result
                allowance.check(results[at])
                name_values(results[at], (f"{at}:{n}" for n in range(len(results[at]))), leaves)
            except Error as error:
                blame(error, f"node {name!r}")
                raise
        outputs = list(map(value, self._heads))
        allowance.require_room(*(y.shape for y in outputs))
        return outputs

    def state(self) -> dict[str, Any]:
        """What `restore` needs beside the parameters."""
        return {
            "symbol": self.document.text,
            "outputs": self._chosen,
            "custom_ops": self._custom_ops,
            "metadata": self.metadata,
        }


def restore(state: Mapping[str, Any], params: Mapping[str, LayoutArray]) -> Network:
    network = Checkpoint(state["symbol"], state["outputs"], state["custom_ops"])
    network.params = {name: held(params[name]) for name in network.sort_variables(params)}
    network.metadata = dict(state.get("metadata", {}))
    return network


def read(
    path: Path, params: Params, outputs: Sequence[str] | None, custom_ops: CustomOps
) -> Network:
    with reading(path):
        network = Checkpoint(read_text(path), outputs, custom_ops)
        require_no_refusals(network.translation.refusals)
    params = params_beside(path) if params is None else params
    with _arrays(params) as arrays:
        names = network.sort_variables(arrays)
        if missing := [name for name in names if name not in arrays]:
            raise ModelError(_describe_missing(path, missing, params, arrays.keys() - names))
        for name in names:
            try:
                network.params[name] = owned(arrays[name])
            except Error as error:
                blame(error, f"parameter {name!r}")
                raise
    _warn_of_old_pooling(path, network)
    return network


def survey(path: Path, params: Params = None, outputs: Sequence[str] | None = None) -> Survey:
    with reading(path):
        network = Checkpoint(read_text(path), outputs, {})
    with _arrays(params_beside(path) if params is None else params) as arrays:
        network.sort_variables(arrays)
    operators = Counter(node.kind for node in network.translation.operators)
    refusals = tuple(sorted(network.translation.refusals))
    return Survey(
        network.inputs,
        network.declared_outputs,
        operators,
        refusals,
        network.internals,
        network.dropped,
    )


@contextmanager
def _arrays(params: Params) -> Iterator[Mapping[str, Any]]:
    if isinstance(params, Path):
        with named_contents(params) as arrays:
            yield arrays
    else:
        yield without_prefixes(params or {})


def _describe_missing(path: Path, missing: list[str], params: Params, unused: set[str]) -> str:
    listed = printable(", ".join(missing[:_MOST_LISTED]))
    if len(missing) > _MOST_LISTED:
        listed += f" and {len(missing) - _MOST_LISTED} more"
    if params is None:
        return f"{path}: found no .params file for it, so give one as params; it needs {listed}"
    hint = f" (it has unused ones, such as {min(unused)!r})" if unused else ""
    source = "it" if isinstance(params, Path) else "params"
    return f"{source} lacks weights that {path} needs: {listed}{hint}"


def _warn_of_old_pooling(path: Path, network: Checkpoint) -> None:
    def may_round(node: SymbolNode) -> bool:
        if node.op != "Pooling" or "pooling_convention" in node.attributes:
            return False
        attributes = Attributes(node.attributes)
        return not attributes.flag("global_pool") and max(attributes.integers("stride", (1,))) > 1

    if network.document.is_oldest_dialect and any(map(may_round, network.translation.operators)):
        warn(
            f"{path} may predate July 2016, when MXNet's pooling changed from rounding sizes up to "
            "rounding down. mxdnn rounds down, as MXNet 1.9 does. If shapes disagree or results "
            'are poor, add "pooling_convention": "full" to its Pooling nodes.',
        )

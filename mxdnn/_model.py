"""Models: what `compile`, `load` and `quantize` return."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._graph.arrays import NamedArrays
from ._graph.network import Function, Network
from ._graph.runner import Runner
from ._graph.symbol import Symbol
from ._native.dispatch import Traced
from ._native.errors import ParameterError
from ._ops.arguments import choice

_PRECISIONS = ("float32",)


class Model:
    """A network, planned once for each shape of input. Call it on arrays, from any thread."""

    __module__ = "mxdnn"

    def __init__(self, _network: Network, _precision: str = "float32") -> None:
        self._network, self._precision = _network, choice("precision", _precision, _PRECISIONS)
        self._runner = Runner(_network)

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs, in order."""
        return [port.name for port in self._network.inputs]

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs, in order."""
        return list(self._network.outputs)

    @property
    def internals(self) -> list[str]:
        """The names of the inner values, which `load` takes as `outputs`."""
        return list(self._network.internals)

    @property
    def params(self) -> NamedArrays:
        """The parameters by name. Writes to them show in the next call."""
        return NamedArrays(self._network.params)

    @property
    def symbol(self) -> Symbol:
        """The graph. Its variables are the inputs, and the parameters, which have defaults."""
        return self._network.symbol()

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """One LayoutArray, or a tuple of them. Inputs are cast to the model's types."""
        if any(isinstance(item, Traced) for item in (*inputs, *named.values())):
            results = self._network.inline(self._network.arrange(inputs, named))
        else:
            results = self._runner.run(self._runner.arrange(inputs, named))
        return tuple(results) if self._network.returns_tuple else results[0]

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        shapes: Mapping[str, Sequence[int | None]] | None = None,
    ) -> None:
        """Writes the model as standard ONNX, replacing any file at `path` only once that is done.

        `shapes` maps input names to shapes, with None for a free axis. For an input that it leaves
        out, the batch and image axes are free wherever the graph allows.
        """
        from ._formats.onnx.writer import save

        save(self, path, shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        from ._formats import pickles

        return _unpickle_model, (pickles.VERSION, pickles.state_of(self))

    def __repr__(self) -> str:
        return (
            f"<Model ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)}), {self._precision}>"
        )


def compile(fn: Callable[..., Any], *, precision: str = "float32") -> Model:
    """A Model that traces and plans `fn` once for each shape of input.

    NumPy arrays that `fn` closes over are copied, and later writes to LayoutArrays are followed.
    """
    if not callable(fn):
        raise ParameterError(f"compile: fn is a {type(fn).__name__}, expected a function")
    return Model(Function(fn), precision)


def _unpickle_model(version: int, state: dict[str, Any]) -> Model:
    """Pickles name this function as `mxdnn._unpickle_model`, so it stays there for good."""
    from ._formats import pickles

    return Model(*pickles.restore(version, state))


_unpickle_model.__module__ = "mxdnn"

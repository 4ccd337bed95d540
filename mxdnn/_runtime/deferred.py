"""The part of a graph that can be built only once the rest has run.

That is where values decide more than sizes, such as the axes of a sum or the rank of an array. It
is then built for each such value, and serves all sizes as any other graph does.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, TypeAlias

import numpy as np

from .._ir.dim import Dim, UnknownSize
from .._ir.graph import Pass, Subprogram
from .._ir.immutable import immutable_by_identity
from .._ir.op import Data
from .._ir.symbol import Symbol, trace
from .._ir.value_types import UNRANKED, Items, is_unranked
from .._native.plan import Cache
from .._ops.control import Declared
from .._ops.sequences import construct
from .network import Network, Port
from .runner import Runner, running

_Build: TypeAlias = Callable[[dict[str, Symbol], dict[str, Data]], Sequence[Symbol]]
"""The outputs, from a symbol for each input and an array for each value that decides."""
_RUNNER_LIMIT = 32


@immutable_by_identity
class Deferred(Declared):
    """Takes a value for each of `ports`, then one for each of `deciding`."""

    name = "deferred"
    is_plumbing = True
    names_its_errors = True

    build: _Build
    ports: list[Port]
    deciding: list[str]
    lower_precision: Pass | None
    runners: Cache = field(default_factory=lambda: Cache(_RUNNER_LIMIT))

    __eq__, __hash__ = object.__eq__, object.__hash__

    def run(self, subprograms: Sequence[Subprogram], *inputs: Any) -> Sequence[Any]:
        arrays = dict(pair for each in zip(self.ports, inputs) for pair in _flattened(*each))
        forms = tuple(map(_form, inputs[: len(self.ports)]))
        values = dict(zip(self.deciding, map(np.array, inputs[len(self.ports) :])))
        key = forms, *arrays, *((x.shape, x.dtype, x.tobytes()) for x in values.values())
        if (runner := self.runners.get(key)) is None:
            rest = _Rest(self.build, tuple(arrays), dict(zip(self.ports, forms)), values)
            runner = self.runners.put(key, Runner(rest, self.lower_precision))
        results: list[Any] = runner.run(arrays)
        return results


def defer(
    build: _Build, inputs: Mapping[str, Symbol], deciding: Mapping[str, Symbol], count: int
) -> list[Symbol]:
    """The `count` outputs of `build`, which are unranked. Only a Runner's graph may have them."""
    if (runner := running.get()) is None:
        raise UnknownSize("only running tells how many axes a value has")
    ports = [
        Port(name, None, None if is_unranked(x.dtype) else tuple(map(_fixed, x.shape)))
        for name, x in inputs.items()
    ]
    op = Deferred((UNRANKED,) * count, build, ports, list(deciding), runner.lower_precision)
    return trace(op, [*inputs.values(), *deciding.values()])


def _fixed(size: int) -> int | None:
    return None if isinstance(size, Dim) else size


def _flattened(port: Port, value: Any) -> Iterator[tuple[Port, Any]]:
    """A sequence has a port for each of its arrays."""
    if isinstance(value, Items):
        for position, item in enumerate(value.values):
            yield from _flattened(Port(f"{port.name}[{position}]"), item)
    else:
        yield port._replace(dtype=value.dtype), value


def _form(value: Any) -> Items | None:
    """The value without its arrays."""
    if not isinstance(value, Items):
        return None
    return Items(tuple(map(_form, value.values)), value.is_optional)


class _Rest(Network):
    def __init__(
        self,
        build: _Build,
        inputs: tuple[Port, ...],
        forms: Mapping[Port, Items | None],
        values: dict[str, Data],
    ) -> None:
        self.inputs, self.params = inputs, {}
        self._build, self._forms, self._values = build, forms, values

    def trace(self, values: Mapping[str, Symbol]) -> Sequence[Symbol]:
        symbols = (values[port.name] for port in self.inputs)

        def filled(form: Items | None) -> Symbol:
            if form is None:
                return next(symbols)
            return construct(list(map(filled, form.values)), is_optional=form.is_optional)

        return self._build({p.name: filled(form) for p, form in self._forms.items()}, self._values)

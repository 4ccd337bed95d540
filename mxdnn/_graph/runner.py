"""Runs a network on inputs of any shape, planning once for each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._compile.op import Spec
from .._native.array import as_array
from .._native.buffer import Reads
from .._native.errors import Error, blame
from .._native.plan import Cache
from .._native.runtime import conditions
from .network import Network, Port
from .program import Program, canonical, updates
from .symbol import Symbol, lift, placeholder, spec_of

PLAN_LIMIT = 32

Pass = Callable[[list[Symbol]], list[Symbol]]


def graph_of(network: Network, inputs: Mapping[Port, Symbol]) -> list[Symbol]:
    """The network's outputs as plain, named operators on `inputs` and on its own parameters."""
    values = {name: lift(array, name) for name, array in network.params.items()}
    values |= {port.name: x.astype(port.accepts(x.dtype)) for port, x in inputs.items()}
    return canonical(network.trace(values))


def symbols_for(arrays: Mapping[Port, Any]) -> dict[Port, Symbol]:
    return {
        port: lift(np.array(array), port.name)
        if port.is_static
        else placeholder(spec_of(array), port.name)
        for port, array in arrays.items()
    }


class Runner:
    """Any number of threads may call it. Two that meet a new shape at once both plan for it."""

    def __init__(self, network: Network, finish: Pass = list) -> None:
        """`finish` is the pass, if any, that lowers the precision."""
        self.network, self.finish = network, finish
        self.signatures: dict[tuple[tuple[Port, Spec], ...], None] = {}
        """The latest shapes and types that it has run on, oldest first."""
        self._programs = Cache(PLAN_LIMIT)

    def arrange(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[Port, Any]:
        arrays = self.network.arrange(inputs, named)
        for port, value in arrays.items():
            try:
                arrays[port] = as_array(value)
            except Error as error:
                blame(error, f"input {port.name!r}")
                raise
        return arrays

    def run(self, arrays: dict[Port, Any]) -> list[Any]:
        key = (
            conditions(),
            *[
                (port.name, array._operand_desc(), port.is_static and array.to_numpy().tobytes())
                for port, array in arrays.items()
            ],
        )
        known: tuple[Program, Reads] | None = self._programs.get(key)
        if known is None or known[1].changed():
            known = self._programs.put(key, self._plan(arrays))
        return known[0].run([array for port, array in arrays.items() if not port.is_static])

    def _plan(self, arrays: dict[Port, Any]) -> tuple[Program, Reads]:
        symbols = symbols_for(arrays)
        ports = [port for port in arrays if not port.is_static]
        # A function or `finish` may compute on the weights eagerly, out of the plan's sight.
        with Reads() as reads:
            outputs = graph_of(self.network, symbols)
            program = Program(
                outputs,
                [symbols[port] for port in ports],
                [arrays[port]._operand_desc() for port in ports],
                changes=updates(outputs),
                finish=self.finish,
            )
        self._note(tuple((port, spec_of(array)) for port, array in arrays.items()))
        return program, reads

    def _note(self, signature: tuple[tuple[Port, Spec], ...]) -> None:
        earlier = [known for known in self.signatures if known != signature]
        self.signatures = dict.fromkeys([*earlier, signature][-PLAN_LIMIT:])

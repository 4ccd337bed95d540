"""Runs a network on inputs of any shape, planning once for each."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._ir.op import Spec
from .._ir.symbol import Symbol, lift, placeholder, spec_of
from .._native.buffer import Reads
from .._native.errors import Error, ShapeError, UnsupportedError
from .._native.plan import Cache
from .._native.runtime import conditions
from .mistakes import mistake_in
from .network import Network, Port
from .program import Program, canonical, updates

PLAN_LIMIT = 32

Pass = Callable[[list[Symbol]], list[Symbol]]


def graph_of(network: Network, inputs: Mapping[Port, Symbol]) -> list[Symbol]:
    """The network's outputs as plain, named operators on `inputs` and on its own parameters."""
    values = {name: lift(array, name) for name, array in network.params.items()}
    values |= {port.name: x.astype(port.accepts(x.dtype)) for port, x in inputs.items()}
    return canonical(network.outputs_for(values))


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
            arrays[port] = port.array_of(value)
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
            outputs = self._traced(symbols)
            program = Program(
                outputs,
                [symbols[port] for port in ports],
                [arrays[port]._operand_desc() for port in ports],
                changes=updates(outputs),
                finish=self.finish,
            )
        self._note(tuple((port, spec_of(array)) for port, array in arrays.items()))
        return program, reads

    def _traced(self, symbols: dict[Port, Symbol]) -> list[Symbol]:
        """A wrong input fails at some node, whose own complaint seldom names the mistake."""
        try:
            return graph_of(self.network, symbols)
        except UnsupportedError:
            raise
        except Error as error:
            if not (mistake := mistake_in(symbols, partial(graph_of, self.network))):
                raise
            # Without weights or declared shapes, too many shapes work for the guess to stand alone.
            is_sure = self.network.params or all(port.shape for port in symbols)
            raise ShapeError(mistake if is_sure else f"{error}; perhaps {mistake}") from error

    def _note(self, signature: tuple[tuple[Port, Spec], ...]) -> None:
        earlier = [known for known in self.signatures if known != signature]
        self.signatures = dict.fromkeys([*earlier, signature][-PLAN_LIMIT:])

"""Runs a network on inputs of any size: one program for all sizes, and a plan for each."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._ir.dim import Sizes
from .._ir.graph import Graph, Pass, named_sizes
from .._ir.guards import Guards, guarding
from .._ir.op import Spec
from .._ir.symbol import Symbol, placeholder, spec_of
from .._native import context
from .._native.buffer import Footprint, Reads
from .._native.collector import collector_paused
from .._native.errors import Error, ShapeError, UnsupportedError
from .._native.plan import Cache
from .._native.runtime import conditions
from .mistakes import mistake_in
from .network import Network, Port
from .program import Executable, Program, updates

PLAN_LIMIT = 1024
_PROGRAM_LIMIT = 32
_REMEMBERED_CALLS = 32


class _Variant(NamedTuple):
    """The program for the sizes that its guards admit, or None if they are traced one by one."""

    guards: Guards
    program: Program | None
    reads: Reads
    """A function or a pass may compute on the weights eagerly, out of the program's sight."""


class _Entry(NamedTuple):
    run: Executable
    reads: Reads
    footprint: Footprint | None = None


class Runner:
    """Any number of threads may call it. Two that meet a new size at once both plan for it."""

    def __init__(self, network: Network, lower_precision: Pass | None = None) -> None:
        self.network, self.lower_precision = network, lower_precision
        self.signatures: dict[tuple[tuple[Port, Spec], ...], None] = {}
        """The latest shapes and types that it has run on, oldest first."""
        self._variants = Cache(_PROGRAM_LIMIT)
        self._plans = Cache(PLAN_LIMIT)

    def arrange(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[Port, Any]:
        arrays = self.network.arrange(inputs, named)
        for port, value in arrays.items():
            arrays[port] = port.array_of(value)
        return arrays

    def run(self, arrays: dict[Port, Any]) -> list[Any]:
        key = conditions(), *[(port.name, array._operand_desc()) for port, array in arrays.items()]
        known: _Entry | None = self._plans.get(key)
        if known is None or known.reads.changed():
            known = self._plans.put(key, self._bind(arrays))
            self._note(tuple((port, spec_of(array)) for port, array in arrays.items()))
        return known.run(list(arrays.values()))

    def _bind(self, arrays: dict[Port, Any]) -> _Entry:
        """Sizes that the general program does not take are traced as they are."""
        descs = [array._operand_desc() for array in arrays.values()]
        if self.network.takes_free_sizes:
            specs = {port: port.freed(spec_of(array)) for port, array in arrays.items()}
            sizes = named_sizes(specs.values(), [array.shape for array in arrays.values()])
            guards, program, reads = self._variant(specs, sizes)
            if program is not None and guards.assumptions_hold(sizes):
                with suppress(Error):  # which the trace below will put better
                    return _Entry(program.bind(descs), reads)
        symbols = _symbols({port: spec_of(array) for port, array in arrays.items()})
        with Reads() as reads:
            graph = self._traced(symbols)
            return _Entry(self._program(graph).bind(descs), reads, self._footprint(graph))

    def _footprint(self, graph: Graph) -> Footprint:
        """The arrays that a trace made for its sizes, such as masks, live as long as its plan."""
        shared = set(map(id, self.network.params.values()))
        leaves = [node for node in graph.nodes if node.data is not None]
        specs = [Symbol(leaf)._known_spec for leaf in leaves if id(leaf.data) not in shared]
        return Footprint(sum(spec.size * spec.dtype.itemsize for spec in specs))

    @collector_paused()
    def _variant(self, specs: dict[Port, Spec], sizes: Sizes) -> _Variant:
        key = context.settings.get(), *specs.items()
        variants: list[_Variant] = self._variants.get(key) or []
        variants = [variant for variant in variants if not variant.reads.changed()]
        for variant in variants:
            if variant.guards.admit(sizes):
                return variant
        program = None
        with Reads() as reads, guarding(Guards(sizes)) as guards, suppress(Error):
            program = self._program(self._graph(_symbols(specs)))
        variant = _Variant(guards, program, reads)
        self._variants.put(key, [variant, *variants][:_PROGRAM_LIMIT])
        return variant

    def _graph(self, symbols: dict[Port, Symbol]) -> Graph:
        token = running.set(self if self.network.takes_free_sizes else None)
        try:
            return self.network.graph(symbols)
        finally:
            running.reset(token)

    @collector_paused()
    def _program(self, graph: Graph) -> Program:
        return Program(graph, changes=updates(graph.outputs), lower_precision=self.lower_precision)

    def _traced(self, symbols: dict[Port, Symbol]) -> Graph:
        """A wrong input fails at some node, whose own complaint seldom names the mistake."""
        try:
            return self._graph(symbols)
        except UnsupportedError:
            raise
        except Error as error:
            if mistake := mistake_in(symbols, self.network):
                raise ShapeError(mistake) from error
            raise

    def _note(self, signature: tuple[tuple[Port, Spec], ...]) -> None:
        earlier = [known for known in self.signatures if known != signature]
        self.signatures = dict.fromkeys([*earlier, signature][-_REMEMBERED_CALLS:])


running: ContextVar[Runner | None] = ContextVar("mxdnn.running", default=None)
"""Set while a file's graph is built to be run as it is, so that a part of it may be deferred."""


def _symbols(specs: Mapping[Port, Spec]) -> dict[Port, Symbol]:
    return {port: placeholder(spec, port.name) for port, spec in specs.items()}

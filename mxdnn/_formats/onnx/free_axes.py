"""Decides which axes of its inputs a saved file leaves free, and gives the graph for those.

A free axis is a named size, and no example stands behind it: whatever asks for its value fails, and
so gets it fixed. A graph that comes through is therefore right at every size that it takes.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import IntEnum
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from ..._ir.dim import Sizes, UnknownSize, dim, evaluate, is_static, names_in
from ..._ir.graph import Graph
from ..._ir.guards import Guards, guarding
from ..._ir.op import FLOAT32, Spec
from ..._ir.symbol import Symbol, placeholder
from ..._native.errors import Error, ShapeError
from ..._ops.matmul import FullyConnected
from ..._runtime.guessing import BATCHES, LIKELY_SIDES, Pattern, beginnings, workable
from ..._runtime.network import Network, Port
from ..._tracing.probing import Prober, Signature, cannot_be_free

Patterns: TypeAlias = Mapping[Port, Pattern | None]
"""What the caller's `shapes` says of each input."""
_Pair: TypeAlias = tuple[int, int]
_Result = TypeVar("_Result")


class _Priority(IntEnum):
    """Where two axes cannot both be free, the first of these wins."""

    REQUIRED = 0
    """The caller asks for it to be free."""
    DECLARED = 1
    """The file leaves it free. It stays so even where a layer takes only one size."""
    OPTIONAL = 2
    FIXED = 3


class _InputAxis(NamedTuple):
    port: Port
    position: int
    name: str
    """That of its size, which axes share if they are always equal."""
    size: int | None
    """What it would be fixed at, if that is known."""
    priority: _Priority


def written_with_free_axes(
    network: Network,
    patterns: Patterns,
    history: Sequence[Signature],
    finish: Callable[[Graph], Graph],
    write: Callable[[Graph], _Result],
    before_fixing: Callable[[], object],
) -> _Result:
    """What `write` gives for the graph, after `finish`. `history` is what the model has run on.

    `before_fixing` is called when a file's graph asks for a free size, and may end the search.
    """
    if not network.takes_free_sizes:
        return _from_function(network, patterns, history, finish, write)

    def build(inputs: Mapping[Port, Symbol]) -> Graph:
        try:
            return finish(network.graph(inputs))
        except UnknownSize:
            before_fixing()
            raise

    latest = history[-1] if history else {}
    is_guess = not history and not any(pattern or port.shape for port, pattern in patterns.items())
    for shapes in _known_shapes(network, patterns, latest, is_guess):
        with suppress(Error):
            return _Search(shapes, patterns, build, write, is_guess).result()
    shapes = {port: spec.shape for port, spec in _example(network, patterns, latest).items()}
    return _Search(shapes, patterns, build, write, is_guess).result()


def _from_function(
    function: Network,
    patterns: Patterns,
    history: Sequence[Signature],
    finish: Callable[[Graph], Graph],
    write: Callable[[Graph], _Result],
) -> _Result:
    example = _example(function, patterns, history[-1] if history else {})
    prober = Prober(function, example, finish)
    as_it_is = prober.generalize()
    write(as_it_is.graph(_placeholders(as_it_is.inputs)))  # to refuse an operator before any search
    shapes = {port: spec.shape for port, spec in example.items()}
    axes = _axes(shapes, patterns)
    required, optional = (
        [
            (list(example).index(axis.port), axis.position)
            for axis in axes
            if axis.priority is priority
        ]
        for priority in (_Priority.REQUIRED, _Priority.OPTIONAL)
    )
    general = prober.generalize(required, optional, history)
    return _Search(shapes, patterns, general.graph, write, freed=general.inputs).result()


def _known_shapes(
    network: Network, patterns: Patterns, latest: Signature, is_guess: bool
) -> Iterator[dict[Port, Pattern]]:
    """Shapes that take no search, with None for each size that nothing has told."""
    if is_guess:
        ranks = {array.ndim for array in network.params.values() if 3 <= array.ndim <= 5}
        for ndim, channels in beginnings(network):
            if ndim in ranks:
                yield dict.fromkeys(patterns, (None, channels, *[None] * (ndim - 2)))
        return
    shapes: dict[Port, Pattern] = {}
    for port, pattern in patterns.items():
        called = latest[port].shape if port in latest else None
        told = [shape for shape in (pattern, port.shape, called) if shape is not None]
        if not told:
            return
        columns = zip(*(shape for shape in told if len(shape) == len(told[0])))
        shapes[port] = [next((n for n in sizes if n is not None), None) for sizes in columns]
    yield shapes


def _example(network: Network, patterns: Patterns, latest: Signature) -> dict[Port, Spec]:
    hinted = {
        port: port.shape if pattern is None else pattern for port, pattern in patterns.items()
    }
    # A file's own shape is only a hint, which a call may have proved too strict.
    for choice in (hinted, patterns) if hinted != patterns else (patterns,):
        if (signature := workable(network, choice, latest)) is not None:
            return signature
    if all(pattern is not None and None not in pattern[1:] for pattern in patterns.values()):
        return {  # tracing these raises the error that says what is wrong with them
            port: Spec(tuple(1 if n is None else n for n in pattern or ()), port.accepts(FLOAT32))
            for port, pattern in patterns.items()
        }
    example = {port.name: (None, 3, 224, 224) for port in list(patterns)[:1]}
    raise ShapeError(
        f"found no shapes at which the graph takes inputs {[port.name for port in patterns]}. "
        f"Call the model once, or pass their sizes, as in shapes={example}"
    )


def _axes(shapes: Mapping[Port, Pattern], patterns: Patterns) -> list[_InputAxis]:
    """In the order in which they are to be freed."""

    def priority(port: Port, position: int) -> _Priority:
        if (pattern := patterns[port]) is not None:
            return _Priority.REQUIRED if pattern[position] is None else _Priority.FIXED
        if len(declared := port.shape or ()) == len(shapes[port]) and declared[position] is None:
            return _Priority.DECLARED
        return _Priority.FIXED if position == 1 and port.has_channels else _Priority.OPTIONAL

    axes = (
        _InputAxis(port, position, port.size_name(position), size, priority(port, position))
        for port, shape in shapes.items()
        for position, size in enumerate(shape)
    )
    return sorted(axes, key=lambda axis: (axis.priority, axis.position))


def _placeholders(specs: Signature) -> dict[Port, Symbol]:
    return {port: placeholder(spec, port.name) for port, spec in specs.items()}


class _Search(Generic[_Result]):
    """Frees all the axes at once, and where that fails, each half of them in turn."""

    def __init__(
        self,
        shapes: Mapping[Port, Pattern],
        patterns: Patterns,
        build: Callable[[Mapping[Port, Symbol]], Graph],
        write: Callable[[Graph], _Result],
        is_guess: bool = False,
        freed: Signature | None = None,
    ) -> None:
        """`freed` has the named sizes that tracing has found a function's graph to hold for."""
        self._axes = _axes(shapes, patterns)
        self._dtypes = {p: freed[p].dtype if freed else p.accepts(FLOAT32) for p in shapes}
        self._build, self._write, self._is_guess = build, write, is_guess
        self._results: dict[frozenset[str], tuple[_Result, set[str]]] = {}
        if freed:
            self._axes = [_renamed(a, freed[a.port].shape[a.position]) for a in self._axes]

    def result(self) -> _Result:
        names = dict.fromkeys(
            axis.name for axis in self._axes if axis.priority is not _Priority.FIXED
        )
        result, tied = self._attempt(self._greatest([], list(names)))
        self._refuse_if_required(
            tied, "the graph does not take it at twice or three times the size"
        )
        return result

    def _greatest(self, free: list[str], candidates: list[str]) -> list[str]:
        try:
            self._attempt([*free, *candidates])
        except Error as error:
            self._attempt([])  # a fault that has nothing to do with free axes is raised here
            if len(candidates) > 1:
                half = len(candidates) // 2
                return self._greatest(self._greatest(free, candidates[:half]), candidates[half:])
            self._refuse_if_required(candidates, str(error))
            return free
        return [*free, *candidates]

    def _refuse_if_required(self, names: Collection[str], reason: str) -> None:
        for axis in self._axes:
            if axis.name in names and axis.priority is _Priority.REQUIRED:
                raise cannot_be_free(axis.port, axis.position, axis.size, reason) from None

    def _attempt(self, names: Collection[str]) -> tuple[_Result, set[str]]:
        """The result with those axes free, and the ones among them that a layer ties instead."""
        if (free := frozenset(names)) not in self._results:
            with guarding(Guards()) as guards:
                graph = self._build(_placeholders(self._specs(free)))
                result = self._write(graph)
            pairs = guards.equalities - (_classifier_checks(graph) if self._is_guess else set())
            if tied := self._tied(free, pairs):
                result, others = self._attempt(free - tied)
                tied |= others
            self._results[free] = result, tied
        return self._results[free]

    def _specs(self, free: Collection[str]) -> dict[Port, Spec]:
        shapes: dict[Port, list[int]] = {port: [] for port in self._dtypes}
        for axis in sorted(self._axes, key=lambda axis: axis.position):
            shapes[axis.port].append(dim(axis.name) if axis.name in free else _size_of(axis))
        return {port: Spec(tuple(shape), self._dtypes[port]) for port, shape in shapes.items()}

    def _tied(self, free: frozenset[str], equalities: Collection[_Pair]) -> set[str]:
        """The axes that break an equality when doubled and tripled, alone or with others."""
        pairs = [pair for pair in equalities if names_in(pair) <= free]
        axes = [axis for axis in self._axes if axis.name in free]
        sizes = {axis.name: _likely_size(axis) for axis in axes}
        held = [pair for pair in pairs if _are_equal([pair], sizes)]
        broken = names_in(size for pair in pairs if pair not in held for size in pair)
        suspects = [axis for axis in axes if not _is_free_in_file(axis)]
        if any(axis.name in broken for axis in suspects):
            self._attempt([])  # this raises, unless all sizes are known and a 1 broadcasts

        def is_tied(axis: _InputAxis) -> bool:
            alike = {other.name for other in axes if other.position == axis.position}
            equal = {other.name for other in axes if sizes[other.name] == sizes[axis.name]}
            return not any(
                _are_equal(held, {**sizes, **{name: factor * sizes[name] for name in group}})
                for group in ({axis.name}, alike & equal, alike, equal)
                for factor in (2, 3)
            )

        return {axis.name for axis in suspects if is_tied(axis)}


def _renamed(axis: _InputAxis, size: int) -> _InputAxis:
    if is_static([size]):
        return axis._replace(priority=_Priority.FIXED, name="")
    (name,) = names_in([size])
    return axis._replace(name=name)


def _is_free_in_file(axis: _InputAxis) -> bool:
    return (axis.port.shape or ())[axis.position : axis.position + 1] == (None,)


def _likely_size(axis: _InputAxis) -> int:
    if axis.size is not None:
        return axis.size
    return LIKELY_SIDES[0] if axis.position else BATCHES[0]


def _size_of(axis: _InputAxis) -> int:
    if axis.size is None:
        raise UnknownSize(f"it needs the size {axis.name}, which is not known yet")
    return axis.size


def _are_equal(pairs: Collection[_Pair], sizes: Sizes) -> bool:
    try:
        return all(evaluate(a, sizes) == evaluate(b, sizes) for a, b in pairs)
    except Error:
        return False


def _classifier_checks(graph: Graph) -> set[_Pair]:
    """Several image sizes fit a fully connected layer, so a guess among them must not be kept."""
    pairs = set()
    for node in graph.nodes:
        if isinstance(node.op, FullyConnected):
            x, weight = node.inputs[:2]
            features = math.prod(x.shape[1:]) if node.op.flatten else x.shape[-1]
            pairs |= {(features, weight.shape[1]), (weight.shape[1], features)}
    return pairs

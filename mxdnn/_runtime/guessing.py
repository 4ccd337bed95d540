"""Finds shapes that a network takes, where neither its file nor a call has told them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from .._ir.dim import dim
from .._ir.guards import Guards, guarding
from .._ir.node import next_serial
from .._ir.op import FLOAT32, DType, Shape, Spec
from .._ir.symbol import placeholder, variable
from .function import PythonFunction
from .network import Network, Port

Pattern: TypeAlias = Sequence[int | None]
"""A shape with None for each size that is to be found."""

BATCHES = (2, 1)  # an axis of 1 would broadcast, and so hide what it must agree with
LIKELY_SIDES = (224, 256, 112, 128, 96, 64, 32, 28, 299, 227, 100, 48, 512)
_LIKELY_CHANNELS = (3, 1, 4, 2, 8, 16, 32, 64)
_LIKELY_LENGTH = 16
_LARGEST_SIDE = 640
_MOST_NODES = 300_000  # a few seconds of tracing


def workable(
    network: Network, patterns: Mapping[Port, Pattern | None], known: Mapping[Port, Spec]
) -> dict[Port, Spec] | None:
    """Specs that fit the patterns, taken from `known` as far as that works."""
    dtypes = {
        port: port.accepts(known[port].dtype if port in known else FLOAT32) for port in patterns
    }

    def filled(model: Shape, hints: Mapping[Port, Spec]) -> dict[Port, Spec]:
        specs = {}
        for port, pattern in patterns.items():
            shape = hints[port].shape if port in hints else model
            if pattern is not None:
                sizes = shape if len(shape) == len(pattern) else model + model[-1:] * len(pattern)
                if _has_channels_last(pattern) and port not in hints:
                    sizes = sizes[0], *sizes[2:], sizes[1]
                shape = tuple(size if n is None else n for n, size in zip(pattern, sizes))
            specs[port] = Spec(shape, dtypes[port])
        return specs

    # Nodes are numbered as they are made, which tells how far a trace got.
    progress: dict[tuple[Spec, ...], int] = {}

    def works(specs: dict[Port, Spec]) -> bool:
        if (key := tuple(specs.values())) in progress:
            return False
        start = next_serial()
        with suppress(Exception):
            network.graph({port: placeholder(spec, port.name) for port, spec in specs.items()})
            return True
        progress[key] = next_serial() - start
        return False

    is_told = all(pattern is not None or port in known for port, pattern in patterns.items())
    if is_told and works(specs := filled((BATCHES[0], 3, LIKELY_SIDES[0]), known)):
        return specs

    if not any(port.has_channels or pattern for port, pattern in patterns.items()):
        for specs in _token_batches(network, dtypes):
            if works(specs):
                return specs

    reached: dict[tuple[int, int, int], int] = {}
    for (ndim, channels), batch in itertools.product(beginnings(network), BATCHES):
        if works(specs := filled((batch, channels, *LIKELY_SIDES[:1] * (ndim - 2)), {})):
            return specs
        reached[batch, channels, ndim] = progress[tuple(specs.values())]
    # What got furthest has the right number of axes and channels, and the wrong image size.
    _, channels, ndim = max(reached, key=reached.__getitem__)
    budget = next_serial() + _MOST_NODES
    for sides, batch in itertools.product(_images(ndim - 2), BATCHES):
        if works(specs := filled((batch, channels, *sides), {})):
            return specs
        if next_serial() > budget:
            break
    return None


def _has_channels_last(pattern: Pattern) -> bool:
    return len(pattern) >= 4 and set(pattern[1:-1]) == {None} and pattern[-1] in (1, 3, 4)


def _token_batches(network: Network, dtypes: Mapping[Port, DType]) -> Iterator[dict[Port, Spec]]:
    """Each input as sequences of tokens or as their lengths. A graph may require one length."""

    def specs(ranks: Sequence[int], length: int) -> dict[Port, Spec]:
        shape = BATCHES[0], length
        return {port: Spec(shape[:n], dtypes[port]) for port, n in zip(dtypes, ranks)}

    for ranks in itertools.islice(itertools.product((2, 1), repeat=len(dtypes)), 32):
        with suppress(Exception), guarding(Guards({"length": _LIKELY_LENGTH})) as guards:
            free = specs(ranks, dim("length"))
            network.graph({port: placeholder(spec, port.name) for port, spec in free.items()})
        required = (n for pair in guards.equalities if dim("length") in pair for n in pair)
        yield specs(ranks, max((n for n in required if type(n) is int), default=_LIKELY_LENGTH))


def _images(count: int) -> Iterator[Shape]:
    """Sizes of `count` spatial axes, with the round ones first."""
    yield from ((side,) * count for side in LIKELY_SIDES)
    for step in (32, 16, 8, 4, 2, 1):
        yield from ((side,) * count for side in range(step, _LARGEST_SIDE + 1, step))
        yield from itertools.product(range(step, 17 * step, step), repeat=count)


def beginnings(network: Network) -> Iterator[tuple[int, int]]:
    """Numbers of axes and of channels, with those that the weights suggest first."""
    if isinstance(network, PythonFunction) and not network.params:
        with suppress(Exception):  # this finds its parameters, unless it asks for a shape
            network.trace({port.name: variable(port.name) for port in network.inputs})
    weights = [array.shape for array in network.params.values() if 2 <= array.ndim <= 5]
    filters = [shape for shape in weights if len(shape) > 2]
    suggested = [(len(shape), shape[axis]) for axis in (1, 0) for shape in filters or weights]
    common = itertools.product((4, 2, 3, 5), _LIKELY_CHANNELS)
    images = [(len(shape), channels) for shape in filters[:1] for channels in _LIKELY_CHANNELS[:2]]
    yield from dict.fromkeys([*images, *suggested, *common])

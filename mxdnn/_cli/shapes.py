"""Shapes for inputs that no file gives, within what the model's file declares."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from .._ir import dtypes
from .._ir.dim import Dim, dim, evaluate
from .._ir.guards import Guards, guarding
from .._ir.op import FLOAT32, DType, Shape, Spec
from .._ir.symbol import placeholder
from .._native.errors import Error, printable
from .._runtime.guessing import LIKELY_SIDES, Pattern, workable
from .._runtime.network import Network, Port

_LIKELY_LENGTHS = (128, 256, 512, 1024, 64, 32, 16, 16000, 1)
_MOST_GUESSES = 8
_IMAGE = 1, 3, 224, 224

_Axes: TypeAlias = dict[Port, tuple[int | str, ...]]
"""For each axis its size, or its name where it is free."""


def agreed(ports: Sequence[Port], declared: Sequence[Port]) -> list[Port]:
    """Each free axis takes the size that another input has under the same name."""
    sizes = {
        name: size
        for port, original in zip(ports, declared)
        if port.shape and len(port.shape) == len(original.shape or ())
        for name, size in zip(_names(original), port.shape)
        if size is not None
    }

    def filled(port: Port) -> Port:
        if is_known(port) or port.shape is None:
            return port
        axes = zip(_names(port), port.shape)
        return port._replace(shape=tuple(sizes.get(name) if n is None else n for name, n in axes))

    return list(map(filled, ports))


def is_known(port: Port) -> bool:
    return port.shape is not None and None not in port.shape


def guesses(network: Network, ports: Sequence[Port]) -> Iterator[list[Shape]]:
    """A shape for each port, the likeliest first. Only running can tell for sure that they fit."""
    if all(port.shape is not None for port in ports):
        yield from itertools.islice(_from_declarations(network, ports), _MOST_GUESSES)
    patterns: dict[Port, Pattern | None] = {port: port.shape for port in ports}
    if (specs := workable(network, patterns, {})) is not None:
        singles = {
            port: (1, *spec.shape[1:])
            if port.shape is None or port.shape[:1] == (None,)
            else spec.shape
            for port, spec in specs.items()
        }
        yield [spec.shape for spec in (workable(network, singles, {}) or specs).values()]


def request_for_shapes(ports: Sequence[Port]) -> str:
    sizes = {
        port.name: ",".join("?" if n is None else str(n) for n in port.shape or _IMAGE)
        for port in ports
        if not is_known(port)
    }
    flags = [f"--shape {name}={text}" for name, text in sizes.items()]
    hint = printable(" ".join(flags))
    ending = ", with a size for each ?" if "?" in hint else ""
    return f"the file does not give its inputs' shapes; add, say, {hint}{ending}"


def _names(port: Port) -> list[str]:
    """Exporters write "?" or "None" for axes that have nothing to do with each other."""
    names = itertools.chain(port.axis_names, itertools.repeat(None))
    return [
        name if name and name not in ("?", "None", "-1") else port.size_name(axis)
        for axis, name in zip(range(len(port.shape or ())), names)
    ]


def _from_declarations(network: Network, ports: Sequence[Port]) -> Iterator[list[Shape]]:
    """One trace with free sizes tells what the graph assumes, so most sizes cost nothing to try."""
    axes: _Axes = {
        port: tuple(name if n is None else n for name, n in zip(_names(port), port.shape or ()))
        for port in ports
    }
    guards = Guards(_usual_sizes(axes, LIKELY_SIDES[0], _LIKELY_LENGTHS[0]))
    with suppress(Error), guarding(guards):
        specs = {
            port: Spec(tuple(dim(n) if isinstance(n, str) else n for n in sizes), _dtype(port))
            for port, sizes in axes.items()
        }
        network.graph({port: placeholder(spec, port.name) for port, spec in specs.items()})

    required = sorted({n for pair in guards.equalities for n in pair if not isinstance(n, Dim)})
    likely = zip(LIKELY_SIDES, itertools.cycle(_LIKELY_LENGTHS))
    tried = []
    for side, length in itertools.chain(likely, zip(required, required)):
        sizes = _equated(_usual_sizes(axes, side, length), guards)
        if sizes not in tried and guards.assumptions_hold(sizes):
            tried.append(sizes)
            yield [tuple(sizes[n] if isinstance(n, str) else n for n in s) for s in axes.values()]


def _usual_sizes(axes: _Axes, side: int, length: int) -> dict[str, int]:
    """One sample: an image of this side, or a sequence of this length."""
    sizes: dict[str, int] = {}
    # An axis that inputs share is best judged where it has neighbours, so vectors come last.
    for place, port in enumerate(sorted(axes, key=lambda port: len(axes[port]) < 2)):
        shape = axes[port]
        free = {axis: name for axis, name in enumerate(shape) if isinstance(name, str)}
        batches = [axis for axis, name in free.items() if "batch" in name.lower()]
        is_image = len(shape) == 4 and len(free.keys() - {0}) >= 2
        is_state = place > 0 and dtypes.is_floating(_dtype(port)) and len(shape) - 1 not in free
        for axis, name in free.items():
            if axis in batches or (axis == 0 and len(shape) > 1 and not batches):
                size = 1
            elif is_image:
                size = 3 if axis == 1 and {2, 3} <= free.keys() else side
            elif is_state and "past" in name.lower():
                size = 0  # a decoder's first step, whose mask is as long as its tokens
            else:
                size = 1 if is_state and name == port.size_name(axis) else length
            sizes.setdefault(name, size)
    return sizes


def _equated(sizes: dict[str, int], guards: Guards) -> dict[str, int]:
    """Sets each size that the graph equates with something, as a mask's with past + present."""
    order = {dim(name): place for place, name in enumerate(sizes)}
    for pair in sorted(guards.equalities, key=str):
        other, size = sorted(pair, key=lambda n: order.get(n, -1))
        if size in order:
            with suppress(Error, KeyError):  # the other may be a size that only running reveals
                sizes[[*sizes][order[size]]] = max(evaluate(other, sizes), 0)
    return sizes


def _dtype(port: Port) -> DType:
    return port.accepts(FLOAT32)

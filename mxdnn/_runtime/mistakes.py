"""Names the usual mistakes in an input's axes, once a graph has refused it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from .._ir.node import next_serial
from .._ir.op import Shape, Spec
from .._ir.symbol import Symbol, placeholder
from .._native.errors import Error
from .network import Network, Port

_CHANNELS = (1, 3, 4)
_NO_BATCH = "it lacks the batch axis, which x[None] adds"
_LAST = "it has its channels last, and the model wants them first"
_FIRST = "it has its channels first, and the model wants them last"
_GREY = "it is grey, and the model wants 3 channels of colour"


def mistake_in(inputs: Mapping[Port, Symbol], network: Network) -> str | None:
    """A repair is believed if it gives the declared shape, or else if the graph then gets further.

    A function's ports have no type. It is left alone, since tracing it again may have effects.
    """
    for port, x in inputs.items():
        if port.dtype is None or _fits(x.shape, port):
            continue
        repairs = {
            s: text for s, text in _repairs(x.shape).items() if len(s) in _ranks(port, network)
        }
        shape = next((shape for shape in repairs if _fits(shape, port)), None)
        shape = shape or _furthest([x.shape, *repairs], port, inputs, network)
        start = f"input {port.name!r} has shape {x.shape}"
        if shape in repairs:
            return f"{start}: {repairs[shape]}. Its shape would then be {shape}"
        if port.shape is not None and len(port.shape) != x.ndim:
            sizes = ", ".join("?" if size is None else str(size) for size in port.shape)
            return f"{start}, but the file declares {len(port.shape)} axes: ({sizes})"
    return None


def _fits(shape: Shape, port: Port) -> bool:
    """Whether it has the sizes that the file fixes, with any batch."""
    declared = port.shape
    if declared is None or len(declared) != len(shape) or not any(declared[1:]):
        return False
    return all(size in (None, found) for size, found in zip(declared[1:], shape[1:]))


def _ranks(port: Port, network: Network) -> set[int]:
    """How many axes the input may have: as declared, or else as many as some weight."""
    weights = network.params.values()
    return {weight.ndim for weight in weights} if port.shape is None else {len(port.shape)}


def _repairs(shape: Shape) -> dict[Shape, str]:
    """The shapes that may have been meant, the likeliest first, each with what is wrong."""
    batched = (1, *shape)
    found = {batched: _NO_BATCH}
    for images, faults in ((shape, []), (batched, [_NO_BATCH])):
        for repaired, fault in _channel_repairs(images):
            found.setdefault(repaired, "; ".join([*faults, fault]))
    found.pop(shape, None)
    return found


def _channel_repairs(shape: Shape) -> Iterator[tuple[Shape, str]]:
    if len(shape) == 3 and shape[2] not in _CHANNELS:
        batch, *sides = shape
        yield (batch, 1, *sides), "it lacks the channel axis"
        yield (batch, *sides, 1), "it lacks the channel axis"
        yield (batch, 3, *sides), _GREY
        yield (batch, *sides, 3), _GREY
    if len(shape) != 4:
        return
    batch, first, middle, last = shape
    if last in _CHANNELS or first == middle:
        yield (batch, last, first, middle), f"{_LAST}, as transpose(0, 3, 1, 2) puts them"
    if first in _CHANNELS:
        yield (batch, middle, last, first), f"{_FIRST}, as transpose(0, 2, 3, 1) puts them"
    if first == 1:
        yield (batch, 3, middle, last), _GREY
    if last == 1:
        yield (batch, first, middle, 3), _GREY
        yield (batch, 3, first, middle), f"{_GREY}; {_LAST}"
    if first == 3:
        yield (batch, 1, middle, last), "it has 3 channels of colour, and the model wants grey"


def _furthest(
    shapes: list[Shape], port: Port, inputs: Mapping[Port, Symbol], network: Network
) -> Shape:
    """The first that the graph takes, or else the first that it traces most nodes for."""
    progress = {}
    for shape in shapes:
        trial = {**inputs, port: placeholder(Spec(shape, inputs[port].dtype), port.name)}
        start = next_serial()
        with suppress(Error):
            network.graph(trial)
            return shape
        progress[shape] = next_serial() - start
    return max(progress, key=progress.__getitem__)

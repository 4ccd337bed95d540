"""`Model.save`: chooses the inputs' shapes and free axes, and writes the graph as ONNX."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..._ir.composite import decomposed
from ..._ir.graph import Graph
from ..._ir.op import FLOAT32, Spec
from ..._ir.symbol import Symbol
from ..._native.errors import Error, ParameterError, ShapeError, UnsupportedError, blame
from ..._ops.arguments import integer, is_sequence
from ..._passes.pipeline import fold
from ..._runtime.guessing import Pattern, workable
from ..._runtime.network import Network, Port
from ..._tracing.elastic import elastic, settled
from ..._tracing.probing import General, Place, Prober
from .package import require_onnx

if TYPE_CHECKING:
    from ..._model import Model


def save(model: "Model", path: str | os.PathLike[str], shapes: object) -> None:
    require_onnx()
    try:
        if not isinstance(path, str | os.PathLike):
            raise ParameterError(f"path={path!r}, expected a string or a path")
        _save(model, Path(path), shapes)
    except Error as error:
        blame(error, "save")
        raise


def _save(model: "Model", path: Path, shapes: object) -> None:
    from .writer_file import write
    from .writer_model import Translation

    network, is_quantized = model._network, model._precision == "int8"
    history = [dict(signature) for signature in model._runner.signatures]
    latest = history[-1] if history else {}
    patterns = _patterns(model, shapes, latest)
    inputs = [port.name for port in patterns]

    def finish(outputs: Sequence[Symbol]) -> Sequence[Symbol]:
        if is_quantized:
            outputs = model._runner.lower_precision(fold(Graph((), tuple(outputs))).outputs)
        return decomposed(outputs)

    def translated(general: General) -> Translation:
        return Translation(general, inputs, network.outputs, network.params, is_quantized)

    def generalized(traced: Network, signature: Mapping[Port, Spec]) -> General:
        prober = Prober(traced, signature, finish)
        translated(prober.generalize())  # an operator that ONNX lacks is refused before any search
        return prober.generalize(*_free(signature, patterns), history, translated)

    general = None
    is_guess = not history and not any(given or port.shape for port, given in patterns.items())
    if is_guess and not is_quantized and (relaxed := elastic(network)):
        with suppress(Error):
            general = settled(generalized(relaxed, _signature(relaxed, patterns, {})))
    translation = translated(general or generalized(network, _signature(network, patterns, latest)))
    write(translation.model(), translation.initializers(), path)


def _patterns(model: "Model", shapes: object, latest: Mapping[Port, Spec]) -> dict[Port, Any]:
    """What `shapes` says of each input, or None."""
    shapes = {} if shapes is None else shapes
    if not isinstance(shapes, Mapping):
        raise ParameterError(f"shapes={shapes!r}, expected a dict from input names to shapes")
    names = list(dict.fromkeys([*model.inputs, *(port.name for port in latest)]))
    if unknown := [name for name in shapes if name not in names]:
        try:  # a function may have optional inputs
            ports = list(model._network.arrange((), dict.fromkeys([*names, *map(str, unknown)])))
        except ParameterError:
            raise ParameterError(f"shapes names {unknown}, but the inputs are {names}") from None
    else:
        ports = list(latest or model._network.inputs)
    for port in ports:
        if port.is_static:
            raise UnsupportedError(f"the values of input {port.name!r} decide the graph's shapes")
    return {p: _pattern(p.name, shapes[p.name]) if p.name in shapes else None for p in ports}


def _pattern(name: str, shape: object) -> Pattern:
    argument = f"shapes[{name!r}]"
    if not is_sequence(shape):
        raise ParameterError(f"{argument}={shape!r}, expected sizes, with None for a free axis")
    return [None if size is None else integer(argument, size, 0, within=shape) for size in shape]


def _signature(
    network: Network, patterns: Mapping[Port, Pattern | None], latest: Mapping[Port, Spec]
) -> dict[Port, Spec]:
    hinted = {port: port.shape if given is None else given for port, given in patterns.items()}
    # A file's own shape is only a hint, which a call may have proved too narrow.
    for choice in (hinted, patterns) if hinted != patterns else (patterns,):
        if (signature := workable(network, choice, latest)) is not None:
            return signature
    if all(given is not None and None not in given[1:] for given in patterns.values()):
        return {  # tracing these raises the error that says what is wrong with them
            port: Spec(tuple(1 if n is None else n for n in given or ()), port.accepts(FLOAT32))
            for port, given in patterns.items()
        }
    example = {port.name: (None, 3, 224, 224) for port in list(patterns)[:1]}
    raise ShapeError(
        f"found no shapes at which the graph takes inputs {[port.name for port in patterns]}. "
        f"Call the model once, or pass their sizes, as in shapes={example}"
    )


def _free(
    signature: Mapping[Port, Spec], patterns: Mapping[Port, Pattern | None]
) -> tuple[list[Place], list[Place]]:
    """The axes that must be free, and those that may be, with the batch first."""
    required, optional = [], []
    for position, (port, spec) in enumerate(signature.items()):
        for axis in range(spec.ndim):
            if (given := patterns[port]) is not None:
                required += [(position, axis)] * (given[axis] is None)
            elif axis != 1 or (port.shape and port.shape[1:2] == (None,)):
                optional.append((position, axis))
    return required, sorted(optional, key=lambda place: place[1])

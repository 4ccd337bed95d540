"""The model that a command names, and the shapes of its inputs."""

import math
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._control import set_num_threads
from .._ir import dtypes
from .._ir.op import FLOAT32, Data
from .._loading import load
from .._model import Model
from .._native.errors import ParameterError, printable
from .._runtime.guessing import Pattern, workable
from .._runtime.network import Port
from .console import note

_MOST_ELEMENTS, _MOST_UNASKED_ELEMENTS = 1 << 32, 1 << 28
_IMAGE = 1, 3, 224, 224


def open_model(options: Namespace) -> Model:
    if options.threads:
        set_num_threads(options.threads)
    precision = getattr(options, "precision", "float32")
    return load(options.model, options.params, outputs=options.outputs, precision=precision)


def model_files(options: Namespace) -> list[Path]:
    return [Path(file) for file in (options.model, options.params) if file]


def with_shapes(ports: Sequence[Port], options: Namespace) -> list[Port]:
    """The inputs, with each `--shape` in place of what the file says."""
    names = [port.name for port in ports]
    shapes = {name: shape for name, shape in options.shape if name}
    unnamed = [shape for name, shape in options.shape if not name]
    others = [name for name in names if name not in shapes]
    if unknown := sorted(shapes.keys() - names):
        raise ParameterError(f"--shape names {unknown[0]!r}, but the model's inputs are {names}")
    if len(unnamed) > len(others):
        raise ParameterError(f"--shape is given more often than the model has inputs: {names}")
    shapes.update(zip(others, unnamed))
    return [port._replace(shape=shapes.get(port.name, port.shape)) for port in ports]


def random_inputs(model: Model, options: Namespace) -> dict[str, Data]:
    """Sizes that neither `--shape` nor the file gives are guessed, and the guess is shown."""
    rng, arrays = np.random.default_rng(0), {}
    ports = with_shapes(model._network.inputs, options)
    for port, shape in zip(ports, _shapes(model, ports)):
        most = _MOST_UNASKED_ELEMENTS if port in model._network.inputs else _MOST_ELEMENTS
        if math.prod(shape) > most:
            raise ParameterError(
                f"input {port.name!r} of shape {shape} is too large to make up: the limit is "
                f"{most:,} elements"
            )
        dtype = port.accepts(FLOAT32)
        values = rng.random(shape, np.float32)
        arrays[port.name] = (values if dtypes.is_floating(dtype) else 2 * values).astype(dtype)
    return arrays


def _shapes(model: Model, ports: list[Port]) -> list[tuple[int, ...]]:
    if all(port.shape is not None and None not in port.shape for port in ports):
        return [tuple(size or 0 for size in port.shape or ()) for port in ports]
    patterns: dict[Port, Pattern | None] = {port: port.shape for port in ports}
    if (specs := workable(model._network, patterns, {})) is None:
        raise ParameterError(_asking_for_shapes(ports))
    singles = {
        port: (1, *spec.shape[1:])
        if port.shape is None or port.shape[:1] == (None,)
        else spec.shape
        for port, spec in specs.items()
    }
    shapes = [spec.shape for spec in (workable(model._network, singles, {}) or specs).values()]
    flags = " ".join(f"--shape {p.name}={','.join(map(str, s))}" for p, s in zip(ports, shapes))
    note(f"assuming {printable(flags)}")
    return shapes


def _asking_for_shapes(ports: list[Port]) -> str:
    flags = [
        f"--shape {port.name}={','.join(str(size or '?') for size in port.shape or _IMAGE)}"
        for port in ports
        if port.shape is None or None in port.shape
    ]
    hint = printable(" ".join(flags))
    ending = ", with a size for each ?" if "?" in hint else ""
    return f"the file does not give its inputs' shapes; add, say, {hint}{ending}"


def results_of(model: Model, inputs: dict[str, Data]) -> list[Data]:
    results = model(**inputs)
    return [y.to_numpy() for y in (results if isinstance(results, tuple) else [results])]


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "(no shape stored)"
    return printable(f"({', '.join('?' if size is None else str(size) for size in shape)})")

"""The model that a command names, and the shapes of its inputs."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from .._control import set_num_threads
from .._ir.op import Data
from .._loading import load
from .._model import Model
from .._native.errors import ParameterError, listed, printable
from .._runtime.network import Port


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
        raise ParameterError(
            f"--shape names {unknown[0]!r}, but the model's inputs are {listed(names)}"
        )
    if len(unnamed) > len(others):
        raise ParameterError(
            f"--shape is given more often than the model has inputs: {listed(names)}"
        )
    shapes.update(zip(others, unnamed))
    return [port._replace(shape=shapes.get(port.name, port.shape)) for port in ports]


def results_of(model: Model, inputs: dict[str, Data]) -> list[Data]:
    results = model({name: inputs[name] for name in model.inputs})
    return [y.to_numpy() for y in (results if isinstance(results, tuple) else [results])]


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "(no shape stored)"
    return printable(f"({', '.join('?' if size is None else str(size) for size in shape)})")

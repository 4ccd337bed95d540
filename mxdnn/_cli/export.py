"""`mxdnn convert`, and the check of a file that was written."""

from argparse import Namespace
from itertools import repeat

import numpy as np

from .._ir.op import Data
from .._loading import load
from .._model import Model
from .._native.errors import CheckError, ParameterError, printable
from .._runtime.network import Port
from .console import show
from .destination import staged
from .models import model_files, open_model, results_of, shape_text, with_shapes
from .run import call
from .samples import Sample, Samples

_TOLERANCE = 1e-4


def convert(options: Namespace) -> None:
    """write a model as ONNX, then load that back and compare the outputs"""
    model = open_model(options)
    samples = Samples(model, options, makes_up=True)
    with staged(options.out, [".onnx"], [*samples.paths, *model_files(options)]) as scratch:
        sample = samples.first()
        inputs = sample.arrays
        shapes = {name: x.shape for name, x in inputs.items()} if options.fixed else None
        expected = repeatable_results(model, sample)
        model.save(scratch, shapes=shapes)
        written = load(scratch)
        told = [
            port._replace(shape=inputs[port.name].shape) if port.name in sample.from_files else port
            for port in with_shapes(model._network.inputs, options)
        ]
        _refuse_fixed_guesses(told, written, inputs, options.fixed)
        differences = check_written(written, inputs, expected, _TOLERANCE)
    show(f"wrote {options.out}", *input_lines(written))
    for name, difference in zip(written.outputs, differences):
        if difference is None:
            show(f"  output {name}: not checked, as it is random")
        else:
            show(f"  output {name}: checked, differs by {difference:.2g} of its largest value")


def _refuse_fixed_guesses(
    ports: list[Port], written: Model, inputs: dict[str, Data], is_fixed: bool
) -> None:
    """Several sizes may fit a graph that takes only one, so a guess must not be kept."""
    declared = {port.name: port.shape for port in ports}
    for port in written._network.inputs:
        name, shape = port.name, port.shape or ()
        sizes = list(enumerate(zip(declared[name] or repeat(None), shape)))
        # The batch may be guessed, and so may the channels of an input whose file has no shape.
        guessed = sizes[2:] if declared[name] is None or is_fixed else sizes[1:]
        if axes := [axis for axis, (told, kept) in guessed if told is None and kept is not None]:
            fitting = (
                used if kept is None else kept for kept, used in zip(shape, inputs[name].shape)
            )
            raise ParameterError(
                f"axis {axes[0]} of input {name!r} cannot be left free, and the file does not "
                "store its size; give the trained size with --shape. One that fits is "
                f"--shape {printable(name)}={','.join(map(str, fitting))}"
            )


def repeatable_results(model: Model, sample: Sample) -> list[Data | None]:
    """None for an output that differs from call to call."""
    pairs = zip(call(model, sample), call(model, sample))
    return [None if _difference(first, second) else first for first, second in pairs]


def check_written(
    written: Model, inputs: dict[str, Data], expected: list[Data | None], tolerance: float
) -> list[float | None]:
    """Each output's difference, relative to its largest value."""
    results = results_of(written, inputs)
    differences = [
        None if y is None else _difference(got, y) for got, y in zip(results, expected, strict=True)
    ]
    for name, difference in zip(written.outputs, differences):
        if difference is not None and not difference <= tolerance:
            raise CheckError(
                f"nothing was written: loaded back, output {name!r} differs by {difference:.2g} "
                f"of its largest value, and {tolerance:g} is allowed"
            )
    return differences


def input_lines(model: Model) -> list[str]:
    return [f"  input {port.name}: {shape_text(port.shape)}" for port in model._network.inputs]


def _difference(got: Data, expected: Data) -> float:
    if got.shape != expected.shape:
        return np.inf
    got, expected = got.astype(float), expected.astype(float)
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    largest = np.abs(expected[finite]).max(initial=0) or 1
    return float(np.abs(got[finite] - expected[finite]).max(initial=0) / largest)

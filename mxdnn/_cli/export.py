"""`mxdnn convert` and `mxdnn quantize`, which write ONNX and check what they wrote."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import repeat

import numpy as np

from .._ir.op import Data
from .._loading import load
from .._model import Model
from .._model import quantize as quantize_model
from .._native.errors import CheckError, ParameterError
from .._runtime.network import Port
from .console import show
from .destination import staged
from .models import model_files, open_model, random_inputs, results_of, shape_text, with_shapes
from .progress import Progress
from .run import call
from .samples import Samples

_TOLERANCE = 1e-4
_INT8_TOLERANCE = 0.05
"""A value near the middle of two levels may be rounded either way, and the change then spreads."""


def convert(options: Namespace) -> None:
    """write a model as ONNX, then load that back and compare the outputs"""
    with staged(options.out, [".onnx"], model_files(options)) as scratch:
        model = open_model(options)
        inputs = random_inputs(model, options)
        shapes = {name: x.shape for name, x in inputs.items()} if options.fixed else None
        expected = results_of(model, inputs)
        model.save(scratch, shapes=shapes)
        written = load(scratch)
        _refuse_fixed_guesses(with_shapes(model._network.inputs, options), written, options.fixed)
        report = _check(written, inputs, expected, _TOLERANCE)
    show(f"wrote {options.out}", *report)


def quantize(options: Namespace) -> None:
    """calibrate on typical inputs, and write an int8 model as ONNX"""
    model = open_model(options)
    samples = Samples(model._network.inputs, options)
    with staged(options.out, [".onnx"], [*samples.paths, *model_files(options)]) as scratch:
        first = next(iter(samples))
        call(model, first)  # its errors name the file
        with closing(Progress("calibrating", len(samples.paths))) as progress:
            batches = _batches(model, samples, progress)
            quantized = quantize_model(model, batches, exclude=options.exclude)
        expected = call(quantized, first)
        quantized.save(scratch)
        report = _check(load(scratch), first.arrays, expected, _INT8_TOLERANCE)
    show(*str(quantized.report).split("\n"), "", f"wrote {options.out}", *report)


def _batches(
    model: Model, samples: Samples, progress: Progress
) -> Iterator[Data | tuple[Data, ...]]:
    for sample in samples:
        arrays = tuple(sample.arrays[name] for name in model.inputs)
        yield arrays[0] if len(arrays) == 1 else arrays
        progress.show(samples.files_read)


def _refuse_fixed_guesses(ports: list[Port], written: Model, is_fixed: bool) -> None:
    """Several sizes may fit a graph that takes only one, so a guess must not be kept."""
    declared = {port.name: port.shape for port in ports}
    for port in written._network.inputs:
        name, shape = port.name, port.shape
        sizes = list(zip(declared[name] or repeat(None), shape or ()))
        # The batch may be guessed, and so may the channels of an input whose file has no shape.
        guessed = sizes[2:] if declared[name] is None or is_fixed else sizes[1:]
        if any(told is None and kept is not None for told, kept in guessed):
            raise ParameterError(
                f"the size of input {name!r} cannot be left free, and the file does not store it; "
                f"give the trained size with --shape. One that fits is {shape_text(shape)}"
            )


def _check(
    written: Model, inputs: dict[str, Data], expected: list[Data], tolerance: float
) -> list[str]:
    results = results_of(written, {name: inputs[name] for name in written.inputs})
    differences = [_difference(*pair) for pair in zip(results, expected, strict=True)]
    for name, difference in zip(written.outputs, differences):
        if not difference <= tolerance:
            raise CheckError(
                f"nothing was written: loaded back, output {name!r} differs by {difference:.2g} "
                f"of its largest value, and {tolerance:g} is allowed"
            )
    lines = [f"  input {port.name}: {shape_text(port.shape)}" for port in written._network.inputs]
    lines += [
        f"  output {name}: checked, differs by {difference:.2g} of its largest value"
        for name, difference in zip(written.outputs, differences)
    ]
    return lines


def _difference(got: Data, expected: Data) -> float:
    if got.shape != expected.shape:
        return np.inf
    got, expected = got.astype(float), expected.astype(float)
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    largest = np.abs(expected[finite]).max(initial=0) or 1
    return float(np.abs(got[finite] - expected[finite]).max(initial=0) / largest)

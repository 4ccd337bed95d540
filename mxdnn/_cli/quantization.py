"""`mxdnn quantize`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from .._control import get_num_threads
from .._ir.op import Data
from .._loading import load
from .._model import Model
from .._model import quantize as quantize_model
from .accuracy import deviations
from .console import counted, show
from .destination import staged
from .export import check_written, input_lines
from .models import model_files, open_model
from .progress import Progress
from .run import call
from .samples import Samples
from .timing import medians, milliseconds

_SECONDS = 0.5
_TOLERANCE = 0.05
"""A value near the middle of two levels may be rounded either way, and the change then spreads."""


def quantize(options: Namespace) -> None:
    """write an int8 model as ONNX, and tell its error and its speed-up"""
    model, samples_given = open_model(options), bool(options.inputs)
    samples = Samples(model, options, makes_up=not samples_given)
    with staged(options.out, [".onnx"], [*samples.paths, *model_files(options)]) as scratch:
        if samples_given:
            quantized = calibrated(model, samples, options.exclude)
        else:
            call(model, samples.first())  # which tells the shapes, where the file does not
            quantized = quantize_model(model, exclude=options.exclude)
        quantized.save(scratch)
        written, first = load(scratch), samples.first()
        check_written(written, first.arrays, call(quantized, first), _TOLERANCE)
        verdict = _verdict(model, written, samples)
    if samples_given:
        show(*str(quantized.report).split("\n"), "")
        layers = f"{int8_layers(quantized)} of {counted(len(quantized.report), 'layer')} in int8"
        basis = f"the {counted(samples.count, 'input')} that calibrated it"
    else:
        layers = "only its fully connected layers in int8; convolutions need INPUTs"
        basis = "random inputs, so real ones may lose more or less"
    show(f"wrote {options.out}, with {layers}", *input_lines(written), "")
    show(f"int8 against float32, on {basis}:", *verdict)


def calibrated(model: Model, samples: Samples, exclude: Sequence[str]) -> Model:
    def batches() -> Iterator[dict[str, Data]]:
        for sample in samples:
            yield sample.arrays
            progress.show(max(samples.files_read, 1))

    call(model, samples.first())  # its errors name the file
    with closing(Progress("calibrating", max(len(samples.paths), 1))) as progress:
        return quantize_model(model, batches(), exclude=exclude)


def int8_layers(quantized: Model) -> int:
    return sum(layer.precision != "float32" for layer in quantized.report)


def _verdict(exact: Model, written: Model, samples: Samples) -> list[str]:
    """It judges the file as it will be used: loaded back."""
    (outputs,) = deviations(exact, [written], samples)
    arrays = samples.first().arrays
    calls = [partial(model, {x: arrays[x] for x in model.inputs}) for model in (exact, written)]
    before, after = medians(calls, None, _SECONDS)
    return [
        *(f"  output {output}" for output in outputs),
        f"  speed-up {before / after:.2f}x{', which is slower' * (after > before)}: "
        f"{milliseconds(before)} to {milliseconds(after)} "
        f"on {counted(get_num_threads(), 'thread')}",
    ]

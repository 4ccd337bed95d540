"""`mxdnn quantize`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from .._control import get_num_threads, profile
from .._ir.op import Data
from .._loading import load
from .._model import Model
from .._model import quantize as quantize_model
from .._native.errors import ParameterError
from .accuracy import deviations
from .console import counted, show
from .destination import staged
from .export import check_written, input_lines, repeatable_results
from .models import model_files, open_model
from .progress import Progress
from .run import call
from .samples import Sample, Samples
from .timing import medians, milliseconds

_SECONDS = 0.5
_UNJUDGED = "random inputs (for the error on real ones, give them with --dynamic)"
_TOLERANCE = 0.05
"""A value near the middle of two levels may be rounded either way, and the change then spreads."""


def quantize(options: Namespace) -> None:
    """write an int8 model as ONNX, and tell its error and its speed-up"""
    model, is_dynamic = open_model(options), options.dynamic or not options.inputs
    samples = Samples(model, options, makes_up=not options.inputs)
    with staged(options.out, [".onnx"], [*samples.paths, *model_files(options)]) as scratch:
        if not is_dynamic:
            quantized = calibrated(model, samples, options.exclude)
        elif found := dynamic(model, samples.first(), options.exclude):
            quantized = found
        else:
            raise ParameterError(
                "dynamic int8 takes fully connected layers in float32, and the model has none "
                "left. To quantise convolutions, give typical INPUTs without --dynamic"
            )
        quantized.save(scratch)
        written, first = load(scratch), samples.first()
        expected = repeatable_results(quantized, first)
        check_written(written, first.arrays, expected, _TOLERANCE)
        verdict = _verdict(model, written, samples, [y is None for y in expected])
    if not is_dynamic:
        show(*str(quantized.report).split("\n"), "")
        layers = f"{int8_layers(quantized)} of {counted(len(quantized.report), 'layer')} in int8"
        basis = f"the {counted(samples.count, 'input')} that calibrated it"
    else:
        layers = "its fully connected layers in dynamic int8"
        basis = counted(samples.count, "input") if options.inputs else _UNJUDGED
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


def dynamic(model: Model, sample: Sample, exclude: Sequence[str]) -> Model | None:
    """None if no layer would change."""
    call(model, sample)  # which tells the shapes, where the file does not
    quantized = quantize_model(model, exclude=exclude)
    kernels = []
    for each in model, quantized:
        call(each, sample)  # the first also packs weights
        with profile() as recorded:
            call(each, sample)
        kernels.append([step.impl for step in recorded.steps if step.op == "fully_connected"])
    return None if kernels[0] == kernels[1] else quantized


def int8_layers(quantized: Model) -> int:
    return sum(layer.precision != "float32" for layer in quantized.report)


def _verdict(
    exact: Model, written: Model, samples: Samples, are_random: Sequence[bool]
) -> list[str]:
    """It judges the file as it will be used: loaded back."""
    (outputs,) = deviations(exact, [written], samples)
    arrays = samples.first().arrays
    calls = [partial(model, {x: arrays[x] for x in model.inputs}) for model in (exact, written)]
    before, after = medians(calls, None, _SECONDS)
    return [
        *(
            f"  output {output.name}: not judged, as it is random"
            if is_random
            else f"  output {output}"
            for output, is_random in zip(outputs, are_random)
        ),
        f"  speed-up {before / after:.2f}x{', which is slower' * (after > before)}: "
        f"{milliseconds(before)} to {milliseconds(after)} "
        f"on {counted(get_num_threads(), 'thread')}",
    ]

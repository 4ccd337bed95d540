"""`mxdnn bench --compare`: the speed, error and memory of each precision."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

from .._control import clear_caches, get_num_threads
from .._model import Model
from .._native.buffer import held_bytes
from .._native.cpu_info import CPU
from .._native.errors import ParameterError
from .accuracy import Deviation, deviations, percent
from .console import counted, show, table
from .export import repeatable_results
from .models import open_model
from .quantization import calibrated, dynamic, int8_layers
from .samples import Samples
from .timing import medians

_SECONDS = 1.0
_IS_NATIVE = {"int16": CPU.int16_is_faster, "bfloat16": CPU.multiplies_bfloat16}


def compare_precisions(options: Namespace) -> None:
    if not options.inputs:
        raise ParameterError("--compare needs typical inputs, to calibrate on and to judge errors")
    exact = open_model(options)
    samples = Samples(exact, options)
    first = samples.first()
    lower = {name: Model(exact._network, name) for name, is_on in _IS_NATIVE.items() if is_on}
    remarks = [
        f"{name} is left out: on this CPU ({CPU.isa}) it would run as float32."
        for name in _IS_NATIVE
        if name not in lower
    ]
    if int8_layers(quantized := calibrated(exact, samples, ())):
        lower["int8"] = quantized
        remarks.append("int8 was calibrated on the same inputs, so others may lose more.")
    else:
        remarks.append("int8 is left out: the model has no layer to quantise.")
    if by_rows := dynamic(exact, first, ()):
        lower["int8-dynamic"] = by_rows
    if any(y is None for y in repeatable_results(exact, first)):
        remarks.append("The model draws random numbers, so its errors include their spread.")

    found = deviations(exact, [*lower.values()], samples)
    calls = [partial(model, first.arrays) for model in (exact, *lower.values())]
    memory = [_bytes_held_by(call) for call in calls]
    times = medians(calls, options.runs, _SECONDS)

    rows = [("precision", "ms", "speed-up", "memory MB", "error", "same top-1")]
    judged = [("reference", ""), *((_worst(outputs), _agreement(outputs)) for outputs in found)]
    for name, seconds, size, cells in zip(["float32", *lower], times, memory, judged):
        speed = f"{1e3 * seconds:.3f}", f"{times[0] / seconds:.2f}x"
        rows.append((name, *speed, f"{size / 1e6:.1f}", *cells))
    shown = len(rows[0]) - (not any(row[-1] for row in rows[1:]))
    parameters = sum(array.size * array.dtype.itemsize for array in exact.params.values())
    show(
        *table([row[:shown] for row in rows], "<>>>>>"),
        "",
        f"Times are medians for {first.description}, on {counted(get_num_threads(), 'thread')}.",
        f"Memory is packed weights and buffers, besides {parameters / 1e6:.1f} MB of parameters.",
        f"Errors are relative root mean squares over {counted(samples.count, 'input')}, "
        "of the worst output.",
        *remarks,
    )


def _bytes_held_by(call: Callable[[], object]) -> int:
    clear_caches()
    call()
    return sum(held_bytes())


def _worst(outputs: Sequence[Deviation]) -> str:
    if any(output.reshaped for output in outputs):
        return "other shapes"
    errors = [output.error for output in outputs if output.signal or output.noise]
    return percent(max(errors)) if errors else "not judged"


def _agreement(outputs: Sequence[Deviation]) -> str:
    ranked = (output for output in outputs if output.rows and output.signal)
    worst = min(ranked, key=lambda output: output.rows_with_same_best / output.rows, default=None)
    return f"{worst.rows_with_same_best} of {worst.rows}" if worst else ""

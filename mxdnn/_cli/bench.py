"""`mxdnn bench`."""

import statistics
from argparse import Namespace
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from time import perf_counter

from .._control import get_num_threads
from .._native.errors import ParameterError
from .compare import compare_precisions
from .console import counted, show
from .destination import staged
from .models import model_files, open_model
from .profiles import fastest_profile, totals_by_operator, write_trace
from .run import blaming
from .samples import Samples
from .timing import milliseconds, timings, warm_timings

_SECONDS = 2.0


def bench(options: Namespace) -> None:
    """time a model, in all and by operator, or compare its precisions"""
    if options.compare:
        if options.steps or options.trace or options.precision != "float32":
            raise ParameterError(
                "--compare runs every precision; leave out --precision, --steps and --trace"
            )
        compare_precisions(options)
        return

    start = perf_counter()
    model = open_model(options)
    loading = perf_counter() - start
    samples = Samples(model, options, makes_up=True)
    sources = [*samples.paths, *model_files(options)]
    with staged(options.trace, [".json"], sources) if options.trace else nullcontext() as trace:
        sample = samples.first()
        call = partial(model, sample.arrays)
        with blaming(sample):
            (first,) = timings(call, 1)
        times = sorted(warm_timings(call, options.runs, _SECONDS))
        recorded = fastest_profile(call)
        if trace:
            write_trace(recorded, Path(options.model).name, trace)

    median, slow = statistics.median(times), times[len(times) * 9 // 10]
    batch = next((len(x) for x in sample.arrays.values() if x.ndim), 1)
    show(*totals_by_operator(recorded), "")
    if options.steps:
        show(*str(recorded).split("\n"), "")
    facts = {
        "inputs": sample.description,
        "precision": options.precision,
        "threads": get_num_threads(),
        "load": milliseconds(loading),
        "first call": f"{milliseconds(first)}, with planning",
        "latency": f"{milliseconds(median)} median, {milliseconds(times[0])} best, "
        f"{milliseconds(slow)} 90th percentile, of {counted(len(times), 'call')}",
        "throughput": f"{batch / median:,.1f} samples/s",
    }
    show(*(f"{name:<12}{value}" for name, value in facts.items()))
    if options.trace:
        show(f"wrote {options.trace}, which Perfetto opens")

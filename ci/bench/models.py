"""The `models` suite: whole networks from NumPy to NumPy, beside other runtimes."""

from argparse import Namespace
from functools import partial

import contest


def run(options: Namespace) -> list[dict]:
    measure = partial(contest.race_runtimes, options=options)
    results = []
    for batch in options.batch or [1]:
        results += contest.by_group(options, f"Batch {batch}", "the fastest peer", measure, batch)
    if options.chart and results:
        import chart

        chart.draw(results, f"{options.precision}; {options.machine}", options.chart)
    return results

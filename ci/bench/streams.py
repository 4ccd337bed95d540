"""The `streams` suite: inputs whose sizes keep changing, beside ONNX Runtime."""

import re
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import catalog
import files
import samples
import streamers
from report import LABELS, print_table, relative_error, require_close
from samples import Feed
from streamers import Loader
from timing import paired_ratio, stolen_share
from worker import run_afresh

TOLERANCE = 1e-3
"""The detector's sigmoid is steep at the edges of text, which magnifies rounding."""
REFERENCE, OTHER = LABELS["onnxruntime"], "the other mxdnn"

LENGTHS, MANY_LENGTHS = range(5, 69), range(5, 505)
FRAMES = range(16, 80)
SENTENCES, PAGES, UTTERANCES, NEW_SIZES = 200, 100, 30, 24
PAGE_SIZES = list(product(range(224, 449, 32), repeat=2))


def shuffled(sizes: Iterable, count: int | None = None) -> list:
    """Each size once, then repeats of random ones up to `count`, all in a random order."""
    rng, sizes = np.random.default_rng(0), list(sizes)
    repeats = rng.integers(len(sizes), size=(count or len(sizes)) - len(sizes))
    return [sizes[n] for n in rng.permutation([*range(len(sizes)), *repeats])]


def sentences(lengths: Iterable[int]) -> list[Feed]:
    rng = np.random.default_rng(0)
    return [samples.sentence(length, rng) for length in lengths]


def pages(sizes: Iterable[tuple[int, int]]) -> list[Feed]:
    rng = np.random.default_rng(0)
    return [{"image": samples.page(*size, rng)} for size in sizes]


def spectrograms(lengths: Iterable[int]) -> list[Feed]:
    rng = np.random.default_rng(0)
    return [{"x": rng.standard_normal((1, 80, frames), np.float32)} for frames in lengths]


def detector() -> Path:
    return catalog.corpus() / "onnx/ppocr_det/model.onnx"


class Trial(NamedTuple):
    title: str
    model: Callable[[], Path]
    measurement: Callable[[Loader], streamers.Measured]
    is_repeated: bool = True


def trials() -> Iterator[Trial]:
    lengths, minilm, vocoder = shuffled(LENGTHS), catalog.minilm, partial(files.made, "vocoder")
    feeds = sentences(lengths[: NEW_SIZES + 1])
    yield Trial("New sizes, MiniLM", minilm, partial(streamers.new_sizes, feeds))
    feeds = sentences(shuffled(LENGTHS, SENTENCES))
    title = f"From the file through {SENTENCES} sentences, MiniLM"
    yield Trial(title, minilm, partial(streamers.from_file, feeds))
    if catalog.corpus():
        feeds = pages(shuffled(PAGE_SIZES)[: NEW_SIZES + 1])
        yield Trial("New sizes, ppocr_det", detector, partial(streamers.new_sizes, feeds))
        feeds = pages(shuffled(PAGE_SIZES, PAGES))
        title = f"From the file through {PAGES} pages, ppocr_det"
        yield Trial(title, detector, partial(streamers.from_file, feeds))
    else:
        print("\nppocr_det is left out, as MXDNN_CORPUS is unset.")
    feeds = spectrograms(shuffled(FRAMES)[:UTTERANCES])
    title = f"From the file through {UTTERANCES} utterances, vocoder"
    yield Trial(title, vocoder, partial(streamers.from_file, feeds))
    measurement = partial(streamers.peak_memory, sentences(lengths[:20]))
    yield Trial("Memory after 20 lengths, MiniLM", minilm, measurement, is_repeated=False)
    others = sentences(length for length in lengths if length != 32)
    measurement = partial(streamers.neighbours, *sentences([32]), others[:8], others[8:])
    yield Trial("Latency beside a neighbour, MiniLM", minilm, measurement)
    measurement = partial(streamers.passes, sentences(shuffled(MANY_LENGTHS)))
    title = f"Passes over {len(MANY_LENGTHS)} lengths, MiniLM"
    yield Trial(title, minilm, measurement, is_repeated=False)


def measure(trial: Trial, options: Namespace) -> dict[str, dict[str, float]]:
    """Each contender's median figures, over rounds in which they take turns to go first."""
    contenders = {REFERENCE: ("onnxruntime", None), "mxdnn": ("mxdnn", None)}
    if options.against:
        contenders[OTHER] = "mxdnn", options.against
    names, expected = list(contenders), None
    rounds, errors = {name: [] for name in names}, dict.fromkeys(names, 0.0)
    for number in range(options.rounds if trial.is_repeated else 1):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            runtime, python = contenders[name]
            load = Loader(runtime, trial.model(), options.threads)
            figures, outputs = run_afresh(partial(trial.measurement, load), python)
            expected = expected or outputs
            error = relative_error(outputs, expected)
            require_close(f"{trial.title} in {name}", error, TOLERANCE)
            errors[name] = max(errors[name], error)
            rounds[name].append(figures)
    results = {
        name: {key: statistics.median(one[key] for one in figures) for key in figures[0]}
        for name, figures in rounds.items()
    }
    for name, result in results.items():
        if "seconds" in result:
            times = ([one["seconds"] for one in rounds[side]] for side in (REFERENCE, name))
            result[f"speed against {REFERENCE}"] = paired_ratio(*times)
        result["error"] = errors[name]
    return results


def show(title: str, results: dict[str, dict[str, float]]) -> None:
    rows = [
        [key, *(format(one[key], ".1e" if key == "error" else ".2f") for one in results.values())]
        for key in results[REFERENCE]
    ]
    print_table(title, ["", *results], rows)


def run(options: Namespace) -> dict[str, dict]:
    results = {}
    for trial in trials():
        if re.search(options.match, trial.title):
            with stolen_share() as steal:
                results[trial.title] = measure(trial, options)
            show(f"{trial.title}; steal {steal():.0%}", results[trial.title])
    return results

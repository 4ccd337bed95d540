"""The `streams` suite: inputs whose sizes keep changing, beside ONNX Runtime."""

import os
import re
import statistics
import string
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

import streamers
from report import LABELS, print_table, relative_error, require_close
from streamers import Feed, Loader
from worker import run_afresh

TOLERANCE = 1e-3
"""The detector's sigmoid is steep at the edges of text, which magnifies rounding."""
REFERENCE, OTHER = LABELS["onnxruntime"], "the other mxdnn"

LENGTHS, MANY_LENGTHS = range(5, 69), range(5, 505)
SENTENCES, PAGES, NEW_SIZES = 200, 100, 24
PAGE_SIZES = list(product(range(224, 449, 32), repeat=2))


def shuffled(sizes: Iterable, count: int | None = None) -> list:
    """Each size once, then repeats of random ones up to `count`, all in a random order."""
    rng, sizes = np.random.default_rng(0), list(sizes)
    repeats = rng.integers(len(sizes), size=(count or len(sizes)) - len(sizes))
    return [sizes[n] for n in rng.permutation([*range(len(sizes)), *repeats])]


def sentences(lengths: Iterable[int]) -> list[Feed]:
    """Random words of BERT's vocabulary, between its marks for the start and the end."""
    rng = np.random.default_rng(0)
    tokens = (np.array([[101, *rng.integers(2000, 20000, n - 2), 102]]) for n in lengths)
    return [
        {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}
        for x in tokens
    ]


def pages(sizes: Iterable[tuple[int, int]]) -> list[Feed]:
    """Lines of made-up words, since the detector's output for noise is zero."""
    rng, font = np.random.default_rng(0), ImageFont.load_default(20)

    def word() -> str:
        return "".join(rng.choice(list(string.ascii_lowercase), rng.integers(2, 9)))

    def page(height: int, width: int) -> np.ndarray:
        image = Image.new("RGB", (width, height), "white")
        for top in range(12, height - 30, 40):
            line = " ".join(word() for _ in range(width // 70))
            ImageDraw.Draw(image).text((12, top), line, "black", font)
        return np.asarray(image, np.float32).transpose(2, 0, 1)[None].copy() / 64 - 2

    return [{"image": page(*size)} for size in sizes]


@cache
def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def detector() -> Path:
    return Path(os.environ["MXDNN_CORPUS"], "onnx/ppocr_det/model.onnx")


class Trial(NamedTuple):
    title: str
    model: Callable[[], Path]
    measurement: Callable[[Loader], streamers.Measured]
    is_repeated: bool = True


def trials() -> Iterator[Trial]:
    lengths = shuffled(LENGTHS)
    feeds = sentences(lengths[: NEW_SIZES + 1])
    yield Trial("New sizes, MiniLM", minilm, partial(streamers.new_sizes, feeds))
    feeds = sentences(shuffled(LENGTHS, SENTENCES))
    title = f"From the file through {SENTENCES} sentences, MiniLM"
    yield Trial(title, minilm, partial(streamers.from_file, feeds))
    if "MXDNN_CORPUS" in os.environ:
        feeds = pages(shuffled(PAGE_SIZES)[: NEW_SIZES + 1])
        yield Trial("New sizes, ppocr_det", detector, partial(streamers.new_sizes, feeds))
        feeds = pages(shuffled(PAGE_SIZES, PAGES))
        title = f"From the file through {PAGES} pages, ppocr_det"
        yield Trial(title, detector, partial(streamers.from_file, feeds))
    else:
        print("\nppocr_det is left out, as MXDNN_CORPUS is unset.")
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
            result[f"speed against {REFERENCE}"] = results[REFERENCE]["seconds"] / result["seconds"]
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
            results[trial.title] = measure(trial, options)
            show(trial.title, results[trial.title])
    return results

"""The `uncalibrated` suite: what int16 and dynamic int8 cost trained networks on real inputs."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import accuracy
import catalog
import contest
import runtimes
from report import label, print_table
from runtimes import Job
from samples import Feed

INPUTS, MOST_TOKENS = 200, 128
MOST_ERROR, LEAST_AGREEMENT = 1e-3, 0.99
"""In int16."""
MODELS = "resnet50", "minilm", "dinov2", "distilbert"


def passages() -> Iterator[Feed]:
    """Paragraphs of Python's reference manual, in the vocabulary that both text models have."""
    tokenizer = Tokenizer.from_file(hf_hub_download(catalog.MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    paragraphs = (text for topic in topics.values() for text in topic.split("\n\n"))
    prose = sorted({text for text in paragraphs if re.fullmatch(r"[A-Z].{30,}\.", text, re.S)})
    for text in np.random.default_rng(0).choice(prose, INPUTS, replace=False):
        ids = np.array([tokenizer.encode(str(text)).ids])
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def job_and_feeds(name: str) -> tuple[Job, list[Feed]]:
    if name == "resnet50":
        job = accuracy.trained_job(50)
    else:
        job = catalog.job("minilm-16" if name == "minilm" else name, 1)
    if "input_ids" in job.feed:
        feeds = [{key: feed[key] for key in job.feed} for feed in passages()]
    else:
        images = accuracy.crops(accuracy.FOR_TESTING + accuracy.FOR_CALIBRATION, INPUTS)
        feeds = [dict.fromkeys(job.feed, image[None]) for image in images]
    return job, feeds


def outputs(load: Callable, job: Job, feeds: list[Feed], threads: int) -> list[np.ndarray]:
    job = job._replace(feed=dict(feeds[0]))
    call, results = load(job, threads), []
    for feed in feeds:
        job.feed.update(feed)
        results.append(np.array(call()[0]))
    return results


def compare(got: list[np.ndarray], exact: list[np.ndarray]) -> dict:
    """Each input's error is a Euclidean norm, relative to that of its float32 output."""
    errors = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(got, exact)]
    agreement = np.mean([a.argmax() == b.argmax() for a, b in zip(got, exact)])
    return {
        "mean": float(np.mean(errors)),
        "worst": float(np.max(errors)),
        "agreement": float(agreement) if exact[0].ndim == 2 else None,
    }


def measure(name: str, options: Namespace) -> Iterator[dict]:
    job, feeds = job_and_feeds(name)
    exact = outputs(runtimes.load_onnxruntime, job, feeds, options.threads)
    sides = [("mxdnn", job._replace(precision="int16"))]
    if job.name in catalog.TRANSFORMERS and options.precision != "int16":
        in_int8 = catalog.in_precision(job, "int8")
        sides += [(side, in_int8) for side in ("mxdnn", "onnxruntime") if side in options.runtime]
    for runtime, narrow in sides:
        (load,) = runtimes.loaders(runtime, narrow)
        row = compare(outputs(load, narrow, feeds, options.threads), exact)
        agrees = row["agreement"] is None or row["agreement"] >= LEAST_AGREEMENT
        if narrow.precision == "int16" and not (row["worst"] < MOST_ERROR and agrees):
            contest.note_fault(narrow, runtime, "misses int16's accuracy")
        yield {"model": name, "precision": narrow.precision, "runtime": runtime, **row}


def cells(row: dict) -> list[str]:
    agreement = "" if row["agreement"] is None else f"{row['agreement']:.1%}"
    errors = (f"{row[key]:.1e}" for key in ("mean", "worst"))
    return [label(row["model"]), row["precision"], label(row["runtime"]), *errors, agreement]


def run(options: Namespace) -> list[dict]:
    names = [name for name in MODELS if re.search(options.match, name)]
    rows = [row for name in names for row in measure(name, options)]
    print_table(
        f"Against ONNX Runtime in float32, on {INPUTS} inputs",
        ("model", "precision", "runtime", "mean error", "worst error", "top-1 agreement"),
        map(cells, rows),
    )
    return rows

"""The models that the benchmark runs, in groups, each with its file and its input."""

import json
import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import files
import mxdnn
import samples
from report import TOLERANCES
from runtimes import Job

STANDARD = "resnet18", "resnet50", "mobilenetv2", "unet"
FAMILIES = "efficientnet", "convnext", "yolo", "unet3d", "vocoder", "esrgan"
TRANSFORMERS = "minilm-16", "minilm-128", "distilbert", "dinov2", "whisper"
MXNET = "mobileface-v3", "lffd-head"
MINILM = "Xenova/all-MiniLM-L6-v2"

_MAGNIFIED = {
    "ppocr_det": 1e-3,  # its sigmoid is steep at the edges of text
    "retinaface_int8_qdq": TOLERANCES["int8"],
    "squeezenet_fp16": 1e-2,
    "winml_candy": 1e-3,  # ONNX Runtime's own result is 3e-4 from the one in float64
}


def corpus() -> Path | None:
    return Path(folder) if (folder := os.environ.get("MXDNN_CORPUS")) else None


def available(group: str) -> Sequence[str]:
    if group in ("corpus", "mxnet") and not corpus():
        return ()
    if group == "corpus":
        return sorted(path.parent.name for path in corpus().glob("onnx/*/model.onnx"))
    groups = {"standard": STANDARD, "families": FAMILIES, "transformers": TRANSFORMERS}
    return {**groups, "mxnet": MXNET}[group]


def chosen(options: Namespace, batch: int = 1) -> Iterator[tuple[str, list[Job]]]:
    """The groups that the options select, with their jobs."""
    for group in options.group:
        names = [name for name in available(group) if re.search(options.match, name)]
        if not available(group):
            print(f"\nThe group {group} is left out, as MXDNN_CORPUS is unset.")
        elif names and batch > 1 and group in ("corpus", "transformers"):
            print(f"\nThe group {group} runs at batch 1 only.")
        elif names and options.precision == "int8" and group not in ("standard", "transformers"):
            print(f"\nThe group {group} is left out, as it has no inputs to calibrate on.")
        elif names:
            yield group, [in_precision(job(name, batch), options.precision) for name in names]


def in_precision(job: Job, precision: str) -> Job:
    job = job._replace(precision=precision)
    if precision != "int8":
        return job
    if job.name.startswith("minilm"):
        return job._replace(onnx=minilm("model_quantized"))
    return files.dynamically_quantised(job) if job.name in TRANSFORMERS else files.quantised(job)


def tolerance(job: Job) -> float:
    return max(TOLERANCES[job.precision], _MAGNIFIED.get(job.name, 0))


def job(name: str, batch: int, *, for_peers: bool = True) -> Job:
    if name in samples.SHAPES:
        feed, path = {"x": samples.sample_input(name, batch)}, files.made(name)
        return Job(name, feed, path, path, files.state(name))
    if name in MXNET:
        return _checkpoint(name, batch, for_peers)
    feed, path = _transformer(name) if name in TRANSFORMERS else _public_file(name)
    return Job(name, feed, path, path)


@cache
def minilm(stem: str = "model") -> Path:
    return Path(hf_hub_download(MINILM, f"onnx/{stem}.onnx"))


def _transformer(name: str) -> tuple[samples.Feed, Path]:
    rng, free_axes = np.random.default_rng(0), {0: "batch"}
    match name.split("-"):
        case "minilm", length:
            return samples.sentence(int(length), rng), minilm()
        case ["distilbert"]:
            repository, feed = "distilbert/distilbert-base-uncased", samples.sentence(64, rng)
            del feed["token_type_ids"]
            free_axes[1] = "length"
        case ["dinov2"]:
            image = samples.in_range((1, 3, 224, 224), "float32", -2, 2, rng)
            repository, feed = "facebook/dinov2-small", {"pixel_values": image}
        case ["whisper"]:
            spectrogram = samples.in_range((1, 80, 3000), "float32", -1, 1, rng)
            repository, feed = "openai/whisper-tiny", {"input_features": spectrogram}
    return feed, files.encoder(name, repository, feed, free_axes)


def _public_file(name: str) -> tuple[samples.Feed, Path]:
    folder, rng = corpus() / "onnx" / name, np.random.default_rng(0)
    inputs = json.loads((folder / "source.json").read_text())["inputs"]
    if name == "ppocr_det":
        feed = {key: samples.page(*each["shape"][2:], rng) for key, each in inputs.items()}
    else:
        feed = {key: samples.in_range(**each, rng=rng) for key, each in inputs.items()}
    return feed, folder / "model.onnx"


def _checkpoint(name: str, batch: int, for_peers: bool) -> Job:
    """An MXNet checkpoint on shifted copies of its sample photo. The peers get mxdnn's export."""
    folder = corpus() / "models" / name
    (symbol,), (params,) = folder.glob("*.json"), folder.glob("*.params")
    photo = np.load(folder / "case.npz")["in/data"][0]
    feed = {"data": np.stack([np.roll(photo, 5 * shift, axis=-1) for shift in range(batch)])}
    if not for_peers:
        return Job(name, feed, None, symbol)
    save = partial(mxdnn.load(symbol, params).save, shapes={"data": feed["data"].shape})
    return Job(name, feed, files.cached(f"{name}-{batch}.onnx", save, renew=True), symbol)

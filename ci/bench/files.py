"""The models' files, made once and kept. Only making them needs PyTorch."""

import hashlib
import logging
import math
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

from runtimes import Job
from samples import Feed, sample_input

CALIBRATION_IMAGES = 16

_RECIPES = "files", "networks", "standard", "families", "samples"
_RECIPE = "".join(Path(__file__).with_name(f"{name}.py").read_text() for name in _RECIPES)
CACHE = Path(
    os.environ.get("MXDNN_BENCH_FILES")
    or Path(__file__).parents[2] / "build/bench" / hashlib.sha256(_RECIPE.encode()).hexdigest()[:8]
)


def cached(name: str, write: Callable[[Path], object], *, renew: bool = False) -> Path:
    path, unfinished = CACHE / name, CACHE / f"unfinished-{name}"
    if renew or not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        write(unfinished)
        unfinished.rename(path)
    return path


def state(name: str) -> Path:
    def write(path: Path) -> None:
        import networks

        np.savez(path, **networks.build(name).state_dict())

    return cached(f"{name}-state.npz", write)


def _export(network: object, feed: Feed, free_axes: dict[int, str], path: Path) -> None:
    import torch

    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(map(torch.from_numpy, feed.values())),
            path,
            input_names=list(feed),
            dynamic_axes=dict.fromkeys(feed, free_axes),
            opset_version=17,
            dynamo=False,
        )


def export(name: str, weights: Path, path: Path) -> None:
    import networks

    free_axes = {0: "batch", 2: "frames"} if name == "vocoder" else {0: "batch"}
    _export(networks.restore(name, weights).eval(), {"x": sample_input(name, 1)}, free_axes, path)


def made(name: str) -> Path:
    """A network of networks.py."""
    return cached(f"{name}.onnx", lambda path: export(name, state(name), path))


def encoder(name: str, repository: str, feed: Feed, free_axes: dict[int, str]) -> Path:
    """The encoder of a trained transformer from Hugging Face."""

    def write(path: Path) -> None:
        import torch
        import transformers

        class Encoder(torch.nn.Module):
            def __init__(self):
                super().__init__()
                model = transformers.AutoModel.from_pretrained(repository)
                self.model = model.encoder if model.config.is_encoder_decoder else model

            def forward(self, *inputs):
                return self.model(**dict(zip(feed, inputs))).last_hidden_state

        _export(Encoder().eval(), feed, free_axes, path)

    return cached(f"{name}.onnx", write)


def quantised(job: Job, images: np.ndarray | None = None) -> Job:
    """The job at int8. The peers get a QDQ file from ONNX Runtime's static quantiser."""
    if images is None:
        images = sample_input(job.name, CALIBRATION_IMAGES, seed=2)
    batches = list(images[:, None])

    def write(path: Path) -> None:
        logging.disable(logging.WARNING)
        feeds = ({"x": batch} for batch in batches)
        quantization.quantize_static(
            job.onnx,
            path,
            SimpleNamespace(get_next=partial(next, feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    path = cached(f"{job.onnx.stem}-int8.onnx", write)
    return job._replace(onnx=path, calibration=batches)


def dynamically_quantised(job: Job) -> Job:
    """The peers get a file from ONNX Runtime's dynamic quantiser."""

    def write(path: Path) -> None:
        logging.disable(logging.WARNING)
        quantization.quantize_dynamic(job.onnx, path, ["MatMul"], per_channel=True)

    return job._replace(onnx=cached(f"{job.onnx.stem}-int8.onnx", write))


def flops(job: Job) -> int:
    """Two for each term of the convolutions and matrix products, as they are defined."""
    model = onnx.load(job.onnx)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(job.first_input)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]

    def terms(node: onnx.NodeProto) -> int:
        x, weights, y = (shapes[name] for name in (*node.input[:2], node.output[0]))
        if node.op_type in ("Gemm", "MatMul"):
            return math.prod(y) * x[-1]
        return math.prod(y if node.op_type == "Conv" else x) * math.prod(weights[1:])

    heavy = "Conv", "ConvTranspose", "Gemm", "MatMul"
    return 2 * sum(terms(node) for node in graph.node if node.op_type in heavy)

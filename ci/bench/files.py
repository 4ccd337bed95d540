"""The models' files, made once and kept under build/bench. Only making them needs PyTorch."""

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

import mxdnn
from runtimes import Job
from samples import sample_input

TRAINED = "mobileface-v3", "lffd-head"
CALIBRATION_IMAGES = 16

_RECIPE = "".join(
    Path(__file__).with_name(name).read_text() for name in ("files.py", "networks.py", "samples.py")
)
CACHE = Path(__file__).parents[2] / "build/bench" / hashlib.sha256(_RECIPE.encode()).hexdigest()[:8]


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

    return cached(f"{name}.npz", write)


def export(name: str, weights: Path, path: Path) -> None:
    import torch

    import networks

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            networks.restore(name, weights).eval(),
            (torch.from_numpy(sample_input(name, 1)),),
            path,
            input_names=["images"],
            dynamic_axes={"images": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def made_job(name: str, batch: int) -> Job:
    path = cached(f"{name}.onnx", partial(export, name, state(name)))
    return Job(name, sample_input(name, batch), path, path, state(name))


def trained_job(name: str, batch: int, for_peers: bool) -> Job:
    """An MXNet checkpoint on shifted copies of its sample photo. The peers get mxdnn's export."""
    folder = Path(os.environ["MXDNN_CORPUS"], "models", name)
    (symbol,), (params,) = folder.glob("*.json"), folder.glob("*.params")
    photo = np.load(folder / "case.npz")["in/data"][0]
    images = np.stack([np.roll(photo, 5 * shift, axis=-1) for shift in range(batch)])
    if not for_peers:
        return Job(name, images, None, symbol)
    save = partial(mxdnn.load(symbol, params).save, shapes={"data": images.shape})
    return Job(name, images, cached(f"{name}-{batch}.onnx", save, renew=True), symbol)


def job(name: str, batch: int, *, for_peers: bool = True) -> Job:
    return trained_job(name, batch, for_peers) if name in TRAINED else made_job(name, batch)


def quantised(job: Job, images: np.ndarray | None = None) -> Job:
    """The job at int8. The peers get a QDQ file from ONNX Runtime's static quantiser."""
    if images is None:
        images = sample_input(job.name, CALIBRATION_IMAGES, seed=2)
    batches = list(images[:, None])

    def write(path: Path) -> None:
        logging.disable(logging.WARNING)
        feeds = ({"images": batch} for batch in batches)
        quantization.quantize_static(
            job.onnx,
            path,
            SimpleNamespace(get_next=partial(next, feeds, None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    path = cached(f"{job.onnx.stem}-int8.onnx", write)
    return job._replace(onnx=path, calibration=batches)


def flops(job: Job) -> int:
    """Two for each term of the convolutions and matrix products, as they are defined."""
    model = onnx.load(job.onnx)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(job.images)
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

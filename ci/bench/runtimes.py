"""Each runtime's way from a model's file to a function from NumPy arrays to NumPy arrays.

The imports are local, so that a process holds one runtime only.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samples import Feed


class Job(NamedTuple):
    name: str
    feed: Feed
    onnx: Path | None
    """For ONNX Runtime and OpenVINO. At int8 it is already quantised. For int16 it is float32."""
    source: Path
    """For mxdnn."""
    state: Path | None = None
    """For PyTorch, where it takes part."""
    precision: str = "float32"
    calibration: list[np.ndarray] | None = None
    """Without it, int8 is dynamic."""

    @property
    def first_input(self) -> np.ndarray:
        return next(iter(self.feed.values()))


def describe_mxdnn() -> str:
    import mxdnn

    return f"mxdnn in {Path(mxdnn.__file__).parents[1]}, with NumPy {np.__version__}"


def load_mxdnn(job: Job, threads: int) -> Callable:
    import mxdnn

    mxdnn.set_num_threads(threads)
    params = next(job.source.parent.glob("*.params")) if job.source.suffix == ".json" else None
    if job.precision == "int8":
        model = mxdnn.quantize(mxdnn.load(job.source, params), job.calibration)
    else:
        model = mxdnn.load(job.source, params, precision=job.precision)

    def call() -> list[np.ndarray]:
        outputs = model(**job.feed)
        return list(map(np.asarray, outputs if isinstance(outputs, tuple) else [outputs]))

    return call


def load_mxdnn_on_onednn(job: Job, threads: int) -> Callable:
    import mxdnn

    return mxdnn.options(own_kernels=False)(load_mxdnn(job, threads))


def load_onnxruntime(job: Job, threads: int, *, optimised: bool = True) -> Callable:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    if not optimised:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.add_free_dimension_override_by_name("batch", len(job.first_input))
    session = onnxruntime.InferenceSession(job.onnx, settings, ["CPUExecutionProvider"])
    return partial(session.run, None, job.feed)


def reference(job: Job) -> list[np.ndarray]:
    """ONNX Runtime's outputs for the graph as it stands, before any quantising of ours."""
    original = job._replace(onnx=job.source) if job.precision == "int8" else job
    return load_onnxruntime(original, 1, optimised=False)()


def load_openvino(job: Job, threads: int) -> Callable:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.onnx)
    model.reshape({name: x.shape for name, x in job.feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if job.precision == "bfloat16" else "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(job.feed, share_inputs=True).to_tuple()


def load_pytorch(job: Job, threads: int, *, channels_last: bool) -> Callable:
    """Traced and frozen, then either channels-last or in PyTorch's own oneDNN layouts."""
    import torch

    import networks

    warnings.filterwarnings("ignore", message=".*torch.jit")
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = networks.restore(job.name, job.state).eval().to(memory_format=layout)
    images = torch.from_numpy(job.first_input)
    torch._C._jit_set_autocast_mode(False)  # the trace holds the casts, so they can be frozen
    with torch.autocast("cpu", torch.bfloat16, job.precision == "bfloat16", cache_enabled=False):
        traced = torch.jit.trace(network, images.to(memory_format=layout), check_trace=False)
    frozen = (torch.jit.freeze if channels_last else torch.jit.optimize_for_inference)(traced)
    return lambda: [frozen(images.to(memory_format=layout)).float().numpy()]


def loaders(runtime: str, job: Job) -> list[Callable[[Job, int], Callable]]:
    """The runtime's ways to run the job, of which the fastest counts. There may be none."""
    match runtime:
        case "mxdnn":
            return [load_mxdnn]
        case "openvino":
            return [load_openvino]
        case "onnxruntime" if job.precision != "bfloat16":
            return [load_onnxruntime]
        case "pytorch" if job.state and job.precision != "int8":
            layouts = (True,) if job.precision == "bfloat16" else (True, False)
            return [partial(load_pytorch, channels_last=layout) for layout in layouts]
    return []

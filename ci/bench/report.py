"""Comparing outputs, and printing results as Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence

import numpy as np

TOLERANCES = {"float32": 1e-4, "int16": 2e-3, "bfloat16": 5e-2, "int8": 2e-1}
"""For the largest difference between two runs of a network, relative to the largest output."""

LABELS = {
    "mxdnn": "mxdnn",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "pytorch": "PyTorch",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "mobilenetv2": "MobileNetV2",
    "unet": "U-Net",
    "efficientnet": "EfficientNet-B0",
    "convnext": "ConvNeXt-T",
    "yolo": "YOLO",
    "unet3d": "3-D U-Net",
    "vocoder": "Vocoder",
    "esrgan": "ESRGAN",
    "minilm": "MiniLM",
    "minilm-16": "MiniLM, 16 tokens",
    "minilm-128": "MiniLM, 128 tokens",
    "distilbert": "DistilBERT, 64 tokens",
    "dinov2": "DINOv2-small",
    "whisper": "Whisper-tiny's encoder",
    "mobileface-v3": "MobileFace V3",
    "lffd-head": "LFFD head",
}


def label(name: str) -> str:
    return LABELS.get(name, name)


def relative_error(actual: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> float:
    """The largest difference in any output, relative to that output's largest value."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        if ours.shape != theirs.shape:
            raise SystemExit(f"an output has shape {ours.shape}, expected {theirs.shape}")
        difference = np.abs(np.subtract(ours, theirs, dtype=np.float64)).max()
        errors.append(difference and difference / np.abs(theirs).max())
    return float(np.max(errors))


def require_close(what: str, error: float, tolerance: float) -> None:
    if not error <= tolerance:
        raise SystemExit(f"{what}: outputs differ by {error:.1e}, expected at most {tolerance:.0e}")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [header, *rows]
    first, *rest = (max(map(len, column)) for column in zip(*cells))
    cells.insert(1, ["-" * first, *(":".rjust(width, "-") for width in rest)])
    print(f"\n## {title}\n")
    for label, *values in cells:
        print("|", " | ".join([label.ljust(first), *map(str.rjust, values, rest)]), "|", flush=True)


def print_summary(ratios: Sequence[float], subject: str = "") -> None:
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean{subject}: {mean:.2f}x, lowest {min(ratios):.2f}x.", flush=True)

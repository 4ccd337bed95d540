"""Classifies a photo with a trained ResNet-18, run by mxdnn."""

import argparse
import json
import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
import resnet
import skimage.data
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

import mxdnn

# What the weights were trained on.
SIZE, CROP = 224, 0.95
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

TOLERANCE = 1e-4


def read_photo(path: Path | None) -> Image.Image:
    if path is None:
        return Image.fromarray(skimage.data.cat())
    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo)
    if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey, not scale it
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return upright.convert("RGBA").convert("RGB")


def prepare(photo: Image.Image) -> np.ndarray:
    """The photo's central square, as a normalised batch of one."""
    side = CROP * min(photo.size)
    left, top = (photo.width - side) / 2, (photo.height - side) / 2
    box = left, top, left + side, top + side
    pixels = np.asarray(photo.resize((SIZE, SIZE), Image.Resampling.BICUBIC, box), np.float32)
    return ((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]


def class_names() -> list[str]:
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return [config["id2label"][str(index)] for index in range(1000)]


def print_top_five(logits: np.ndarray, names: list[str]) -> None:
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():7.1%}  {names[index]}")


def compare_with_fallback(network: resnet.ResNet, images: np.ndarray) -> None:
    logits = np.asarray(network(images))
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(network(images))
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    print(f"oneDNN's logits differ from the NumPy fallback's by {error:.1e} of the largest.")
    if not error <= TOLERANCE:
        sys.exit(f"That is more than the {TOLERANCE:.0e} allowed.")


def print_time(network: resnet.ResNet, images: np.ndarray) -> None:
    seconds = timeit.repeat(lambda: network(images), repeat=21, number=1)
    median, threads = 1e3 * statistics.median(seconds), mxdnn.get_num_threads()
    print(f"ResNet-18 took {median:.1f} ms (median of {len(seconds)} runs, threads: {threads}).")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's cat")
    path = parser.parse_args(arguments).image
    try:
        images = prepare(read_photo(path))
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}")

    try:
        weights, names = resnet.trained_weights(), class_names()
    except OSError as error:
        print(f"Hugging Face is out of reach ({type(error).__name__}), so the weights are random.")
        network = resnet.ResNet(resnet.random_weights())
        compare_with_fallback(network, images)
    else:
        network = resnet.ResNet(weights)
        print_top_five(np.asarray(network(images))[0], names)
    print_time(network, images)


if __name__ == "__main__":
    main()

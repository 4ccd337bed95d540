"""Image files as a model's input."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._ir.op import Data
from .._native.errors import ParameterError, UnsupportedError
from .._runtime.network import Port
from .console import note

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"),
    *(".tif", ".tiff", ".ppm", ".pgm"),
)
FLAGS = ("size", "resize", "mean", "scale", "std", "channel_order", "imagenet")

_IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}
_IMAGENET_SIDE, _IMAGENET_CROP = 224, 0.875
_LONGEST_SIDE = 1 << 15
_SAMPLE_FORMAT, _SIGNED, _BITS_PER_SAMPLE = 339, 2, 258
"""TIFF's tags, and a value of the first."""


def read_image(path: Path, port: Port, options: Namespace) -> Data:
    """A batch of one, or for an input of three axes the image alone.

    Its channels come last only if the input's shape has them there.
    """
    shape = port.shape if port.shape and len(port.shape) in (3, 4) else (None,) * 4
    is_channels_last = shape[-1] in (1, 3) and shape[-3] not in (1, 3)
    channels, height, width = (shape[-1], *shape[-3:-1]) if is_channels_last else shape[-3:]
    is_gray = channels == 1 or (len(shape) == 3 and channels != 3)  # as in (batch, 28, 28)
    order = options.channel_order or ("gray" if is_gray else "rgb")
    size = options.size or (height and width and (height, width)) or None
    shorter = options.resize
    if options.imagenet:
        size = size or (_IMAGENET_SIDE, _IMAGENET_SIDE)
        shorter = shorter or round(max(size) / _IMAGENET_CROP)

    image = _resized(_decoded(path, "L" if order == "gray" else "RGB"), size, shorter)
    pixels = np.atleast_3d(np.asarray(image, np.float32))[..., :: -1 if order == "bgr" else 1]
    mean, scale, std = (_per_channel(options, name, order) for name in ("mean", "scale", "std"))
    if not std.all():
        raise ParameterError("--std has a zero")
    values = (pixels - mean) * (scale / std)
    values = np.ascontiguousarray(values if is_channels_last else values.transpose(2, 0, 1))
    return values if len(shape) == 3 else values[None]


def warn_of_a_scaled_mean(options: Namespace) -> None:
    """torchvision scales first, so its means lie below 1. Here they would do next to nothing."""
    if options.mean and all(0 < mean < 1 for mean in options.mean):
        meant = ",".join(f"{255 * mean:g}" for mean in options.mean)
        note(
            "warning: --mean is subtracted from pixels of 0 to 255, before --scale; "
            f"did you mean --mean {meant}?"
        )


def _per_channel(options: Namespace, name: str, order: str) -> Data:
    values = getattr(options, name)
    if values is None and options.imagenet and name in _IMAGENET:
        values = _IMAGENET[name][:: -1 if order == "bgr" else 1]
    if values is not None and len(values) not in (1, 1 if order == "gray" else 3):
        raise ParameterError(f"--{name} has {len(values)} numbers, but the image is {order}")
    return np.array(values or float(name != "mean"), np.float32)


def _decoded(path: Path, mode: str) -> "Image":
    """Upright, and with 8 bits in each channel."""
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        raise UnsupportedError(
            f"{path} is not a .npy or .npz file, and images need Pillow: pip install pillow"
        ) from None
    try:
        with Image.open(path) as stored:
            if kind := _unscalable(stored):
                raise UnsupportedError(
                    f"{path}: its pixels are {kind}, which have no known range. Save it with 8 or "
                    "16 unsigned bits, or scale it yourself and give a .npy file"
                )
            image = ImageOps.exif_transpose(stored)
            if image.mode.startswith("I"):  # Pillow would clip 16 bits, and not scale them
                (bits, *_) = getattr(stored, "tag_v2", {}).get(_BITS_PER_SAMPLE, [16])
                step = (2**bits - 1) / 255
                image = Image.fromarray((np.asarray(image) / step).round().astype(np.uint8))
            return (image.convert("RGBA") if image.mode == "P" else image).convert(mode)
    except UnidentifiedImageError:
        raise ParameterError(f"{path}: it is not an image, a .npy file or a .npz file") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ParameterError(f"{path}: the image cannot be read ({error})") from None


def _unscalable(image: "Image") -> str | None:
    """The kind of its pixels, if nothing tells which values are black and white."""
    if image.mode == "F":
        return "floats"
    if _SIGNED in getattr(image, "tag_v2", {}).get(_SAMPLE_FORMAT, ()):
        return "signed integers"
    # Pillow opens the 16 bits of these two formats in its mode for 32.
    is_wide = image.mode == "I"
    return "32-bit integers" if is_wide and image.format not in ("PNG", "PPM") else None


def _resized(image: "Image", size: tuple[int, int] | None, shorter: int | None) -> "Image":
    from PIL.Image import Resampling

    width, height = (side * (shorter or 0) // min(image.size) for side in image.size)
    if (longest := max(width, height, *size or ())) > _LONGEST_SIDE:
        raise ParameterError(f"an image would get a side of {longest}, over {_LONGEST_SIDE}")
    if shorter is None:
        return image if size is None else image.resize(size[::-1], Resampling.BILINEAR)
    image = image.resize((width, height), Resampling.BILINEAR)
    if size is None:
        return image
    if size[0] > height or size[1] > width:
        raise ParameterError(f"--resize {shorter} gives {height, width}, too small to crop {size}")
    top, left = round((height - size[0]) / 2), round((width - size[1]) / 2)
    return image.crop((left, top, left + size[1], top + size[0]))

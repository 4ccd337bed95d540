"""The models' inputs, for processes with or without PyTorch."""

import string
from collections.abc import Sequence

import numpy as np

Feed = dict[str, np.ndarray]

SHAPES = {
    "resnet18": (3, 224, 224),
    "resnet50": (3, 224, 224),
    "mobilenetv2": (3, 224, 224),
    "unet": (3, 128, 128),
    "efficientnet": (3, 224, 224),
    "convnext": (3, 224, 224),
    "yolo": (3, 640, 640),
    "unet3d": (1, 32, 64, 64),
    "vocoder": (80, 64),
    "esrgan": (3, 48, 48),
}
"""Of one input to each network in networks.py."""


def sample_input(name: str, batch: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((batch, *SHAPES[name]), np.float32)


def sentence(length: int, rng: np.random.Generator) -> Feed:
    """Random words of BERT's vocabulary, between its marks for the start and the end."""
    x = np.array([[101, *rng.integers(2000, 20000, length - 2), 102]])
    return {"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)}


def page(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Lines of made-up words, since a text detector's output for noise is zero."""
    from PIL import Image, ImageDraw, ImageFont

    def word() -> str:
        return "".join(rng.choice(list(string.ascii_lowercase), rng.integers(2, 9)))

    image, font = Image.new("RGB", (width, height), "white"), ImageFont.load_default(20)
    for top in range(12, height - 30, 40):
        line = " ".join(word() for _ in range(width // 70))
        ImageDraw.Draw(image).text((12, top), line, "black", font)
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None].copy() / 64 - 2


def photo(height: int, width: int) -> np.ndarray:
    """A portrait from 0 to 1, channels last."""
    import skimage.data
    from PIL import Image

    return np.float32(Image.fromarray(skimage.data.astronaut()).resize((width, height))) / 255


def in_range(
    shape: Sequence[int], dtype: str, low: float, high: float, rng: np.random.Generator
) -> np.ndarray:
    """A photo if the shape is that of colour images, and else noise."""
    if len(shape) == 4 and shape[1] == 3 and min(shape[2:]) > 3:
        unit = photo(*shape[2:]).transpose(2, 0, 1)
    elif len(shape) == 4 and shape[3] == 3:
        unit = photo(*shape[1:3])
    else:
        unit = rng.random(shape)
    return np.array(np.broadcast_to(low + (high - low) * unit, shape), dtype, order="C")

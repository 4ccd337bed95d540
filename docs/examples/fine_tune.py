"""Fine-tunes a trained ResNet-18 on a folder that has a folder of images for each class."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx  # noqa: F401 (saving needs it, which is better learnt before training than after)
import resnet
from classify import prepare, read_photo
from PIL import Image
from tqdm import tqdm

import mxdnn

BATCH = 16
HELD_OUT = 5  # one image in so many, of each class

Sample = tuple[Path, int]
Batch = tuple[np.ndarray, np.ndarray]


def read(path: Path) -> np.ndarray:
    try:
        return prepare(read_photo(path))
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}")


def find_images(root: Path) -> dict[str, list[Path]]:
    """By class. Hidden files, and those that are not named as images, are passed over."""
    formats = Image.registered_extensions()  # which has those of PDF and video too
    classes: dict[str, list[Path]] = {}
    for path in sorted(root.glob("*/**/*")):
        parts = path.relative_to(root).parts
        is_hidden = any(part.startswith(".") for part in parts)
        media_type = Image.MIME.get(formats.get(path.suffix.lower(), ""), "")
        if media_type.startswith("image/") and not is_hidden:
            classes.setdefault(parts[0], []).append(path)
    return classes


def split(classes: Mapping[str, list[Path]]) -> tuple[list[Sample], list[Sample]]:
    """Samples to train on, and some that are held out."""
    training, held_out = [], []
    for label, paths in enumerate(classes.values()):
        for number, path in enumerate(paths, 1):
            (training if number % HELD_OUT else held_out).append((path, label))
    return training, held_out


def batches(samples: Sequence[Sample]) -> Iterator[Batch]:
    for start in range(0, len(samples), BATCH):
        paths, labels = zip(*samples[start : start + BATCH])
        yield np.concatenate([read(path) for path in paths]), np.array(labels)


def with_new_head(weights: Mapping[str, np.ndarray], classes: int) -> mxdnn.Model:
    """The batch norms are folded into the convolutions, so their statistics stay as trained."""
    features = weights["fc.weight"].shape[1]
    head = {"fc.weight": np.zeros((classes, features), "f4"), "fc.bias": np.zeros(classes, "f4")}
    return mxdnn.compile(resnet.ResNet({**weights, **head}))


def train(model: mxdnn.Model, samples: Sequence[Sample], epochs: int, rate: float) -> None:
    def loss(params, images, labels):
        logits = model(images)
        return mxdnn.cross_entropy(logits, labels), logits.argmax(1)

    model(read(samples[0][0]))  # a compiled model finds its parameters in its first call
    *body, weight, bias = model.params.values()
    # The new head has everything to learn, and the trained layers little.
    optimizers = {
        mxdnn.optim.AdamW(body): rate,
        mxdnn.optim.AdamW([weight, bias]): 100 * rate,
    }
    step, rng = mxdnn.value_and_grad(loss, has_aux=True), np.random.default_rng(0)
    with tqdm(total=epochs * len(samples), desc="training", unit="image") as progress:
        done = 0
        for _ in range(epochs):
            for images, labels in batches([samples[n] for n in rng.permutation(len(samples))]):
                (value, guesses), gradients = step([o.params for o in optimizers], images, labels)
                for (optimizer, peak), its_gradients in zip(optimizers.items(), gradients):
                    optimizer.lr = peak * (1 - done / (epochs * len(samples)))
                    optimizer.step(its_gradients)
                done += len(labels)
                right = np.mean(guesses == labels)
                progress.set_postfix(loss=f"{value:.3f}", right=f"{right:.0%}", refresh=False)
                progress.update(len(labels))


def accuracy(model: mxdnn.Model, samples: Sequence[Sample]) -> float:
    right = sum(np.sum(model(images).argmax(1) == labels) for images, labels in batches(samples))
    return right / len(samples)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rate", type=float, default=2e-5, help="for the trained layers")
    options = parser.parse_args(arguments)
    if options.epochs < 1 or not options.rate >= 0:
        parser.error("--epochs must be at least 1, and --rate at least 0")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"{options.output} is not a file's name in a folder that exists")
    if len(classes := find_images(options.folder)) < 2:
        parser.error(f"{options.folder} must hold a folder of images for each of 2 or more classes")

    training, held_out = split(classes)
    for path, _ in tqdm(training + held_out, desc="checking", unit="image"):
        read(path)
    try:
        model = with_new_head(resnet.trained_weights(), len(classes))
    except OSError as error:
        sys.exit(f"Hugging Face, which has the weights, is out of reach ({type(error).__name__}).")
    train(model, training, options.epochs, options.rate)
    model.metadata["classes"] = json.dumps(list(classes))
    model.save(options.output)
    print(f"Saved {options.output}, with the classes' names in its metadata.")
    if held_out:
        print(f"Accuracy on {len(held_out)} held-out images: {accuracy(model, held_out):.1%}")


if __name__ == "__main__":
    main()

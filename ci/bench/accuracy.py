"""The `accuracy` suite: what bfloat16 and int8 cost trained ResNets on photos, beside the peers."""

import re
import runpy
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

import files
import runtimes
from report import LABELS, print_table

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
# No photo is on both sides.
FOR_CALIBRATION = "coffee.png", "rocket.jpg", "ihc.png", "grass.png", "coins.png"
FOR_TESTING = "chelsea.png", "astronaut.png", "motorcycle_left.png", "camera.png", "brick.png"
CALIBRATION_CROPS, TEST_CROPS, BATCH, SIDE = 30, 400, 16, 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def crops(names: tuple[str, ...], count: int) -> np.ndarray:
    """Squares of random size and place from scikit-image's photos, as ImageNet models take them."""
    rng = np.random.default_rng(0)
    photos = [Image.open(Path(skimage.data.data_dir, name)).convert("RGB") for name in names]
    squares = []
    for number in range(count):
        photo = photos[number % len(photos)]
        side = int(min(photo.size) * rng.uniform(0.4, 1))
        left, top = (int(rng.integers(size - side + 1)) for size in photo.size)
        squares.append(photo.resize((SIDE, SIDE), box=(left, top, left + side, top + side)))
    return ((np.float32(squares) / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2).copy()


def trained_job(depth: int) -> runtimes.Job:
    name, trained = f"resnet{depth}", runpy.run_path(EXAMPLES / "resnet.py")["trained_weights"]
    state = files.cached(f"{name}-trained.npz", lambda path: np.savez(path, **trained(depth)))
    path = files.cached(f"{name}-trained.onnx", partial(files.export, name, state))
    feed = {"x": np.zeros((BATCH, 3, SIDE, SIDE), np.float32)}
    return runtimes.Job(name, feed, path, path, state)


def logits(load: object, job: runtimes.Job, images: np.ndarray, threads: int) -> np.ndarray:
    call, results = load(job, threads), []
    for start in range(0, len(images), BATCH):
        job.first_input[...] = images[start : start + BATCH]
        results.append(np.array(call()[0]))
    return np.concatenate(results)


def run(options: Namespace) -> list[dict]:
    images, rows = crops(FOR_TESTING, TEST_CROPS), []
    for depth in (depth for depth in (18, 50) if re.search(options.match, f"resnet{depth}")):
        job = trained_job(depth)
        exact = logits(runtimes.load_onnxruntime, job, images, options.threads)
        in_int8 = files.quantised(
            job._replace(precision="int8"), crops(FOR_CALIBRATION, CALIBRATION_CROPS)
        )
        for narrow in job._replace(precision="bfloat16"), in_int8:
            for runtime in options.runtime:
                for load in runtimes.loaders(runtime, narrow):
                    got = logits(load, narrow, images, options.threads)
                    agreement = np.mean(got.argmax(1) == exact.argmax(1))
                    error = np.linalg.norm(got - exact) / np.linalg.norm(exact)
                    row = {"model": job.name, "precision": narrow.precision, "runtime": runtime}
                    rows.append(row | {"agreement": float(agreement), "error": float(error)})
    print_table(
        f"Against float32, on {TEST_CROPS} crops",
        ("model", "precision", "runtime", "top-1 agreement", "logits' error"),
        (
            (LABELS[model], precision, LABELS[runtime], f"{agreement:.1%}", f"{error:.2%}")
            for model, precision, runtime, agreement, error in map(dict.values, rows)
        ),
    )
    return rows

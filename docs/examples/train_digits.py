"""Trains a small convolutional network with batch norm on scikit-learn's 8x8 digits."""

import argparse
import itertools
import time
from collections.abc import Iterator

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import mxdnn

CHANNELS = (1, 32, 64)
CLASSES = 10
BATCH, RATE, MOMENTUM = 32, 0.02, 0.9

Arrays = dict[str, mxdnn.LayoutArray]
Digits = tuple[np.ndarray, np.ndarray]


def digits() -> tuple[Digits, Digits]:
    """Images and labels to train on, and a quarter that is held out."""
    images, labels = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    x, held_x, y, held_y = train_test_split(images, labels, stratify=labels, random_state=0)
    return (x, y), (held_x, held_y)


def initial_state(rng: np.random.Generator) -> tuple[Arrays, Arrays]:
    """The parameters, which gradients train, and the statistics, which batch norm updates."""
    params, statistics = {}, {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(CHANNELS)):
        params[f"conv{layer}"] = rng.normal(0, (2 / (9 * inputs)) ** 0.5, (outputs, inputs, 3, 3))
        params[f"gamma{layer}"], params[f"beta{layer}"] = np.ones(outputs), np.zeros(outputs)
        statistics[f"mean{layer}"], statistics[f"var{layer}"] = np.zeros(outputs), np.ones(outputs)
    features = CHANNELS[-1] * 2 * 2
    params["weight"] = rng.normal(0, features**-0.5, (CLASSES, features))
    params["bias"] = np.zeros(CLASSES)
    return owned(params), owned(statistics)


def owned(arrays: dict[str, np.ndarray]) -> Arrays:
    return {name: mxdnn.array(array, "float32") for name, array in arrays.items()}


def network(params: Arrays, statistics: Arrays, x, training: bool = False):
    for layer in range(len(CHANNELS) - 1):
        x = mxdnn.convolution(x, params[f"conv{layer}"], pad=1)
        affine = params[f"gamma{layer}"], params[f"beta{layer}"]
        running = statistics[f"mean{layer}"], statistics[f"var{layer}"]
        x = mxdnn.relu(mxdnn.batch_norm(x, *affine, *running, training=training))
        x = mxdnn.pooling(x, "max", kernel=2, stride=2)
    return mxdnn.fully_connected(x, params["weight"], params["bias"])


def cross_entropy(params: Arrays, statistics: Arrays, images: np.ndarray, labels: np.ndarray):
    logits = network(params, statistics, images, training=True)
    one_hot = np.eye(CLASSES, dtype=np.float32)[labels]
    return -mxdnn.sum(mxdnn.log_softmax(logits) * one_hot) / len(labels)


def batches(data: Digits, epochs: int, rng: np.random.Generator) -> list[Digits]:
    """Shuffled batches of one size, so that every step runs the same plan."""
    images, labels = data
    count = len(labels) // BATCH * BATCH
    order = np.concatenate([rng.permutation(len(labels))[:count] for _ in range(epochs)])
    return [(images[chosen], labels[chosen]) for chosen in order.reshape(-1, BATCH)]


def train(params: Arrays, statistics: Arrays, steps: list[Digits]) -> Iterator[float]:
    """Updates the arrays in place by SGD with momentum, and yields each step's loss."""
    loss_and_gradients = mxdnn.value_and_grad(cross_entropy)
    velocities = {name: mxdnn.zeros(array.shape) for name, array in params.items()}
    for step, (images, labels) in enumerate(steps):
        loss, gradients = loss_and_gradients(params, statistics, images, labels)
        for name, velocity in velocities.items():
            velocity *= MOMENTUM
            velocity += gradients[name]
            params[name] -= RATE * (1 - step / len(steps)) * velocity
        yield float(loss)


def accuracy(params: Arrays, statistics: Arrays, data: Digits) -> float:
    images, labels = data
    model = mxdnn.compile(lambda x: network(params, statistics, x))
    return float(np.mean(np.asarray(model(images)).argmax(axis=1) == labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.epochs < 1:
        parser.error("--epochs must be at least 1")

    rng = np.random.default_rng(arguments.seed)
    training, held_out = digits()
    params, statistics = initial_state(rng)
    steps = batches(training, arguments.epochs, rng)
    started = time.perf_counter()
    with tqdm(train(params, statistics, steps), total=len(steps), unit="step") as progress:
        for loss in progress:
            progress.set_postfix(loss=f"{loss:.4f}", refresh=False)
    seconds = time.perf_counter() - started
    print(f"{len(steps)} steps in {seconds:.1f} s")
    print(f"held-out accuracy: {accuracy(params, statistics, held_out):.2%}")


if __name__ == "__main__":
    main()

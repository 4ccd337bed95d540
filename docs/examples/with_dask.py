"""Runs a model with Dask: over a stack of images, and tile by tile over one huge image."""

from itertools import pairwise

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import mxdnn

LAYERS = 4
REACH = LAYERS  # each 3x3 convolution looks one pixel further


def make_model() -> mxdnn.Model:
    """Maps RGB images to RGB images of the same size. A model from `mxdnn.load` does as well."""
    rng, widths = np.random.default_rng(0), [3, *[16] * (LAYERS - 1), 3]
    weights = [
        rng.standard_normal((outputs, inputs, 3, 3), np.float32) / (2 * inputs**0.5)
        for inputs, outputs in pairwise(widths)
    ]

    def network(x):
        for weight in weights:
            x = mxdnn.convolution(x, weight, pad=1, activation="tanh")
        return x

    return mxdnn.compile(network)


class Resident(WorkerPlugin):
    """Gives each worker one copy, which keeps its plans and packed weights from task to task.

    Unlike scattered data, it is never moved or dropped, and it reaches workers that join later.
    """

    def __init__(self, name: str, model: mxdnn.Model):
        self.name, self.model = name, model


def run(block: np.ndarray, model: str) -> np.ndarray:
    return get_worker().plugins[model].model(block).to_numpy()


def over_stack(model: str, images: da.Array) -> da.Array:
    """`images` is (count, 3, height, width), in chunks along the first axis only."""
    return images.map_blocks(run, model=model, meta=np.empty((0,) * 4, np.float32))


def over_tiles(model: str, image: da.Array) -> da.Array:
    """`image` is (1, 3, height, width), in tiles, each of which borrows a rim from its neighbours.

    Nothing is added at the image's own edge, where the model's padding is then what it would be
    for the whole image. If a model has strides, tiles and rim must be multiples of their product.
    """
    return image.map_overlap(
        run,
        depth={2: REACH, 3: REACH},
        boundary="none",
        model=model,
        meta=np.empty((0,) * 4, np.float32),
    )


def local_cluster(workers: int = 2) -> LocalCluster:
    """Dask sets OMP_NUM_THREADS=1 in its workers, so there should be one for each core."""
    return LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def main() -> None:
    random = da.random.default_rng(0).random
    stack = random((256, 3, 128, 128), np.float32, chunks=(16, -1, -1, -1))
    huge = random((1, 3, 8192, 8192), np.float32, chunks=(1, -1, 1024, 1024))
    with local_cluster() as cluster, Client(cluster) as client:
        client.register_plugin(Resident("filter", make_model()))
        print("mean over the stack:", over_stack("filter", stack).mean().compute())
        print("mean over the image:", over_tiles("filter", huge).mean().compute())


if __name__ == "__main__":
    main()

"""The kernel that samples images, at the sizes of flow networks and deformable attention."""

import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import session, write

import mxdnn

GRAPH = "(float[] x, float[] grid) => (float[] y) { y = GridSample(x, grid) }"


@pytest.mark.parametrize(
    ("images", "points"),
    [((1, 3, 257, 449), (257, 449)), ((8, 32, 80, 80), (300, 4)), ((2, 19, 1, 7), (1, 1))],
)
def test_sizes_of_networks(images, points, tmp_path, normal, steps_of):
    path = write(tmp_path, GRAPH)
    model, x, grid = mxdnn.load(path), normal(*images), normal(images[0], *points, 2) * 0.7
    assert "mxdnn:grid_sample" in {step.impl for step in steps_of(model, x, grid)}
    (expected,) = session(path).run(None, {"x": x, "grid": grid})
    with mxdnn.options(check=True):
        assert_close(model(mxdnn.array(x, layout="nChw8c"), grid), expected)


def test_the_gradient_follows_the_differences(tmp_path, normal):
    model = mxdnn.load(write(tmp_path, GRAPH))
    x, grid = normal(1, 2, 3, 4), normal(1, 3, 3, 2) * 0.6
    y, pullback = mxdnn.vjp(model, x, grid)
    dx, dgrid = pullback(dy := normal(*y.shape))
    step, shift = normal(*x.shape), normal(*grid.shape) / 1000
    change = np.asarray(model(x + step, grid)) - np.asarray(y)
    assert np.vdot(dx, step) == pytest.approx(np.vdot(dy, change), 1e-4)
    change = (np.asarray(model(x, grid + shift)) - np.asarray(model(x, grid - shift))) / 2
    assert np.vdot(dgrid, shift) == pytest.approx(np.vdot(dy, change), 1e-2)

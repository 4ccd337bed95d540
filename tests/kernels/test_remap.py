"""Remaps are described by rules. NumPy says what each rule must give."""

import itertools
import pickle

import numpy as np
import pytest

import mxdnn
from mxdnn._ir.dispatch import apply
from mxdnn._native.index_map import IndexMap, padded, scattered
from mxdnn._ops.rearrange import Pad, Remap, Tile

MODES = "constant", "edge", "reflect", "wrap"
INDICES = [
    np.s_[1:-2],
    np.s_[:, ::-1],
    np.s_[::3, -2:0:-2],
    np.s_[2, None, 1::4],
    np.s_[3:3],
    np.s_[..., 1 :: 2**40],
]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def gradient_of(function):
    """With the function's own result as its result's gradient."""
    return lambda x: mxdnn.vjp(function, x)[1](function(x))[0]


@pytest.mark.parametrize("mode", MODES)
def test_padding_follows_numpy_at_any_width(mode):
    options = {"constant_values": -1} if mode == "constant" else {}
    for size, *pair in itertools.product(range(1, 6), range(12), range(12)):
        expected = np.pad(np.arange(size), pair, mode, **options)
        assert padded(size, *pair, mode).positions().tolist() == expected.tolist()


def test_scattering_undoes_a_slice():
    for bounds in itertools.product(range(-8, 8), range(-8, 8), (-3, -1, 1, 2, 9)):
        places, expected = range(7)[slice(*bounds)], np.full(7, -1)
        expected[slice(*bounds)] = range(len(places))
        assert scattered(7, places).positions().tolist() == expected.tolist()


def test_listed_positions_are_kept():
    rng = np.random.default_rng(0)
    for length in [*range(14)] * 30:
        positions = rng.integers(-1, 3, length).tolist()
        assert IndexMap.of(positions).positions().tolist() == positions


@pytest.mark.parametrize("shape", [(1, 1, 100_003), (2, 3, 4099), (3, 17, 1)], ids=str)
@pytest.mark.parametrize("layout", ["ncw", "nwc"])
@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
def test_long_rows(shape, layout, dtype):
    x = (normal(*shape) * 30).astype(dtype)
    given, width = mxdnn.array(x).to_layout(layout), ((0, 1), (2, 0), (5001, 7))
    for mode in MODES:
        assert np.array_equal(apply(Pad(width, mode), given), np.pad(x, width, mode))
    assert np.array_equal(apply(Tile((2, 1, 3)), given), np.tile(x, (2, 1, 3)))
    for size in (9001, 2 * shape[2]):
        cells = (2 * np.arange(size) + 1) * shape[2] // (2 * size)
        assert np.array_equal(mxdnn.resize(given, size=size), x[..., cells])


@pytest.mark.parametrize("index", INDICES, ids=str)
@pytest.mark.parametrize("shape", [(5, 7), (11, 10_007)], ids=str)
def test_the_gradient_of_a_slice(index, shape):
    x, expected = normal(*shape), np.zeros(shape, np.float32)
    expected[index] = x[index]
    assert np.array_equal(gradient_of(lambda x: x[index])(x), expected)


@pytest.mark.parametrize("shape", [(4, 5), (2, 1001)], ids=str)
@pytest.mark.parametrize("op", [Tile((2, 3)), Pad(((1, 6),), "wrap"), Pad(((7, 2),), "reflect")])
def test_a_gradient_counts_the_copies(op, shape):
    x, cells = normal(*shape), np.arange(np.prod(shape)).reshape(shape)
    copies = np.tile(cells, op.repeats) if op.name == "tile" else np.pad(cells, op.width, op.mode)
    expected = x * np.bincount(copies.ravel()).reshape(shape)
    np.testing.assert_allclose(gradient_of(lambda x: apply(op, x))(x), expected, rtol=1e-5)


SAVED = [
    lambda x: apply(Tile((2, 3)), x),
    lambda x: apply(Pad(((1, 0), (9, 20)), "wrap"), x),
    lambda x: apply(Remap((None, (2, -1, 0))), x),
    *(gradient_of(lambda x, index=index: x[index]) for index in INDICES),
]


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
@pytest.mark.parametrize("function", SAVED)
def test_saving_and_pickling(function, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, x, path = mxdnn.compile(function), normal(5, 7), tmp_path / "model.onnx"
    expected = np.asarray(model(x))
    assert np.array_equal(pickle.loads(pickle.dumps(model))(x), expected)
    model.save(path)
    session = runtime.InferenceSession(path)
    (port,) = session.get_inputs()
    for sizes in [(5, 7), (8, 12)]:
        x = normal(*(m if isinstance(m, int) else n for n, m in zip(sizes, port.shape)))
        assert np.array_equal(session.run(None, {port.name: x})[0], model(x))
        assert np.array_equal(mxdnn.load(path)(x), model(x))

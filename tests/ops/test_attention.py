"""Attention against its definition, written out one query at a time."""

import itertools
import pickle

import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import session

import mxdnn


def definition(q, k, v, mask=None, scale=None, causal=False):
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    batch, (_, heads, queries, depth), keys = max(len(q), len(k)), q.shape, k.shape[2]
    mask = np.zeros(()) if mask is None else mask
    mask = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    mask = np.broadcast_to(mask, (batch, heads, queries, keys))
    y = np.zeros((batch, heads, queries, v.shape[3]))
    for n, head, i in itertools.product(range(batch), range(heads), range(queries)):
        shared = head // (heads // k.shape[1])
        scores = k[n % len(k), shared] @ q[n % len(q), head, i] * (scale or depth**-0.5)
        scores = (scores + mask[n, head, i])[: i + 1 if causal else keys]
        if np.isfinite(scores).any():
            weights = np.exp(scores - scores.max())
            y[n, head, i] = weights @ v[n % len(v), shared, : len(scores)] / weights.sum()
    return y


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("seed", range(24))
def test_matches_the_definition(seed, backend, normal):
    rng = np.random.default_rng(seed)
    batch, groups, run = rng.integers(1, 4, 3)
    queries, keys, depth, width = rng.choice([1, 2, 7, 16, 33, 70], 4)
    q = normal(1 if seed % 7 == 0 else batch, groups * run, queries, depth)
    k, v = (normal(1 if seed % 5 == 0 else batch, groups, keys, n) for n in (depth, width))
    full = max(len(q), len(k)), groups * run, queries, keys
    shape = [rng.choice([1, size, size]) for size in full][rng.integers(4) :]
    mask = [None, normal(*shape), rng.random(shape) < 0.5][seed % 3]
    options = {"scale": [None, 0.3][seed // 3 % 2], "causal": bool(seed // 6 % 2)}
    with mxdnn.options(backend=backend):
        assert_close(
            mxdnn.attention(q, k, v, mask, **options), definition(q, k, v, mask, **options)
        )


def test_only_minus_infinity_hides_every_key(normal):
    q, k, v = normal(3, 1, 1, 2, 8)
    mask = np.array([[-np.inf], [np.finfo(np.float32).min]], np.float32)
    assert_close(mxdnn.attention(q, k, v, mask)[0, 0], [np.zeros(8), v[0, 0].mean(0)])


def test_no_keys_give_zeros(normal):
    y = mxdnn.attention(normal(1, 2, 3, 4), normal(1, 2, 0, 4), normal(1, 2, 0, 5))
    assert np.array_equal(y, np.zeros((1, 2, 3, 5)))


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
def test_gradient_with_a_query_that_sees_nothing(rng):
    q, k, v = rng.standard_normal((1, 4, 3, 5)), *rng.standard_normal((2, 1, 2, 4, 5))
    mask, dy = rng.random((3, 4)) < 0.7, rng.standard_normal(q.shape)
    mask[1] = False
    _, pullback = mxdnn.vjp(lambda *x: mxdnn.attention(*x, mask, causal=True), q, k, v)
    for position, dx in enumerate(pullback(dy)):
        step = 1e-6 * rng.standard_normal(dx.shape)
        ends = [
            [x + sign * step if n == position else x for n, x in enumerate((q, k, v))]
            for sign in (1, -1)
        ]
        above, below = (definition(*end, mask, causal=True) for end in ends)
        assert np.vdot(dx, step) == pytest.approx(np.vdot(above - below, dy) / 2, rel=1e-5)


def test_saves_and_pickles_with_free_lengths(normal, rng, tmp_path):
    def inputs(queries, keys):
        arrays = normal(2, 4, queries, 8), normal(2, 2, keys, 8), normal(2, 2, keys, 6)
        return dict(zip("qkv", arrays), mask=rng.random((2, 1, 1, keys)) < 0.6)

    model = mxdnn.compile(lambda q, k, v, mask: mxdnn.attention(q, k, v, mask, causal=True))
    model(**inputs(5, 7))
    shapes = {"q": (2, 4, None, 8), "k": (2, 2, None, 8), "v": (2, 2, None, 6)}
    model.save(tmp_path / "model.onnx", shapes=shapes | {"mask": (2, 1, 1, None)})
    given = inputs(9, 3)
    expected = definition(**given, causal=True)
    assert_close(session(tmp_path / "model.onnx").run(None, given)[0], expected)
    given = inputs(5, 7)
    assert_close(pickle.loads(pickle.dumps(model))(**given), definition(**given, causal=True))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3, 4)] * 3, r"q has shape \(2, 3, 4\), expected \(batch, heads"),
        ([(1, 2, 3, 4), (1, 2, 3, 5), (1, 2, 3, 5)], "k has shape"),
        ([(1, 2, 3, 4), (1, 2, 3, 4), (1, 2, 5, 4)], "v has shape"),
        ([(1, 3, 3, 4), (1, 2, 3, 4), (1, 2, 3, 4)], "k has 2 heads, which must divide the 3"),
        ([*[(1, 2, 3, 4)] * 3, (2, 1, 3, 3)], "mask of shape"),
    ],
)
def test_refuses_shapes(shapes, message, normal):
    with pytest.raises(mxdnn.ShapeError, match=f"attention: {message}"):
        mxdnn.attention(*(normal(*shape) for shape in shapes))


def test_refuses_a_mask_of_integers(normal):
    with pytest.raises(mxdnn.ParameterError, match="attention: mask has dtype int64"):
        mxdnn.attention(*normal(3, 1, 2, 3, 4), np.ones((3, 3), np.int64))

"""The tiled attention kernel against the definition in float64, at real sizes and odd ones."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn


def definition(q, k, v, mask, causal):
    k, v = (np.repeat(x.astype(np.float64), q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.swapaxes(2, 3) / q.shape[3] ** 0.5 + (0 if mask is None else mask)
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    peaks = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(peaks == -np.inf, 0, peaks))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masked", [None, "keys", "all"])
@pytest.mark.parametrize(
    ("batch", "heads", "shared", "queries", "keys", "depth", "value_depth"),
    [(1, 6, 6, 257, 257, 64, 64), (2, 4, 2, 131, 401, 33, 7), (3, 2, 1, 1, 97, 5, 70)],
)
def test_it_matches_the_definition(
    normal, rng, batch, heads, shared, queries, keys, depth, value_depth, masked, causal
):
    q = 3 * normal(batch, queries, heads, depth).swapaxes(1, 2)
    k, v = normal(batch, shared, keys, depth), normal(1, shared, keys, value_depth)
    mask = {None: None, "keys": normal(batch, 1, 1, keys), "all": normal(heads, queries, keys)}[
        masked
    ]
    if masked:
        mask[rng.random(mask.shape) < 0.3] = -np.inf
        mask[0, ..., : keys // 2] = -np.inf  # whole blocks, and with `causal` whole rows
    mxdnn.attention(q * np.nan, k, v, mask, causal=causal)  # poisons the buffers
    with mxdnn.profile() as ran:
        y = mxdnn.attention(q, k, v, mask, causal=causal)
    assert any(step.impl.startswith("mxdnn:attention") for step in ran.steps)
    assert_close(y, definition(q, k, v, mask, causal))


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("keys", [301, 13_200])  # copied by each worker, and too many for that
def test_many_queries_on_interleaved_heads(normal, keys, causal):
    shapes = (2, 197, 4, 33), (2, keys, 2, 33), (2, keys, 2, 7)
    q, k, v = (mxdnn.array(normal(*shape)).transpose(0, 2, 1, 3) for shape in shapes)
    y = mxdnn.attention(q, k, v, causal=causal)
    assert_close(y, definition(*map(np.asarray, (q, k, v)), None, causal))


def test_a_nan_reaches_only_its_own_query(normal):
    q, k, v = normal(3, 1, 2, 200, 16)
    q[0, 1, 77, 3] = np.nan
    is_nan = np.isnan(np.asarray(mxdnn.attention(q, k, v)))
    assert is_nan[0, 1, 77].all()
    assert is_nan.sum() == 16

"""Cross entropy and dropout."""

import pickle

import numpy as np
import pytest
from saving import run_saved

import mxdnn


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("shape", [(1, 1), (16, 1000), (2, 5, 3, 7)])
def test_cross_entropy_and_its_gradient(shape, smoothing, normal, rng):
    logits, labels = 30 * normal(*shape), rng.integers(shape[1], size=(shape[0], *shape[2:]))
    logs = logits - np.logaddexp.reduce(logits.astype(np.float64), 1, keepdims=True)
    targets = np.moveaxis(np.eye(shape[1])[labels], -1, 1) * (1 - smoothing) + smoothing / shape[1]
    expected = -(targets * logs).sum() / labels.size
    loss, gradient = mxdnn.value_and_grad(mxdnn.cross_entropy)(
        logits, labels, label_smoothing=smoothing
    )
    with mxdnn.options(check=True):
        eager = mxdnn.cross_entropy(logits, labels.astype("u2"), label_smoothing=smoothing)
    assert (eager.shape, eager.dtype) == ((), np.float32)
    np.testing.assert_allclose([loss, eager], expected, rtol=1e-5)
    np.testing.assert_allclose(gradient, (np.exp(logs) - targets) / labels.size, atol=1e-6)


def test_losses_add_up_in_out():
    totals = mxdnn.zeros(2)
    for _ in range(3):
        mxdnn.cross_entropy(np.ones((1, 4), np.float32), [0], out=totals[1, ...], req="add")
    np.testing.assert_allclose(totals, [0, 3 * np.log(4)], rtol=1e-6)


def test_a_masked_class_does_not_spoil_the_loss():
    loss, gradient = mxdnn.value_and_grad(mxdnn.cross_entropy)(np.float32([[0, -np.inf, 0]]), [2])
    np.testing.assert_allclose([loss, *gradient[0]], [np.log(2), 0.5, 0, -0.5], atol=1e-6)


@pytest.mark.parametrize("function", [mxdnn.cross_entropy, mxdnn.compile(mxdnn.cross_entropy)])
def test_bad_labels_are_refused(function, normal):
    for labels in [0, 3], [-1, 0]:
        with pytest.raises(IndexError):
            function(normal(2, 3), labels)
    with pytest.raises(mxdnn.ParameterError, match="expected integers"):
        function(normal(2, 3), [0.0, 1.0])
    with pytest.raises(mxdnn.ShapeError, match=r"labels has shape \(2, 1\), expected \(2,\)"):
        function(normal(2, 3), [[0], [1]])


def test_cross_entropy_saves_and_pickles(tmp_path, normal, rng):
    model = mxdnn.compile(lambda x, y: mxdnn.cross_entropy(x, y, label_smoothing=0.1))
    model(normal(4, 5), rng.integers(5, size=4))
    model.save(tmp_path / "m.onnx")
    x, y = normal(7, 5), rng.integers(5, size=7)
    results = *run_saved(tmp_path / "m.onnx", x, y), pickle.loads(pickle.dumps(model))(x, y)
    np.testing.assert_allclose(results, float(model(x, y)), rtol=1e-5)


def assert_dropped(y, rate):
    y = np.asarray(y).ravel()
    is_kept = y != 0
    np.testing.assert_allclose(y[is_kept], 1 / (1 - rate), rtol=1e-6)
    assert abs(is_kept.mean() - (1 - rate)) < 0.01
    assert abs((is_kept[1:] & is_kept[:-1]).mean() - (1 - rate) ** 2) < 0.01


ONES = np.ones((3, 17, 45, 45), np.float32)


@pytest.mark.parametrize("rate", [0, 0.1, 0.9])
def test_dropout_keeps_the_mean_and_follows_the_seed(rate):
    with mxdnn.options(check=True, backend="onednn"):
        y = mxdnn.dropout(ONES, rate, rng=np.random.default_rng(1))
    assert_dropped(y, rate)
    for x in mxdnn.array(ONES, layout="nChw16c"), ONES.astype(np.float64):
        assert np.array_equal(mxdnn.dropout(x, rate, rng=np.random.default_rng(1)) > 0, y > 0)


def test_dropout_at_its_limits(rng):
    assert not mxdnn.dropout(ONES, 1, rng=rng).any()
    assert mxdnn.dropout(ONES[:0], 0.5, rng=rng).shape == ONES[:0].shape
    with pytest.raises(mxdnn.ParameterError, match=r"dropout: rate=1\.5"):
        mxdnn.dropout(ONES, 1.5, rng=rng)
    with pytest.raises(mxdnn.ParameterError, match="default_rng"):
        mxdnn.dropout(ONES, 0.5, rng=0)


def test_a_compiled_function_draws_the_masks_that_eager_calls_do():
    def twice(rng):
        return lambda x: mxdnn.dropout(x, 0.5, rng=rng) + 2 * mxdnn.dropout(ONES, 0.5, rng=rng)

    eager, model = twice(np.random.default_rng(0)), mxdnn.compile(twice(np.random.default_rng(0)))
    for _ in range(2):
        assert np.array_equal(model(ONES), eager(ONES))
    assert np.array_equal(pickle.loads(pickle.dumps(model))(ONES), eager(ONES))


@pytest.mark.parametrize("wrap", [lambda fn: fn, mxdnn.compile])
def test_the_gradient_has_the_same_mask(wrap, rng):
    def loss(w):
        y = mxdnn.dropout(w, 0.3, rng=rng)
        return y.sum(), y

    @wrap
    def step(_):
        (_, y), gradient = mxdnn.value_and_grad(loss, has_aux=True)(ONES)
        return y, gradient

    first, second = step(ONES), step(ONES)
    assert np.array_equal(*first)
    assert np.array_equal(*second)
    assert not np.array_equal(first[0], second[0])
    y, pullback = mxdnn.vjp(lambda w: loss(w)[1], ONES)
    for _ in range(2):
        assert np.array_equal(pullback(ONES)[0], y)


def test_a_new_generator_needs_no_new_plan(programs):
    step = mxdnn.value_and_grad(lambda w, rng: mxdnn.dropout(w, 0.5, rng=rng).sum())
    assert len({float(step(ONES, np.random.default_rng(seed))[0]) for seed in range(3)}) == 3
    assert len(programs) == 1


def test_dropout_saves(tmp_path, rng):
    model = mxdnn.compile(lambda x: mxdnn.dropout(x, 0.25, rng=rng))
    model(ONES[:2])
    model.save(tmp_path / "m.onnx")
    assert_dropped(run_saved(tmp_path / "m.onnx", ONES)[0], 0.25)
    assert_dropped(mxdnn.load(tmp_path / "m.onnx")(ONES), 0.25)

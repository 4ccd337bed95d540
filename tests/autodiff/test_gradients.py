from contextlib import suppress

import numpy as np
import pytest
from corpus import assert_close
from random_calls import DIFFERENTIABLE, FAMILIES, Draws

import mxdnn

IMAGE = (2, 4, 3, 5)
BY_DIFFERENCES = {
    "power": (lambda a, b: (abs(a) + 1) ** b, IMAGE, (4, 1, 5)),
    "powers of numbers": (lambda a: a**2 + a**3 + 2**a, (3,)),
    "split": (lambda x: mxdnn.concat(mxdnn.split(x, [1, 3])[::-2]), IMAGE),
    "depth_to_space": (lambda x: mxdnn.depth_to_space(x, 2), (1, 8, 2, 3)),
    "depth_to_space CRD": (lambda x: mxdnn.depth_to_space(x, 2, "CRD"), (1, 8, 2, 3)),
    "instance_norm": (mxdnn.instance_norm, IMAGE, (4,), (4,)),
    "max": (lambda x: mxdnn.max(x, (0, 2)), IMAGE),
    "min": (lambda x: mxdnn.min(x, -1, keepdims=True) + x.min(), IMAGE),
    "reshape": (lambda x: x.reshape(5, -1), IMAGE),
    "transpose": (lambda x: x.transpose(2, 0, -1, 1), IMAGE),
    "views of views": (lambda x: x.T[1:, ::-1].reshape(4, -1)[None, 2], IMAGE),
    "pick": (lambda x: x[[1, 1, 0], :, [2, 2, 0]], IMAGE),
    "even lrn": (lambda x: mxdnn.lrn(x, size=2, alpha=0.5), IMAGE),
    "activation=": (lambda x, w: mxdnn.convolution(x, w, activation="tanh"), IMAGE, (2, 4, 2, 2)),
    "shared": (lambda x: x * mxdnn.softmax(x) + x[0], IMAGE),
    **{
        f"pad {mode}": (lambda x, mode=mode: mxdnn.pad(x, ((0, 1), (5, 2)), mode), (2, 3))
        for mode in ("constant", "edge", "reflect")
    },
}


@pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
@pytest.mark.parametrize("name", BY_DIFFERENCES)
def test_gradients_match_finite_differences(name, rng):
    function, *shapes = BY_DIFFERENCES[name]
    arrays = [mxdnn.array(rng.standard_normal(shape)) for shape in shapes]
    y, pullback = mxdnn.vjp(function, *arrays)
    dy, step = rng.standard_normal(y.shape), 1e-6
    for array, gradient in zip(arrays, pullback(dy), strict=True):
        expected = np.empty(array.shape)
        for index in np.ndindex(array.shape):
            centre, sums = array[index], []
            for offset in (step, -step):
                array[index] = centre + offset
                sums.append(np.sum(np.asarray(function(*arrays)) * dy))
            array[index] = centre
            expected[index] = (sums[0] - sums[1]) / (2 * step)
        assert gradient.dtype == np.float64
        assert_close(gradient, expected, 1e-7)


def compare_gradients(family, seed):
    """Compares the gradients of a random call with those on NumPy in float64."""
    draws = Draws([FAMILIES.index(family), seed, 1])
    while True:
        call = getattr(draws, family)()

        def function(*arrays, call=call):
            return call.run(arrays)

        with suppress(mxdnn.ShapeError), mxdnn.options(backend="numpy"):
            results, pullback = mxdnn.vjp(function, *(np.array(a, float) for a in call.arrays))
            seeds = [draws.normal(*result.shape) for result in results]
            expected = pullback(seeds)
            break
    arrays = [draws.laid_out(array) for array in call.arrays]
    with mxdnn.profile() as ran:
        try:
            gradients = mxdnn.vjp(function, *arrays)[1]([draws.laid_out(dy) for dy in seeds])
            for got, wanted in zip(gradients, expected, strict=True):
                assert_close(got, wanted, 1e-4)
        except Exception as error:
            layouts = [f"{a.shape} {getattr(a, 'layout', 'numpy')}" for a in arrays]
            kernels = [step.impl for step in ran.steps if step.op != "reorder"]
            error.add_note(f"seed {seed}: {call.name} of {layouts}, {call.keywords}, on {kernels}")
            raise


@pytest.mark.parametrize("family", DIFFERENTIABLE)
def test_random_gradients_match_the_fallback(family):
    for seed in range(8):
        compare_gradients(family, seed)


DATA, FILTERS, VECTOR = (2, 16, 8, 8), (16, 16, 3, 3), (16,)
STATISTICS = np.ones((2, 16), np.float32)
NATIVE = {
    "convolution": (mxdnn.convolution, DATA, FILTERS, VECTOR),
    "strided": (lambda x, w: mxdnn.convolution(x, w, stride=2, pad=1), DATA, FILTERS),
    "depthwise": (lambda x, w: mxdnn.convolution(x, w, groups=16), DATA, (16, 1, 3, 3)),
    "deconvolution": (lambda *a: mxdnn.deconvolution(*a, stride=2), DATA, FILTERS, VECTOR),
    "max pooling": (lambda x: mxdnn.pooling(x, kernel=3, stride=2, pad=1), DATA),
    "avg pooling": (lambda x: mxdnn.pooling(x, "avg", kernel=2, stride=2), DATA),
    "global pooling": (lambda x: mxdnn.pooling(x, "avg", global_pool=True), DATA),
    "relu": (mxdnn.relu, DATA),
    "gelu": (lambda x: mxdnn.activation(x, "gelu"), DATA),
    "batch_norm": (lambda *a: mxdnn.batch_norm(*a, *STATISTICS), DATA, VECTOR, VECTOR),
    "training": (
        lambda *a: mxdnn.batch_norm(*a, *STATISTICS.copy(), training=True),
        *(DATA, VECTOR, VECTOR),
    ),
    "lrn": (lambda x: mxdnn.lrn(x, size=5), DATA),
    "softmax": (mxdnn.softmax, (4, 10)),
    "log_softmax": (mxdnn.log_softmax, (4, 10)),
    "fully_connected": (mxdnn.fully_connected, DATA, (16, 1024), VECTOR),
    "concat": (lambda *a: mxdnn.concat(a), DATA, DATA),
    "add_n": (lambda *a: mxdnn.add_n(*a, scales=[2, 3]), DATA, DATA),
    "copy": (mxdnn.copy, DATA),
}


@pytest.mark.parametrize("name", NATIVE)
def test_backward_passes_run_natively(name, normal, steps_of):
    function, *shapes = NATIVE[name]
    y, pullback = mxdnn.vjp(function, *(normal(*shape) for shape in shapes))
    steps = steps_of(pullback, normal(*y.shape))
    assert steps
    assert [step for step in steps if step.impl == "numpy" or step.impl.startswith("ref")] == []


@pytest.mark.parametrize("layout", ["nChw8c", "nChw16c"])
@pytest.mark.parametrize("channels", [15, 16, 17, 64])
@pytest.mark.parametrize("start", [0, 3, 16])
def test_batch_norm_of_a_view_of_blocked_data(channels, start, layout, normal):
    whole, (gamma, beta) = normal(3, 85, 4, 4), normal(2, channels)
    part = np.s_[1:, start : start + channels]
    view, dy = mxdnn.array(whole, layout=layout)[part], normal(2, channels, 4, 4)
    statistics = np.ones((2, channels), np.float32)
    y, pullback = mxdnn.vjp(
        lambda *a: mxdnn.batch_norm(*a, *statistics, training=True), view, gamma, beta
    )

    def mean(array):
        return array.mean((0, 2, 3), keepdims=True)

    centred, scale = whole[part] - mean(whole[part]), gamma[:, None, None]
    deviation = np.sqrt(mean(centred**2) + 1e-5)
    unit = centred / deviation
    dx, dgamma, dbeta = pullback(dy)
    assert_close(y, unit * scale + beta[:, None, None])
    assert_close(dx, (dy - mean(dy) - unit * mean(dy * unit)) * scale / deviation)
    assert_close(dgamma, (dy * unit).sum((0, 2, 3)))
    assert_close(dbeta, dy.sum((0, 2, 3)))


@pytest.mark.parametrize("size", [3, 5, 7, 15, 1])
@pytest.mark.parametrize("channels", [3, 17, 32])
def test_lrn_gradients_of_every_size(channels, size, normal):
    x, dy = normal(2, 2, channels, 3, 3)

    def gradient():
        return mxdnn.vjp(lambda x: mxdnn.lrn(x, size=size, alpha=0.5), x)[1](dy)[0]

    with mxdnn.options(backend="numpy"):
        expected = gradient()
    assert_close(gradient(), expected)

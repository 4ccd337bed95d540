"""Winograd's inner product: as accurate as plain sums on ordinary data, and safe on any other."""

import numpy as np
import pytest
from corpus import assert_close

import mxdnn
from mxdnn._kernels import gemm
from mxdnn._native.cpu_info import CPU

pytestmark = pytest.mark.skipif(CPU.kernel_variant != "avx512", reason="it needs AVX-512")


@pytest.fixture(autouse=True)
def _on_any_vendor(monkeypatch):
    monkeypatch.setattr(gemm, "CPU", CPU._replace(pairing_is_faster=True))
    mxdnn.clear_caches()
    yield
    mxdnn.clear_caches()


def paired(layer, x):
    model = mxdnn.compile(layer)
    model(x * np.float32("nan"))  # poisons the buffers
    with mxdnn.profile() as ran:
        y = np.asarray(model(x))
    assert any("gemm_paired" in step.impl for step in ran.steps)
    return y


def product(x, weight):
    weight = weight.astype(np.float32)
    return paired(lambda x: mxdnn.fully_connected(x, weight), x.astype(np.float32))


def assert_goes_with_the_terms(x, weight, tolerance):
    """The bound of a plain sum, which holds for each result however small it is."""
    x, weight = (each.astype(np.float32).astype(np.float64) for each in (x, weight))
    assert (abs(product(x, weight) - x @ weight.T) <= tolerance * (abs(x) @ abs(weight.T))).all()


@pytest.mark.parametrize(
    ("rows", "depth", "filters"),
    [(1, 2048, 1000), (49, 512, 2049), (127, 3071, 385), (257, 385, 1153), (1501, 130, 529)],
)
@pytest.mark.parametrize("mean", [0, 3])
def test_real_sizes(normal, rows, depth, filters, mean):
    assert_goes_with_the_terms(normal(rows, depth) + mean, normal(filters, depth), 1e-6)


def test_windows_and_epilogues(normal):
    first, second = normal(301, 67, 3, 3) / 24, normal(301, 200, 2, 2) / 17
    bias, x = normal(301), normal(2, 67, 29, 31)

    def network(x):
        y = mxdnn.convolution(x, first, bias, stride=2, pad=1, activation="gelu")
        return mxdnn.relu(mxdnn.deconvolution(y, second, stride=2) + 1)

    with mxdnn.options(backend="numpy"):
        expected = network(x)
    assert_close(paired(network, x), expected)


def test_rows_and_filters_of_any_magnitude(normal):
    rows, filters = np.logspace(-30, 30, 25)[:, None], np.logspace(-5, 5, 400)[:, None]
    assert_goes_with_the_terms(normal(25, 500) * rows, normal(400, 500) * filters, 1e-6)
    filters = np.logspace(-30, 33, 400)[:, None]
    assert_goes_with_the_terms(normal(7, 500), normal(400, 500) * filters, 1e-6)


@pytest.mark.parametrize("count", [1, 4, 12, 20, 60, 200])
@pytest.mark.parametrize("huge", [1e2, 1e3, 1e4, 1e6, 1e12])
def test_features_that_were_never_normalised(normal, huge, count):
    units = np.where(np.arange(500) < count, huge, 1)
    weight = normal(400, 500) / units
    weight[::24] = normal(17, 500)  # as if dead, and so never trained to scale them down
    assert_goes_with_the_terms(normal(13, 500) * units, weight, 1e-5)


@pytest.mark.parametrize("mean", [1, 100])
def test_a_mean_costs_no_accuracy(normal, mean):
    x, weight = normal(64, 768) + mean, normal(400, 768)
    weight -= weight.mean(1, keepdims=True)
    exact = x.astype(np.float64) @ weight.T
    with mxdnn.options(winograd=False):
        plain = np.asarray(mxdnn.fully_connected(x, mxdnn.array(weight)))
    assert np.linalg.norm(product(x, weight) - exact) < 2 * np.linalg.norm(plain - exact)


def test_one_hot_rows_select_exactly(normal):
    weight, x = normal(400, 500) ** 3, normal(1000, 500)
    x[::2] = np.eye(500)
    assert np.array_equal(product(x, weight)[::2], weight.T)


@pytest.mark.parametrize("width", [1, 9, 250])
def test_a_bank_of_filters_keeps_quiet_bands_beside_loud_ones(normal, width):
    bands = abs(np.arange(500) - np.arange(400)[:, None]) < (width + 1) / 2
    spectrum = normal(13, 500) ** 2 * np.logspace(15, -15, 500)
    assert_goes_with_the_terms(spectrum, bands * abs(normal(400, 500)), 2e-6)


@pytest.mark.parametrize(
    ("data", "weights", "step"), [(1, 5000, 1), (30_000, 1, 1), (2000, 127, 2.0**-10)]
)
def test_sums_of_fixed_point_numbers_are_exact(rng, data, weights, step):
    x = rng.integers(-data, data + 1, (13, 500))
    weight = rng.integers(1, weights + 1, (400, 500)) * rng.choice([-step, step], (400, 500))
    assert np.array_equal(product(x, weight), x @ weight.T)


def test_rows_and_filters_of_zeros_give_zeros(normal):
    x, weight = normal(13, 500), normal(400, 500)
    x[3] = weight[7] = 0
    y = product(x, weight)
    assert not y[3].any()
    assert not y[:, 7].any()


def test_around_a_depthwise_layer(normal):
    wide, depthwise = normal(771, 257, 1, 1) / 16, normal(771, 1, 3, 3)
    narrow, x = normal(257, 771, 1, 1) / 28, normal(2, 257, 29, 15)

    def block(x):
        y = mxdnn.convolution(x, wide, activation="relu")
        return x + mxdnn.convolution(mxdnn.convolution(y, depthwise, groups=771, pad=1), narrow)

    with mxdnn.options(backend="numpy"):
        expected = block(x)
    assert_close(paired(block, x), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_stays_as_in_numpy(normal, value):
    x, weight = normal(20, 900), normal(400, 900)
    x[7, 899] = x[11, 0] = weight[100, 4] = value
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64) @ weight.T
    np.testing.assert_allclose(product(x, weight), expected, atol=2e-4)


def test_a_row_does_not_depend_on_the_others_or_on_threads(normal):
    x, weight, threads = normal(100, 1000), normal(500, 1000), mxdnn.get_num_threads()
    x[::3, :2] = 1e6
    whole = product(x, weight)
    try:
        mxdnn.set_num_threads(3)
        for rows in slice(1), slice(1, 2), slice(5, 62):
            assert np.array_equal(product(x[rows], weight), whole[rows])
    finally:
        mxdnn.set_num_threads(threads)


def test_the_option_turns_it_off(normal, steps_of):
    weight = mxdnn.array(normal(400, 500))
    with mxdnn.options(winograd=False):
        steps = steps_of(mxdnn.fully_connected, normal(9, 500), weight)
    assert "mxdnn:gemm_avx512" in [step.impl for step in steps]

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


@pytest.mark.parametrize("huge", [1e3, 1e6, 1e12])
def test_features_that_were_never_normalised(normal, huge):
    units = np.where(np.arange(500) < 4, huge, 1)
    assert_goes_with_the_terms(normal(13, 500) * units, normal(400, 500) / units, 1e-6)


@pytest.mark.parametrize("width", [1, 9, 250])
def test_a_bank_of_filters_keeps_quiet_bands_beside_loud_ones(normal, width):
    bands = abs(np.arange(500) - np.arange(400)[:, None]) < (width + 1) / 2
    spectrum = normal(13, 500) ** 2 * np.logspace(15, -15, 500)
    assert_goes_with_the_terms(spectrum, bands * abs(normal(400, 500)), 2e-6)


def test_zeros_and_small_integers_are_exact(rng):
    x, weight = rng.integers(-9, 9, (13, 500)), rng.choice([-9, -2, 1, 7], (400, 500))
    x[3] = x[5, :256] = weight[7] = 0
    assert np.array_equal(product(x, weight), x @ weight.T)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_stays_as_in_numpy(normal, value):
    x, weight = normal(20, 900), normal(400, 900)
    x[7, 899] = x[11, 0] = weight[100, 4] = value
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64) @ weight.T
    np.testing.assert_allclose(product(x, weight), expected, atol=2e-4)


def test_a_row_does_not_depend_on_the_others_or_on_threads(normal):
    x, weight, threads = normal(100, 1000), normal(500, 1000), mxdnn.get_num_threads()
    x[::3, :2], weight[:, :2] = 1e6, 1e-6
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

"""precision="int16": its error stays within its bound on any data, and no sum overflows."""

import pickle

import numpy as np
import onnxruntime
import pytest
from corpus import assert_close

import mxdnn
from mxdnn._native.cpu_info import CPU

needs_int16 = pytest.mark.skipif(not CPU.int16_is_faster, reason="the CPU would run float32")


def product(weight):
    return mxdnn.compile(lambda x: mxdnn.fully_connected(x, weight), precision="int16")


def in_int16(model, x):
    with mxdnn.profile() as ran:
        y = np.asarray(model(x))
    assert any("int16" in step.impl for step in ran.steps)
    return y


def assert_within_bound(x, weight):
    """Each factor errs by at most half a step in each element, and a step is 1/32,767 of a norm."""
    x, weight = x.astype(np.float32), weight.astype(np.float32)
    y = in_int16(product(weight), x)
    x, weight = x.astype(np.float64), weight.astype(np.float64)
    norms = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(weight, axis=1))
    assert (abs(y - x @ weight.T) <= min(x.shape[1], 400) ** 0.5 / 32767 * norms).all()


def rows(rng, count, depth):
    """Among them the worst for overflow: equal magnitudes, and one or two elements alone."""
    kinds = [
        lambda: rng.standard_normal(depth),
        lambda: np.ones(depth),
        lambda: rng.choice([-1.0, 1.0], depth),
        lambda: np.bincount(rng.integers(depth, size=rng.integers(1, 4)), minlength=depth),
        lambda: rng.standard_normal(depth) + 1e6 * (np.arange(depth) == rng.integers(depth)),
        lambda: np.exp(5 * rng.standard_normal(depth)),
        lambda: np.zeros(depth),
    ]
    return np.array([kinds[number % 7]() for number in range(count)])


@needs_int16
@pytest.mark.parametrize("seed", range(12))
def test_no_sum_overflows_where_rows_and_filters_are_parallel(seed):
    rng = np.random.default_rng(seed)
    weight = rows(rng, 70, [63, 384, 385, 1537][seed % 4])
    assert_within_bound(np.concatenate([weight, -weight[:9]]), weight)


@needs_int16
def test_very_long_sums(rng):
    weight = rows(rng, 21, 1_000_003)
    assert_within_bound(weight[:7], weight)


@needs_int16
@pytest.mark.parametrize("magnitude", [1e-33, 1e-25, 1e-13, 1e14, 1e20, 1e35])
def test_huge_and_tiny_rows(normal, magnitude):
    assert_within_bound(normal(13, 500) * magnitude, normal(65, 500))


@needs_int16
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_reaches_its_results_alone(normal, value):
    model, x = product(normal(100, 900)), normal(20, 900)
    clean = in_int16(model, x)
    x[7, 899] = x[11, 0] = value
    y = in_int16(model, x)
    assert np.isnan(y[[7, 11]]).all()
    assert np.array_equal(np.delete(y, [7, 11], 0), np.delete(clean, [7, 11], 0))


@pytest.fixture
def network(normal):
    def layer(*shape):
        return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5), normal(shape[0])

    stem, middle, wide = layer(67, 35, 3, 3), layer(67, 67, 3, 3), layer(201, 67, 1, 1)
    depthwise, narrow, up = layer(201, 1, 3, 3), layer(67, 201, 1, 1), normal(67, 40, 2, 2) / 8

    def run(x):
        x = mxdnn.convolution(x, *stem, stride=2, pad=1, activation="swish")
        x = mxdnn.convolution(x, *middle, pad=1)
        y = mxdnn.convolution(x, *wide, activation="relu")
        y = mxdnn.convolution(y, *depthwise, groups=201, pad=1)
        return mxdnn.deconvolution(mxdnn.convolution(y, *narrow) + x, up, stride=2)

    return run


@needs_int16
@pytest.mark.parametrize("side", [13, 57])
def test_a_network_is_accurate_and_a_sample_does_not_depend_on_its_batch(network, normal, side):
    model, x = mxdnn.compile(network, precision="int16"), normal(5, 35, side, side + 2)
    x[1] *= 1e6
    model(x * np.nan)  # poisons the buffers
    y = in_int16(model, x)
    with mxdnn.options(backend="numpy"):
        expected = np.asarray(network(x[:1]))
    assert 0 < np.linalg.norm(y[:1] - expected) < 4e-4 * np.linalg.norm(expected)
    assert np.array_equal(y[:1], in_int16(model, x[:1]))


@needs_int16
@pytest.mark.parametrize("channels", [8, 64])
def test_a_larger_batch_chooses_no_other_kernel_before_a_depthwise_layer(normal, channels):
    first, second = normal(channels, 100, 3, 3), normal(channels, 1, 3, 3)

    def block(x):
        return mxdnn.convolution(mxdnn.convolution(x, first, pad=1), second, groups=channels, pad=1)

    model, x = mxdnn.compile(block, precision="int16"), normal(4, 100, 9, 200)
    threads = mxdnn.get_num_threads()
    mxdnn.set_num_threads(2)
    try:
        assert np.array_equal(np.asarray(model(x))[:1], model(x[:1]))
    finally:
        mxdnn.set_num_threads(threads)


@needs_int16
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys", "depth"), [(257, 257, 64), (101, 193, 33)])
def test_attention(normal, queries, keys, depth, causal):
    def attend(q, k, v, mask):
        return mxdnn.attention(q, k, v, mask, causal=causal)

    arrays = normal(2, 4, queries, depth), *normal(2, 2, 2, keys, depth), normal(2, 1, 1, keys)
    arrays[3][1, ..., :100] = -np.inf
    arrays[0][0, 1, 7, 3] = np.nan
    model = mxdnn.compile(attend, precision="int16")
    y = in_int16(lambda _: model(*arrays), None)
    with mxdnn.options(backend="numpy"):
        assert_close(y, attend(*arrays), 2e-4)


@needs_int16
def test_check_mode_knows_its_tolerance(network, normal, rng):
    with mxdnn.options(check=True):
        in_int16(mxdnn.compile(network, precision="int16"), normal(1, 35, 15, 15))
        in_int16(product(normal(64, 400)), rows(rng, 14, 400).astype(np.float32))


@needs_int16
def test_it_pickles_and_saves_as_its_float32_graph(network, normal, tmp_path):
    model, x = mxdnn.compile(network, precision="int16"), normal(1, 35, 9, 9)
    y = in_int16(model, x)
    assert np.array_equal(y, in_int16(pickle.loads(pickle.dumps(model)), x))
    model.save(tmp_path / "model.onnx")
    (saved,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})
    assert_close(saved, network(x))
    assert np.array_equal(y, in_int16(mxdnn.load(tmp_path / "model.onnx", precision="int16"), x))


@needs_int16
def test_eager_calls_and_other_models_within_it_stay_in_float32(normal):
    weight, x = mxdnn.array(normal(64, 400)), normal(3, 400)
    inner, seen = mxdnn.compile(lambda x: mxdnn.fully_connected(x, weight)), []

    def outer(y):
        seen.extend([mxdnn.fully_connected(x, weight), inner(x)])
        return mxdnn.fully_connected(y, weight)

    in_int16(mxdnn.compile(outer, precision="int16"), x)
    assert all(np.array_equal(y, mxdnn.fully_connected(x, weight)) for y in seen)


def test_with_avx2(run_python):
    chosen = "parallel or accurate or huge or attention"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("limit", ["SSE41", "AVX512_CORE"])
def test_where_it_is_no_faster_it_runs_float32_and_says_so_once(run_python, limit):
    script = """if True:
        import numpy as np, mxdnn
        from mxdnn._native.cpu_info import CPU
        x = np.random.default_rng(0).standard_normal((64, 400), np.float32)
        results = [mxdnn.compile(lambda y: y @ x.T, precision=p)(x) for p in PRECISIONS]
        print(np.array_equal(results[0], results[2]), CPU.vector_bytes)
    """.replace("PRECISIONS", "('int16', 'int16', 'float32')")
    done = run_python("-W", "always", "-c", script, ONEDNN_MAX_CPU_ISA=limit)
    if done.stdout == "False 32\n":
        pytest.skip("the CPU has AVX2, and no AVX-512")
    assert done.stdout.startswith("True")
    assert done.stderr.count("runs in float32") == 1

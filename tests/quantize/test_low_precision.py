"""bfloat16 and int8, against float32 and against ONNX Runtime."""

import pickle

import numpy as np
import pytest

import mxdnn
from mxdnn._native.cpu_info import CPU
from mxdnn._quantize.histogram import Histogram

needs_bfloat16 = pytest.mark.skipif(not CPU.multiplies_bfloat16, reason="the CPU lacks bfloat16")
SHAPE = (4, 3, 16, 16)


@pytest.fixture
def network(normal):
    """Every way in which data should stay narrow: residual sums, concat, pooling and views."""

    def layer(filters, channels, kernel):
        fan_in = np.float32(channels * kernel * kernel)
        return mxdnn.array(normal(filters, channels, kernel, kernel) / fan_in**0.5), normal(
            filters
        ) / 4

    stem, first, second, side = layer(16, 3, 3), layer(16, 16, 3), layer(16, 16, 1), layer(8, 16, 1)
    depthwise, up = layer(24, 1, 3), normal(24, 8, 2, 2) / 5
    norm = [abs(normal(16)) + 0.5 for _ in range(4)]
    dense = normal(10, 128) / 11

    def run(x):
        x = mxdnn.relu(mxdnn.batch_norm(mxdnn.convolution(x, *stem, pad=1), *norm))
        x = mxdnn.pooling(x, "max", kernel=2, stride=2)
        y = mxdnn.convolution(x, *first, pad=1, activation="relu")
        x = mxdnn.relu(mxdnn.convolution(y, *second) + x)
        x = mxdnn.concat([x, mxdnn.convolution(x, *side)])
        x = mxdnn.convolution(x, *depthwise, pad=1, stride=2, groups=24, activation="relu6")
        x = mxdnn.deconvolution(x, up, stride=2, activation="leaky_relu")
        # With an odd count no mean lies halfway between two steps, where runtimes may differ.
        x = mxdnn.pooling(x, "avg", kernel=5)
        return mxdnn.fully_connected(x.reshape(x.shape[0], -1), dense)

    run.stem = stem[0]
    return run


@pytest.fixture
def batches(normal):
    return [normal(*SHAPE) for _ in range(8)]


def error(got, expected):
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.dtype == np.float32
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def steps(model, x):
    model(x)
    with mxdnn.profile() as ran:
        model(x)
    return ran.steps


@needs_bfloat16
def test_bfloat16_is_close_to_float32_and_not_equal(network, normal):
    x = normal(*SHAPE)
    model = mxdnn.compile(network, precision="bfloat16")
    assert 1e-4 < error(model(x), network(x)) < 1e-2
    assert all(
        "bf16" in s.impl or "amx" in s.impl for s in steps(model, x) if s.op == "deconvolution"
    )
    with mxdnn.options(check=True):
        model(x)


@needs_bfloat16
def test_bfloat16_leaves_softmax_and_statistics_in_float32(normal):
    ones, zeros, x = np.ones(8, np.float32), np.zeros(8, np.float32), normal(2, 8, 5, 5) + 100

    def sensitive(x):
        return mxdnn.softmax(mxdnn.instance_norm(x, ones, zeros), axis=1)

    assert np.array_equal(mxdnn.compile(sensitive, precision="bfloat16")(x), sensitive(x))


def test_bfloat16_warns_once_where_the_cpu_lacks_it(run_python):
    script = """
import warnings, numpy as np, mxdnn
w, x = np.random.rand(2, 8, 8, 1, 1).astype("f")
with warnings.catch_warnings(record=True) as seen:
    warnings.simplefilter("always")
    models = [mxdnn.compile(lambda x: mxdnn.convolution(x, w), precision="bfloat16") for _ in "ab"]
    assert np.allclose(models[0](x), mxdnn.convolution(x, w), 1e-6)
(warning,) = seen
assert warning.category is mxdnn.FallbackWarning and "float32" in str(warning.message)
"""
    done = run_python("-c", script, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w, b: mxdnn.convolution(x, w, b, pad=1), [(2, 16, 5, 5), (8, 16, 3, 3), (8,)]),
        (mxdnn.fully_connected, [(3, 40), (7, 40)]),
        (mxdnn.matmul, [(2, 3, 40), (2, 40, 5)]),
        (lambda x: mxdnn.pooling(x, kernel=2), [(2, 16, 5, 5)]),
        (lambda a, b: mxdnn.concat([a, b]), [(2, 3, 4), (2, 5, 4)]),
        (lambda a, b: mxdnn.add(a, b) * 2, [(2, 3, 4), (3, 1)]),
        (mxdnn.softmax, [(3, 20)]),
        (mxdnn.relu, [(3, 20)]),
    ],
)
@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_eager_operators_take_bfloat16(normal, function, shapes, backend):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    arrays = [normal(*shape).astype(bfloat16) for shape in shapes]
    with mxdnn.options(backend=backend):
        result = function(*map(mxdnn.array, arrays))
    expected = np.asarray(function(*(array.astype(np.float32) for array in arrays)))
    assert result.dtype == bfloat16
    np.testing.assert_allclose(result.to_numpy().astype(np.float32), expected, 2**-8, 1e-5)


def test_int8_is_close_to_float32(network, batches, normal):
    model = mxdnn.quantize(mxdnn.compile(network), iter(batches))
    for x in normal(*SHAPE), normal(1, *SHAPE[1:]):
        assert 1e-3 < error(model(x), network(x)) < 0.05
        with mxdnn.options(check=True):
            model(x)


def test_data_stays_int8_from_the_first_layer_to_the_last(network, batches):
    ran = steps(mxdnn.quantize(mxdnn.compile(network), batches), batches[0])
    ops = [step.op for step in ran]
    assert (ops[0], ops.count("quantize"), ops.count("dequantize")) == ("quantize", 1, 0)
    assert not {"add", "activation", "batch_norm", "round"} & set(ops)
    assert not any(step.reason for step in ran)


def test_exclude_and_the_report(network, batches):
    model = mxdnn.compile(network)
    whole = mxdnn.quantize(model, batches)
    names = [row.name for row in whole.report]
    assert len(names) == 7
    assert all(row.precision == "int8" and 0 < row.own_error < 0.05 for row in whole.report)
    assert all(name in str(whole.report) for name in names)
    assert model.report is None

    partial = mxdnn.quantize(model, batches, exclude=names[:2])
    assert [row.precision for row in partial.report] == ["float32"] * 2 + ["int8"] * 5
    assert partial.report[0].total_error < 1e-6
    none = mxdnn.quantize(model, batches, exclude=names)
    assert error(none(batches[0]), model(batches[0])) < 1e-6
    with pytest.raises(mxdnn.ParameterError, match=r"nonesuch.*convolution0"):
        mxdnn.quantize(model, batches, exclude=["nonesuch"])


def test_the_report_points_at_the_layer_that_loses_most(normal):
    spread = np.ones((8, 1), np.float32)
    spread[0] = 15  # one large feature leaves few steps for the others, which alone matter
    first, second = normal(8, 8) * spread, normal(8, 8) * (spread.T == 1)
    model = mxdnn.compile(lambda x: mxdnn.fully_connected(mxdnn.fully_connected(x, first), second))
    report = mxdnn.quantize(model, [normal(64, 8) for _ in range(4)]).report
    assert report[1].own_error > 4 * report[0].own_error


@pytest.mark.parametrize(
    ("batches", "words"),
    [
        ([], "empty"),
        ([np.zeros((0, 4), np.float32)], "empty"),
        ([np.ones((2, 4)), np.full((2, 4), np.nan)], "batch 1.*NaN"),
        ([np.full((2, 4), np.inf)], "batch 0.*infinity"),
        ([np.full((2, 4), 3e38)], "not finite"),
        (np.ones((2, 4)), r"\[images\]"),
    ],
)
def test_bad_calibration_data(batches, words):
    weight = np.ones((4, 4), np.float32)
    model = mxdnn.compile(lambda x: mxdnn.fully_connected(mxdnn.fully_connected(x, weight), weight))
    with pytest.raises(mxdnn.ParameterError, match=words):
        mxdnn.quantize(model, batches)


def test_calibration_resists_an_outlier(network, batches, normal):
    spoilt = [batch.copy() for batch in batches]
    spoilt[3][0, 0, 5, 5] = 1e5
    model, x = mxdnn.quantize(mxdnn.compile(network), spoilt), normal(*SHAPE)
    assert error(model(x), network(x)) < 0.1


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3, 1e-3), (-1e-12, 1e-12), (-5e4, 2e4)])
def test_a_bounded_value_keeps_its_range(rng, low, high):
    histogram = Histogram()
    histogram.add(rng.uniform(low, high, 100_000).astype(np.float32))
    np.testing.assert_allclose(histogram.range(), (low, high), atol=0.02 * (high - low))


@pytest.mark.parametrize("tiny", [1e-6, 0])
def test_a_channel_of_tiny_weights_keeps_its_bias(normal, tiny):
    weight, bias, x = normal(8, 16, 3, 3), np.full(8, 0.5, np.float32), normal(2, 16, 6, 6)
    weight[3] = tiny
    model = mxdnn.quantize(mxdnn.compile(lambda x: mxdnn.convolution(x, weight, bias)), [x])
    np.testing.assert_allclose(model(x)[:, 3], 0.5, atol=1e-4)


def test_no_sixteen_bit_saturation_without_vnni(run_python):
    script = """
import numpy as np, mxdnn
x, w = np.full((1, 64, 6, 6), 255, "f"), np.full((16, 64, 3, 3), 127, "f")
rows = w.reshape(16, -1)
for fn in lambda x: mxdnn.convolution(x, w), lambda x: mxdnn.fully_connected(x[..., :3, :3], rows):
    y = mxdnn.quantize(mxdnn.compile(fn), [x])(x)
    np.testing.assert_allclose(y, 255 * 127 * 64 * 9, 1e-5)
"""
    done = run_python("-c", script, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stderr


def test_int8_under_avx2(run_python):
    chosen = "int8_is_close or stays_int8 or tiny_weights"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stdout


def test_a_quantised_model_follows_writes_to_its_weights(normal):
    weight, x = mxdnn.array(normal(8, 16)), normal(32, 16)
    model = mxdnn.quantize(mxdnn.compile(lambda x: mxdnn.fully_connected(x, weight)), [x])
    before = np.asarray(model(x))
    weight *= 4
    assert error(model(x), 4 * before) < 1e-6


@pytest.mark.parametrize("precision", [pytest.param("bfloat16", marks=needs_bfloat16), "int8"])
def test_pickles_keep_the_precision(network, batches, precision):
    if precision == "int8":
        model = mxdnn.quantize(mxdnn.compile(network), batches)
    else:
        model = mxdnn.compile(network, precision=precision)
    expected = model(batches[0])
    assert np.array_equal(pickle.loads(pickle.dumps(model))(batches[0]), expected)


def run_in_onnx_runtime(path, x):
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = runtime.InferenceSession(path, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def conversions(model, x):
    return [step.op for step in steps(model, x) if step.op in ("quantize", "dequantize")]


# Without VNNI the weights lose a bit, so two runtimes agree only as well as int8 and float32 do.
AGREEMENT = 0.05 if CPU.int8_products_saturate else 0.01


def test_saves_as_qdq_and_loads_back_in_int8(network, batches, tmp_path):
    onnx, path, x = pytest.importorskip("onnx"), tmp_path / "int8.onnx", batches[0]
    model = mxdnn.quantize(mxdnn.compile(network), batches)
    model.save(path, shapes={"x": (None, *SHAPE[1:])})
    onnx.checker.check_model(path, full_check=True)
    weights = [tensor for tensor in onnx.load(path).graph.initializer if len(tensor.dims) > 1]
    assert {tensor.data_type for tensor in weights} == {onnx.TensorProto.INT8}
    assert error(run_in_onnx_runtime(path, x), model(x)) < AGREEMENT
    loaded = mxdnn.load(path)
    assert error(loaded(x), model(x)) < 1e-6
    assert conversions(loaded, x) == ["quantize"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("data_type", ["QInt8", "QUInt8"])
def test_runs_onnx_runtimes_qdq_files_in_int8(network, batches, tmp_path, per_channel, data_type):
    quantization = pytest.importorskip("onnxruntime.quantization")
    source, path, x = tmp_path / "float.onnx", tmp_path / "qdq.onnx", batches[0]
    mxdnn.compile(network).save(source, shapes={"x": SHAPE})
    feeds = iter([{"x": batch} for batch in batches])
    reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
    activations = getattr(quantization.QuantType, data_type)
    quantization.quantize_static(
        source, path, reader, per_channel=per_channel, activation_type=activations
    )
    model = mxdnn.load(path)
    assert error(model(x), run_in_onnx_runtime(path, x)) < AGREEMENT
    ran = steps(model, x)
    assert not any(step.reason for step in ran)
    if not CPU.int8_products_saturate:
        kernels = [step.impl for step in ran if step.op in ("convolution", "fully_connected")]
        assert sum("vnni" in kernel or "amx" in kernel for kernel in kernels) >= 5

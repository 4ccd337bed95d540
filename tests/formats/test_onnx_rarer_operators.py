"""The rarer operators against ONNX Runtime: at several sizes from one import, and once saved."""

import itertools
import pickle

import numpy as np
import pytest
from corpus import assert_close
from onnx.reference import ReferenceEvaluator
from onnx_graphs import session, write
from saving import interface, listed

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")
SIZES = {"n": 2, "h": 11, "w": 14}, {"n": 1, "h": 23, "w": 9}, {"n": 3, "h": 8, "w": 37}


def assert_equal_results(results, expected):
    for got, want in zip(listed(results), listed(expected), strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want)


@pytest.fixture
def check(tmp_path, normal, imports):
    """`inputs` has each one's shape, in terms of the free sizes n, h and w."""

    def run(body, inputs, opset=20, result="float[] y", **constants):
        declared = ", ".join(f"float[{shape}] {name}" for name, shape in inputs.items())
        path = write(tmp_path, f"({declared}) => ({result}) {{ {body} }}", opset, **constants)
        model, judge = mxdnn.load(path), session(path)
        calls = [
            [
                normal(*(sizes.get(n) or int(n) for n in shape.split(", ")))
                for shape in inputs.values()
            ]
            for sizes in SIZES
        ]
        feeds = [dict(zip(inputs, call)) for call in calls]
        for feed in feeds:
            assert_equal_results(model(**feed), judge.run(None, feed))
        assert len(imports) == 1
        shapes = {k: [None if n in SIZES[0] else n for n in interface(path)[k]] for k in inputs}
        model.save(tmp_path / "saved.onnx", shapes=shapes)
        saved = session(tmp_path / "saved.onnx")
        for feed in feeds:
            assert_equal_results(saved.run(None, feed), judge.run(None, feed))

    return run


IMAGE = {"x": "n, 3, h, w"}


@pytest.mark.parametrize(
    ("mode", "padding", "aligns"),
    list(
        itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], [0, 1])
    ),
)
def test_grid_sample(mode, padding, aligns, check):
    options = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {aligns}'
    check(f"y = GridSample<{options}>(x, grid)", IMAGE | {"grid": "n, w, 5, 2"})


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample_in_a_volume(padding, check):
    inputs = {"x": "n, 2, 4, h, w", "grid": "n, 3, w, 2, 3"}
    check(f'y = GridSample<padding_mode = "{padding}">(x, grid)', inputs)


def test_deformable_convolution(check, normal):
    window = "pads = [1, 2, 1, 0], strides = [2, 1], dilations = [1, 2]"
    body = f"""offset = Conv<{window}>(x, to_offset)  mask = Conv<{window}>(x, to_mask)
        y = DeformConv<{window}, group = 2, offset_group = 3>(x, f, offset, b, mask)"""
    filters = {"to_offset": normal(36, 6, 3, 2) / 4, "to_mask": normal(18, 6, 3, 2)}
    check(body, {"x": "n, 6, h, w"}, f=normal(4, 3, 3, 2), b=normal(4), **filters)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", ["n, 2, h, 8", "n, 2, w, 8"]),
        ("bqc, bchw -> bqhw", ["n, 5, 4", "n, 4, h, w"]),
        ("...ii->...i", ["n, h, h"]),
        ("bi,bj,oij->bo", ["n, h", "n, w", "3, h, w"]),
        ("i,j", ["h", "w"]),
    ],
)
def test_einsum(equation, shapes, check):
    inputs = dict(zip("abc", shapes))
    check(f'y = Einsum<equation = "{equation}">({", ".join(inputs)})', inputs)


def test_einsum_is_numpys(rng, tmp_path):
    for _ in range(60):
        sizes = dict(zip("abcZ", rng.integers(1, 5, 4)))
        terms = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 4))
        ]
        kept = "".join(k for k in rng.permutation(sorted({*"".join(terms)})) if rng.random() < 0.5)
        equation = ",".join(f"...{term}" for term in terms) + rng.choice(["", f"->{kept}..."])
        batches = ([(), (3,), (2, 1), (2, 3)][rng.integers(4)] for _ in terms)
        shapes = [(*batch, *map(sizes.get, term)) for batch, term in zip(batches, terms)]
        arrays = dict(zip("pqr", (rng.integers(-9, 9, shape, np.int32) for shape in shapes)))
        declared = ", ".join(f"int32[] {name}" for name in arrays)
        body = f'y = Einsum<equation = "{equation}">({", ".join(arrays)})'
        model = mxdnn.load(write(tmp_path, f"({declared}) => (int32[] y) {{ {body} }}"))
        expected = np.einsum(equation, *arrays.values())
        np.testing.assert_array_equal(model(**arrays), expected, equation, strict=True)


def test_einsum_runs_as_a_matrix_product(tmp_path, normal, steps_of):
    graph = '(float[] a, float[] b) => (float[] y) { y = Einsum<equation = "bqd,bkd->bqk">(a, b) }'
    steps = steps_of(mxdnn.load(write(tmp_path, graph)), normal(2, 40, 64), normal(2, 50, 64))
    assert {step.op for step in steps} - {"reorder"} == {"matmul"}


@pytest.mark.parametrize(
    ("body", "inputs"),
    [
        ("y = DFT(x)", {"x": "n, h, w, 2"}),
        ("y = DFT<inverse = 1>(x, twelve, one)", {"x": "n, h, w, 2"}),
        ("y = DFT<onesided = 1>(x)", {"x": "n, w, 1"}),
        ("y = DFT<onesided = 1, inverse = 1>(x)", {"x": "n, w, 2"}),
        ("w = HannWindow(eight)  y = STFT(x, three, w)", {"x": "n, w, 1"}),
        ('y = STFT<onesided = 0>(x, three, "", eight)', {"x": "n, w, 2"}),
        ("y = Det(x)", {"x": "n, h, 4, 4"}),
        ("y = EyeLike<k = -2>(x)", {"x": "h, w"}),
        ("y = CenterCropPad<axes = [2, 3]>(x, tens)", IMAGE),
        ("s = Shape(x)  y = AffineGrid(theta, s)", IMAGE | {"theta": "n, 2, 3"}),
        ("s = Shape(x)  n = Gather(s, one)  y = BlackmanWindow(n)", {"x": "n, w"}),
        ("m = MelWeightMatrix(eight, big, rate, low, high)  y = MatMul(x, m)", {"x": "n, 257"}),
        ("m = ReduceMax<keepdims = 0>(x)  y = Pad(x, pads, m)", IMAGE),
        ('y = Pad<mode = "wrap">(x, pads)', IMAGE),
        ("y = LpPool<kernel_shape = [3, 2], p = 3, strides = [2, 2], ceil_mode = 1>(x)", IMAGE),
    ],
)
def test_operator(body, inputs, check):
    constants = {"one": 1, "three": 3, "eight": 8, "twelve": 12, "tens": [10, 10], "big": 512}
    constants |= {"rate": 16000, "low": np.float32(20), "high": np.float32(7600)}
    check(body, inputs, pads=[0, 0, 1, 2, 0, 0, 3, 0], **constants)


@pytest.mark.parametrize("side", ["UPPER", "LOWER"])
@pytest.mark.parametrize(
    "options",
    ["strides = [3, 2]", "strides = [4, 4], output_padding = [1, 0], dilations = [2, 1]"],
)
def test_same_padding_with_a_kernel_narrower_than_its_stride(side, options, check, normal):
    body = f'y = ConvTranspose<auto_pad = "SAME_{side}", {options}>(x, f, b)'
    check(body, IMAGE, f=normal(3, 2, 1, 3), b=normal(2))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_and_resize(mode, check):
    options = f'mode = "{mode}", axes = [3, 2], extrapolation_value = 7.0'
    options += ', coordinate_transformation_mode = "tf_crop_and_resize"'
    body = f'roi = Add(wobble, box)  y = Resize<{options}>(x, roi, "", sizes)'
    body = f"wobble = Mul(r, tenth)  {body}"
    constants = {"box": np.float32([-0.1, 0.2, 0.8, 1.1]), "tenth": np.float32(0.1)}
    check(body, IMAGE | {"r": "4"}, sizes=[6, 17], **constants)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolated_bytes_are_rounded_and_saturate(mode, tmp_path, rng):
    graph = f'(uint8[1, 2, h, w] x) => (uint8[] y) {{ y = Resize<mode = "{mode}">(x, "", scales) }}'
    path = write(tmp_path, graph, 19, scales=np.float32([1, 1, 2, 4]))
    x = rng.choice(np.uint8([0, 37, 255]), (1, 2, 5, 6))
    (exact,) = ReferenceEvaluator(str(path)).run(None, {"x": x.astype(np.float64)})
    y = np.asarray(mxdnn.load(path)(x))
    assert y.dtype == np.uint8
    np.testing.assert_allclose(y, exact.clip(0, 255), atol=0.501)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_interpolated_integers_are_saved_for_onnx_runtime(dtype, tmp_path):
    graph = f'({dtype}[1, 1, h, w] x) => ({dtype}[] y) {{ y = Resize<mode = "linear">(x, "", s) }}'
    model = mxdnn.load(write(tmp_path, graph, s=np.float32([1, 1, 1, 2])))
    model.save(tmp_path / "saved.onnx")
    limits = np.iinfo(dtype)
    x = np.array([[[[0, 8], [limits.max] * 2, [limits.min] * 2]]], dtype)
    for y in model(x), *session(tmp_path / "saved.onnx").run(None, {"x": x}):
        assert y.dtype == dtype
        expected = [[0, 2, 6, 8], [limits.max] * 4, [limits.min] * 4]
        np.testing.assert_allclose(np.asarray(y)[0, 0], expected, rtol=2**-23)


@pytest.mark.parametrize(
    "options",
    [
        "strides = [2, 2]",
        "strides = [2, 3], pads = [1, 0, 1, 1], storage_order = 1",
        "strides = [2, 2], ceil_mode = 1",
        "dilations = [2, 1], pads = [1, 1, 0, 0]",
        'strides = [2, 2], auto_pad = "SAME_UPPER"',
    ],
)
def test_max_pool_gives_the_first_of_equal_maxima(options, check):
    body = f"r = Round(x)  y, i = MaxPool<kernel_shape = [3, 2], {options}>(r)"
    check(body, IMAGE, result="float[] y, int64[] i")


@pytest.mark.parametrize("target", ["", ", s"])
def test_max_unpool(target, check):
    window = "kernel_shape = [2, 2], strides = [2, 2]"
    body = f"""e = Tile(x, twos)  s = Shape(e)  m, i = MaxPool<{window}>(e)
        y = MaxUnpool<{window}>(m, i{target})"""
    check(body, IMAGE, twos=[1, 1, 2, 2])


def test_col2im(check, normal):
    window = "strides = [2, 3], dilations = [1, 2], pads = [1, 0, 2, 1]"
    body = f"""c = Conv<{window}>(x, f)  r = Reshape(c, flat)  s = Shape<start = 2>(x)
        y = Col2Im<{window}>(r, s, block)"""
    check(body, IMAGE, f=normal(12, 3, 3, 2), flat=[0, 0, -1], block=[3, 2])


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_ngrams(mode, check):
    options = f"""mode = "{mode}", min_gram_length = 2, max_gram_length = 3, max_skip_count = 2,
        ngram_counts = [0, 1, 5], ngram_indexes = [4, 2, 0, 3, 1],
        pool_int64s = [0, 0, 1, -1, 0, 0, 0, 0, 0, 1, 0], weights = [1.0, 2.0, 3.0, 4.0, 5.0]"""
    check(f"t = Cast<to = 7>(x)  y = TfIdfVectorizer<{options}>(t)", {"x": "n, w"})


def test_a_negative_mean_has_the_phase_that_it_has_in_onnx_runtime(tmp_path, normal):
    graph = "(float[1, n, 1] x) => (float[] y) { y = STFT(x, step, window) }"
    for length in 16, 20, 400:
        path = write(tmp_path, graph, step=5, window=np.hanning(length + 1)[:-1].astype(np.float32))
        x = normal(1, 500, 1) / 10 - 1
        (expected,) = session(path).run(None, {"x": x})
        got = np.asarray(mxdnn.load(path)(x))
        np.testing.assert_array_equal(got[:, :, 0] > 0, expected[:, :, 0] > 0)


def test_a_constant_signal_has_a_phase_in_every_bin(tmp_path):
    graph = """(float[1, n, 1] x) => (float[] y) { s = STFT(x, step, "", length)
        real, imag = Split<axis = 3>(s)  r = Div(imag, real)  y = Atan(r) }"""
    model = mxdnn.load(write(tmp_path, graph, step=5, length=20))
    assert np.isfinite(model(np.ones((1, 40, 1)))).all()


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_loss(reduction, check, normal):
    body = f"""labels = ArgMin<axis = 1, keepdims = 0>(x)
        y = SoftmaxCrossEntropyLoss<reduction = "{reduction}", ignore_index = 1>(x, labels, f)"""
    check(body, IMAGE, f=abs(normal(3)))


def test_they_pickle_within_a_function(tmp_path, normal):
    graph = """(float[] x) => (float[] a, float[] b, float[] c, int64[] i, float[] d, float[] e) {
        a = GridSample(x, x)  f = DFT(x)  b = Det(f)  r = Reshape(x, signal)  c = STFT(r, two)
        m, i = MaxPool<kernel_shape = [2, 2]>(x)
        s = Reshape(x, columns)  d = Col2Im(s, image, image)
        e = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(r, roi, "", signal) }"""
    constants = {"signal": [1, 8, 1], "two": 2, "columns": [1, 8, 1], "image": [2, 2]}
    model = mxdnn.load(
        write(tmp_path, graph, 20, roi=np.float32([0, 0.2, 0, 1, 1, 1]), **constants)
    )
    function, x = mxdnn.compile(lambda x: model(x + 1)), normal(1, 2, 2, 2)
    expected = function(x)
    assert_equal_results(pickle.loads(pickle.dumps(function))(x), expected)


@pytest.mark.parametrize(
    ("body", "error", "cause"),
    [
        ('y = Einsum<equation = "ab,->a">(x)', mxdnn.ParameterError, "not one for 1 inputs"),
        ('y = Einsum<equation = "ab->a">(x)', mxdnn.ShapeError, "'ab' does not fit"),
        ('y = Einsum<equation = "abcd->e">(x)', mxdnn.ParameterError, "unknown output label"),
        ('y = Einsum<equation = "abcc">(x)', mxdnn.ShapeError, "differ in size"),
        ("y = GridSample(x, x)", mxdnn.ShapeError, "grid has shape"),
        ("y = DFT(x)", mxdnn.ShapeError, "last axis of 1 or 2"),
        ("y = Det(x)", mxdnn.ShapeError, "square"),
        ("y = HannWindow<odd = 1>(x)", mxdnn.UnsupportedError, "attribute 'odd'"),
        ("y = CenterCropPad(x)", mxdnn.ModelError, "missing"),
        ("y = StringConcat(x, x)", mxdnn.UnsupportedError, "StringConcat"),
        (
            "i = Cast<to = 7>(x)  y = MaxUnpool<kernel_shape = [1, 1]>(x, i)",
            mxdnn.ParameterError,
            "index 999 is out of bounds",
        ),
    ],
)
def test_mistake(body, error, cause, tmp_path):
    path = write(tmp_path, f"(float[] x) => (float[] y) {{ {body} }}", 20)
    with pytest.raises(error, match=cause):
        mxdnn.load(path)(np.full((1, 2, 3, 4), 999, np.float32))


@pytest.mark.parametrize("mode", ["symmetric", "wrap"])
def test_padding_modes_are_numpys(mode, normal, tmp_path):
    width = (0, 1), (7, 2), (3, 11)
    model = mxdnn.compile(lambda x: mxdnn.pad(x, width, mode))
    model.save(tmp_path / "pad.onnx", shapes={"x": (None, None, None)})
    for shape in (1, 2, 3), (2, 9, 1), (3, 1, 40):
        x = normal(*shape)
        expected = np.pad(x, width, mode)
        np.testing.assert_array_equal(mxdnn.pad(x, width, mode), expected)
        np.testing.assert_array_equal(
            session(tmp_path / "pad.onnx").run(None, {"x": x})[0], expected
        )
        (dx,) = mxdnn.vjp(model, x)[1](np.ones_like(expected))
        uses = np.bincount(np.pad(np.arange(x.size).reshape(shape), width, mode).ravel())
        np.testing.assert_array_equal(dx, uses.reshape(shape))

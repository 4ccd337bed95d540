"""mxdnn's element-wise kernel against NumPy and the C library: values, types and layouts."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxdnn
from mxdnn._ops.elementwise import elementwise

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
SPECIAL = np.float32([0, -0.0, 0.5, -0.5, 1, -1, 2, -2.5, 3, 1e-42, 3e38, -3e38, np.inf, -np.inf])
SPECIAL = np.append(SPECIAL, np.float32("nan"))


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def natively(function, *inputs):
    with mxdnn.profile() as ran:
        y = function(*inputs)
    assert {step.impl for step in ran.steps} == {"mxdnn:elementwise"}
    return y.to_numpy()


def result(kind, *inputs):
    return natively(elementwise, kind, *inputs)


def edges(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [low, low + 1, -65, -7, -2, -1, 0, 1, 2, 3, 7, 8, 31, 32, 63, 64, high - 1, high]
    return np.array([value for value in values if low <= value <= high], dtype)


def floats_of_every_size():
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32)
    return np.concatenate([bits.view("f"), np.linspace(-30, 30, 20_001, dtype="f"), SPECIAL])


SMOOTH = {
    **{name: getattr(np, name) for name in ("exp", "log", "log1p", "tanh", "arctan")},
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softrelu": lambda x: np.logaddexp(0, x),
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
}


@pytest.mark.parametrize("kind", SMOOTH)
def test_smooth_functions_err_by_a_few_units_in_the_last_place(kind):
    x = floats_of_every_size()
    assert_allclose(result(kind, x), SMOOTH[kind](x.astype("d")).astype("f"), 6e-7, 1e-38)


@pytest.mark.parametrize("kind", ["sin", "cos", "tan"])
def test_angles_of_any_size(kind):
    x = floats_of_every_size()
    exact = getattr(np, kind)(x.astype("d"))
    slope = 1 + exact**2 if kind == "tan" else 1
    is_close = abs(result(kind, x) - exact) <= 5e-7 * abs(exact) + 2e-8 * slope
    assert_array_equal(is_close, np.isfinite(x))
    assert np.isnan(result(kind, np.float32([np.inf, -np.inf, np.nan]))).all()


@pytest.mark.parametrize("kind", ["floor", "ceil", "rint", "sign", "sqrt", "abs", "isnan", "isinf"])
def test_exact_functions_keep_even_the_sign_of_zero(kind):
    x = np.concatenate([floats_of_every_size(), np.float32([1.5, 2.5, -0.25, 2**23 - 0.5])])
    got, expected = result(kind, x), getattr(np, kind)(x)
    assert_array_equal(got, expected, strict=True)
    assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("kind", [*COMPARISONS, "maximum", "minimum", "divide", "mod", "fmod"])
def test_pairs_of_special_floats(kind):
    a, b = SPECIAL[:, None], SPECIAL
    assert_array_equal(result(kind, a, b), getattr(np, kind)(a, b), strict=True)


def test_powers(normal):
    a = np.concatenate([normal(500) * 10, SPECIAL])[:, None]
    b = np.concatenate([normal(50) * 5, np.arange(-9, 10, dtype="f"), SPECIAL])
    expected = np.power(a.astype("d"), b.astype("d")).astype("f")
    got = result("power", a, b)
    assert_allclose(got, expected, 1.2e-7, 1e-44)
    assert_array_equal(np.signbit(got[got == got]), np.signbit(expected[got == got]))
    assert_array_equal(result("power", np.full((9, 2), 4, "f"), np.float32([2, 3])), [[16, 64]] * 9)
    whole = np.arange(1, 28, dtype="f")
    assert_array_equal(result("power", whole, np.float32(5)), np.arange(1, 28) ** 5)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_never_trap(dtype):
    a, b = edges(dtype)[:, None], edges(dtype)
    pairs = ["add", "subtract", "multiply", "mod", "fmod", "maximum", "minimum", *COMPARISONS]
    for kind in (*pairs, "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"):
        assert_array_equal(result(kind, a, b), getattr(np, kind)(a, b), kind, strict=True)
    for kind in ("abs", "sign", "square", "invert"):
        assert_array_equal(result(kind, b), getattr(np, kind)(b), kind, strict=True)
    assert_array_equal(result("relu", b), np.maximum(b, 0), strict=True)
    assert_array_equal(result("where", a > 1, a, b), np.where(a > 1, a, b), strict=True)
    assert_array_equal(result("clamp", b, a, b[-3:-2]), np.clip(b, a, b[-3]), strict=True)

    def truncated(m, n):
        return (n and abs(m) // abs(n) * (-1 if (m < 0) != (n < 0) else 1)) % 2**64

    quotients = np.array([[truncated(m, n) for n in b.tolist()] for m in b.tolist()], "uint64")
    assert_array_equal(result("truncated_divide", a, b), quotients.astype(dtype), strict=True)


@pytest.mark.parametrize("kind", ["logical_and", "logical_or", "logical_xor", "equal", "not_equal"])
def test_any_byte_but_zero_is_true(kind):
    codes = np.uint8([0, 1, 2, 128, 255])
    got = result(kind, codes.view(bool)[:, None], codes.view(bool))
    assert_array_equal(got.view("u1"), getattr(np, kind)(codes[:, None] != 0, codes != 0))


def test_inputs_of_several_types_are_converted_in_the_same_pass():
    condition, a, b = np.float32([0, np.nan, -0.0, 2]), np.int8([1, 2, 3, 4]), np.float32(0.5)
    assert_array_equal(result("where", condition, a, b), np.where(condition, a, b), strict=True)
    assert_array_equal(result("less", a, np.uint32(3)), a < 3)


@pytest.mark.parametrize("source", ["bool", *INTEGERS, "float32", "float64"])
def test_casts(source):
    floats = np.array([0, -0.0, 0.4, 1.9, 100.5, 127.99], source)
    x = edges(source) if source in INTEGERS else floats
    for target in ["bool", *INTEGERS, "float32", "float64"]:
        if floats.dtype.kind != "f" or target != "uint64":
            got = natively(mxdnn.asarray(x).astype, target)
            assert_array_equal(got, x.astype(target), strict=True)


def test_floats_are_truncated_and_beyond_the_range_give_the_lowest_integer():
    x = mxdnn.asarray(np.float32([-1.9, 3e9, 1e30, -np.inf, np.nan]))
    assert x.astype("int32").tolist() == [-1] + [-(2**31)] * 4
    assert x.astype("int64").tolist() == [-1, 3 * 10**9] + [-(2**63)] * 3


def test_every_float16_and_the_ties_between_them():
    halves = np.arange(2**16, dtype="u2").view("e")
    assert_array_equal(natively(mxdnn.asarray(halves).astype, "f"), halves.astype("f"))
    ties = (halves[:-1].astype("f") + halves[1:].astype("f")) / 2
    x = np.concatenate(
        [ties, np.nextafter(ties, 0), np.float32([65519.9, 65520]), floats_of_every_size()]
    )
    assert_array_equal(natively(mxdnn.asarray(x).astype, "e"), x.astype("e"), strict=True)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw8c", "nChw16c", "OIhw4i16o4i"])
@pytest.mark.parametrize("shape", [(1, 96, 56, 56), (3, 1030, 7, 7), (17, 21, 13, 5)])
def test_every_broadcast_keeps_the_layout(layout, shape, normal):
    values = normal(*shape)
    x = mxdnn.array(values, layout=layout)
    for keeps in itertools.product([True, False], repeat=4):
        other = normal(*np.where(keeps, shape, 1))
        y = mxdnn.subtract(other, x)
        assert y.layout == x.layout
        assert_array_equal(y.to_numpy(), other - values)


@pytest.mark.parametrize("layout", ["nchw", "nhwc", "nChw16c"])
def test_scaling_channels_is_one_step(layout, normal):
    values, gate = normal(2, 48, 9, 9), normal(2, 48, 1, 1)
    x, out = mxdnn.array(values, layout=layout), mxdnn.array(values * np.nan, layout=layout)
    with mxdnn.profile() as ran:
        mxdnn.multiply(x, gate, out=out)
    assert len(ran.steps) == 1
    assert_array_equal(out.to_numpy(), values * gate)


@pytest.mark.parametrize("dtype", ["bool", "int16", "int64", "float64", "complex128"])
def test_any_type_is_moved_natively(dtype):
    x = (np.arange(6 * 70 * 33) % 251).reshape(6, 70, 33).astype(dtype)

    def moved(x):
        return np.concatenate([x[:, 5:], x[:, ::2, ::-1]], 1).transpose(2, 0, 1).reshape(-1, 50)

    with mxdnn.profile() as ran:
        y = moved(mxdnn.variable("x")).bind({"x": x}).forward()
    assert "numpy" not in {step.impl for step in ran.steps}
    assert_array_equal(np.asarray(y).reshape(-1, 50), moved(x), strict=True)


def test_onednn_runs_what_it_can_without_own_kernels(normal):
    x = normal(4, 30)
    with mxdnn.options(own_kernels=False), mxdnn.profile() as ran:
        y = mxdnn.compile(lambda x: mxdnn.relu(np.tanh(x) * x))(x)
    assert [step.impl.startswith("mxdnn") for step in ran.steps] == [False, False, True]
    assert_allclose(y.to_numpy(), np.maximum(np.tanh(x) * x, 0), atol=1e-6)

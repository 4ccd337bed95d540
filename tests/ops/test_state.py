"""Views as operands, overlap, requests, and what is kept from one call to the next."""

from concurrent.futures import ThreadPoolExecutor

import corpus
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxdnn


def in_numpy(function, *arrays, **keywords):
    with mxdnn.options(backend="numpy"):
        return function(*(np.array(a, np.float64) for a in arrays), **keywords).to_numpy()


def steps(function, *arrays, **keywords):
    with mxdnn.profile() as ran:
        function(*arrays, **keywords)
    return [step.op for step in ran.steps]


@pytest.mark.parametrize("make", [np.array, mxdnn.array])
@pytest.mark.parametrize(
    "function", [mxdnn.add_n, mxdnn.relu, mxdnn.copy], ids=["sum", "relu", "copy"]
)
def test_one_row_is_read_or_written(make, function, normal):
    values = normal(3, 2, 16)
    a, b, out = map(make, values)
    count = 2 if function is mxdnn.add_n else 1
    function(*(a[1], b[1])[:count], out=out[1])
    values[2, 1] = in_numpy(function, *values[:count, 1])
    assert_array_equal([a, b, out], values)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("channels", [15, 16, 17, 64])
@pytest.mark.parametrize("tag", ["nChw8c", "nChw16c"])
def test_batch_norm_of_a_blocked_view(tag, channels, training, normal):
    whole, vectors = (
        mxdnn.array(normal(3, channels + 16, 3, 3), layout=tag),
        abs(normal(4, channels)),
    )
    for x in (whole[1:, :channels], whole[:, 16:], whole[:, 1:-15], whole[:, 16:].copy()[1:]):
        expected = in_numpy(mxdnn.batch_norm, x, *vectors, training=training)
        corpus.assert_close(mxdnn.batch_norm(x, *vectors, training=training), expected)


def unaligned(values):
    array = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


def in_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = values
    return records["value"]


ARRANGEMENTS = {
    "c_order": np.array,
    "f_order": np.asfortranarray,
    "transposed": lambda a: a.swapaxes(2, 3).copy().swapaxes(2, 3),
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "unaligned": unaligned,
    "in_records": in_records,
    "byte_swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "read_only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "broadcast": lambda a: np.broadcast_to(a[:1, :, :1], a.shape),
}


@pytest.mark.parametrize("arrange", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
@pytest.mark.parametrize("shapes", [[(1, 1, 5, 5), (2, 1, 3, 3)], [(2, 16, 1, 1), (4, 16, 1, 1)]])
def test_convolution_of_any_numpy_array(shapes, arrange, normal):
    x, weight = (arrange(normal(*shape)) for shape in shapes)
    expected = in_numpy(mxdnn.convolution, x, weight)
    corpus.assert_close(mxdnn.convolution(x, weight), expected)
    out = arrange(np.ones(expected.shape, np.float32))
    if out.flags.writeable:
        corpus.assert_close(mxdnn.convolution(x, weight, out=out, req="add"), expected + 1)


@pytest.mark.parametrize("make", [np.array, mxdnn.array])
def test_repeats_are_identical_and_change_nothing(make, normal):
    x, values = normal(2, 16, 9, 9), normal(32, 16, 3, 3)
    weight = make(values)
    results = [mxdnn.convolution(x, weight) for _ in range(5)]
    first = results[0].to_numpy()
    mxdnn.convolution(normal(1, 16, 20, 7), weight)
    assert_array_equal(results, [first] * 5)
    assert_array_equal(weight, values)


DOUBLINGS = {
    "directly": lambda w: w.__imul__(2),
    "through_a_view": lambda w: w.reshape(-1)[::-1].__imul__(2),
    "through_numpy": lambda w: np.asarray(w).__imul__(2),
    "through_dlpack": lambda w: np.from_dlpack(w).__imul__(2),
    "through_a_ufunc": lambda w: np.ldexp(w, 1, out=w),
    "through_a_function": lambda w: np.copyto(w, w * 2),
    "through_a_mask": lambda w: w.__setitem__(w == w, 2 * w[w == w]),
    "as_out": lambda w: mxdnn.copy(w, out=w, req="add"),
    "through_reuse": lambda w: mxdnn.asarray(w).reuse(w.shape).copy_from(w * 2),
}


@pytest.mark.parametrize("double", DOUBLINGS.values(), ids=DOUBLINGS)
@pytest.mark.parametrize("make", [np.array, mxdnn.array])
def test_results_follow_a_write_to_the_weights(make, double, normal):
    x, weight = normal(1, 16, 5, 5), make(normal(16, 16, 3, 3))
    before = mxdnn.convolution(x, weight)
    double(weight)
    assert_array_equal(mxdnn.convolution(x, weight), 2 * before)


def test_results_follow_a_write_through_an_old_export(normal):
    x, weight = normal(4, 32), mxdnn.array(normal(64, 32))
    exported = np.asarray(weight)[:]
    before = mxdnn.fully_connected(x, weight)
    exported *= 2
    assert_array_equal(mxdnn.fully_connected(x, weight), 2 * before)


def test_results_follow_a_write_to_the_variance():
    one, zero, var = (mxdnn.array([value], "f") for value in (1, 0, 4))
    for expected in (1 / 2, 1 / 4):
        assert mxdnn.batch_norm(one[None], one, zero, zero, var, eps=0).item() == expected
        var *= 4


def test_slices_of_one_weight_are_packed_apart(normal):
    x, weights = normal(1, 16, 5, 5), mxdnn.array(normal(2, 16, 16, 3, 3))
    for weight in [*weights, *weights]:
        corpus.assert_close(mxdnn.convolution(x, weight), in_numpy(mxdnn.convolution, x, weight))


def test_only_owned_weights_stay_packed(normal):
    x, values = mxdnn.array(normal(1, 32, 8, 8), layout="nhwc"), normal(32, 32, 3, 3)
    weight = mxdnn.array(values)
    first = steps(mxdnn.convolution, x, weight)
    assert "reorder" in first
    assert len(steps(mxdnn.convolution, x, weight)) == len(first) - 1
    assert steps(mxdnn.convolution, x, values) == steps(mxdnn.convolution, x, values) == first
    mxdnn.clear_caches()
    assert steps(mxdnn.convolution, x, weight) == first


def test_a_chain_of_calls_makes_no_reorders(normal):
    weight, vector = mxdnn.array(normal(32, 32, 3, 3)), mxdnn.array(abs(normal(32)))

    def block(x):
        y = mxdnn.relu(mxdnn.batch_norm(mxdnn.convolution(x, weight, pad=1), *[vector] * 4))
        y = mxdnn.add_n(mxdnn.convolution(y, weight, vector, pad=1), x) * 0.5
        return mxdnn.convolution(mxdnn.pooling(y, kernel=2, stride=2), weight)

    x = mxdnn.convolution(normal(1, 32, 16, 16), weight, pad=1)
    block(x)
    assert "reorder" not in steps(block, x)


@pytest.mark.parametrize("count", range(1, 11))
def test_a_sum_may_overwrite_any_operand(count, normal):
    values, tags = normal(count, 2, 20, 3, 3), ["nChw16c", "nchw", "nChw16c", "nhwc", "nChw8c"] * 2
    for position in range(count):
        arrays = [mxdnn.array(a, layout=tag) for a, tag in zip(values, tags)]
        mxdnn.add_n(*arrays, out=arrays[position])
        corpus.assert_close(arrays.pop(position), values.sum(0))
        assert np.array_equal(arrays, list(np.delete(values, position, 0)))


OVERLAPPING = {
    "add": lambda a, b, **options: mxdnn.add(a, b, **options),
    "add_n": lambda a, b, **options: mxdnn.add_n(b, a, b, **options),
    "relu": lambda a, b, **options: mxdnn.relu(b, **options),
    "copy": lambda a, b, **options: mxdnn.copy(b, **options),
    "softmax": lambda a, b, **options: mxdnn.softmax(b, 1, **options),
    "matmul": mxdnn.matmul,
    "convolution": lambda a, b, **options: mxdnn.convolution(b, a, pad=1, **options),
    "concat": lambda a, b, **options: mxdnn.concat([b[8:], a[:8]], 0, **options),
}


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("req", ["write", "add"])
@pytest.mark.parametrize("tag", ["nchw", "nhwc", "nChw16c"])
@pytest.mark.parametrize("function", OVERLAPPING.values(), ids=OVERLAPPING)
def test_inputs_are_read_before_out_is_written(function, tag, req, backend, normal):
    values = normal(17, 16, 3, 3)
    x = mxdnn.array(values, layout=tag)
    with mxdnn.options(backend=backend):
        function(x[1:], x[:-1], out=x[1:], req=req)
    values[1:] = in_numpy(function, values[1:], values[:-1]) + (req == "add") * values[1:]
    corpus.assert_close(x, values)


BAD_OUTPUTS = {
    "shape": ({"out": np.ones((3, 2), "f")}, r"out has shape \(3, 2\), expected \(2, 3\)"),
    "narrow": ({"out": np.ones((2, 3), "e")}, "out has dtype float16"),
    "read_only": ({"out": np.broadcast_to(np.float32(1), (2, 3))}, "out is read-only"),
    "list": ({"out": [1]}, "out is a list"),
    "unknown_req": ({"out": np.ones((2, 3), "f"), "req": "sum"}, "req='sum', expected one of"),
    "not_in_place": ({"out": np.ones((2, 3), "f"), "req": "inplace"}, "req='inplace', but out"),
    "add_to_nothing": ({"req": "add"}, "req='add' needs an array"),
}


@pytest.mark.parametrize(("options", "message"), BAD_OUTPUTS.values(), ids=BAD_OUTPUTS)
def test_a_refused_call_leaves_out_as_it_was(options, message, normal):
    with pytest.raises(mxdnn.Error, match=f"^relu: {message}"):
        mxdnn.relu(normal(2, 3), **options)
    assert np.all(np.equal(options.get("out", 1), 1))


def test_split_stores_all_of_its_pieces_or_none(normal):
    outs = [np.ones((2, 2), "f"), np.ones((2, 3), "f")]
    with pytest.raises(mxdnn.ShapeError, match=r"^split: out has shape \(2, 3\)"):
        mxdnn.split(normal(2, 4), 2, out=outs)
    assert (outs[0] == 1).all()


def test_threads_share_weights_and_plans(normal):
    weight, inputs = mxdnn.array(normal(32, 16, 3, 3)), normal(16, 1, 16, 24, 24)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: mxdnn.convolution(x, weight), inputs))
    assert_array_equal(results, [mxdnn.convolution(x, weight) for x in inputs])


@pytest.mark.parametrize("act_type", ["sigmoid", "softsign", "exp", "log", "relu"])
@pytest.mark.parametrize("req", ["write", "inplace"])
def test_an_activation_keeps_a_padded_layout_and_its_zeros(act_type, req, normal):
    x = mxdnn.array(abs(normal(2, 3, 2, 2)), layout="nChw16c")
    expected = in_numpy(mxdnn.activation, x, act_type=act_type)
    with mxdnn.profile() as ran:
        y = mxdnn.activation(x, act_type, req=req)
    corpus.assert_close(y, expected)
    assert str(y.layout) == "nChw16c"
    assert not any(step.reason for step in ran.steps)
    assert not y.reuse((8, 16))[:, 3:].any()

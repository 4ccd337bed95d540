"""Parameters are checked before a path is chosen, and never confused by the cache of plans."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxdnn

X, WEIGHT, VECTOR = np.ones((1, 4, 5, 5), "f"), np.ones((4, 4, 3, 3), "f"), np.ones(4, "f")
HUGE = 2**31 - 1

# For each operator its arrays, and a valid value of each of its integer parameters.
WINDOW = {"kernel": 3, "stride": 1, "dilate": 1, "pad": 1}
INTEGERS = {
    "convolution": ([X, WEIGHT], {**WINDOW, "groups": 1}),
    "deconvolution": ([X, WEIGHT], {**WINDOW, "adj": 0, "groups": 1, "target_shape": 5}),
    "pooling": ([X], WINDOW),
    "concat": ([[X, X]], {"axis": 1}),
    "split": ([X], {"sections": 1, "axis": 1}),
    "pad": ([X], {"width": 1}),
    "depth_to_space": ([X], {"block": 1}),
    "batch_norm": ([X, *[VECTOR] * 4], {"axis": 1}),
    "lrn": ([X], {"size": 1}),
    "softmax": ([X], {"axis": 1}),
    "resize": ([X], {"size": 1}),
    "sum": ([X], {"axis": 1}),
}
every_integer = pytest.mark.parametrize(
    ("name", "key"), [(name, key) for name, (_, valid) in INTEGERS.items() for key in valid]
)


def run(name, **changes):
    arrays, valid = INTEGERS[name]
    return getattr(mxdnn, name)(*arrays, **valid | changes)


@every_integer
def test_numpy_integers_are_integers(name, key):
    for kind in (np.int64, np.uint8, np.array):
        assert_array_equal(run(name, **{key: kind(INTEGERS[name][1][key])}), run(name))


@every_integer
def test_an_equal_value_of_another_type_does_not_find_the_plan(name, key):
    run(name)
    valid = INTEGERS[name][1][key]
    for value in (float(valid), np.float32(valid), bool(valid), str(valid), [float(valid)] * 2, {}):
        with pytest.raises(mxdnn.ParameterError, match=f"^{name}: {key}="):
            run(name, **{key: value})


@every_integer
@pytest.mark.parametrize("value", [2**31, 2**64 + 1, -(2**63), np.uint64(2**63)])
def test_values_beyond_32_bits_are_refused(name, key, value):
    with pytest.raises(mxdnn.ParameterError, match=f"^{name}: {key}=.*{value}"):
        run(name, **{key: value})


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_the_largest_values_give_a_result_or_an_error(backend):
    point = WEIGHT[..., :1, :1]
    with mxdnn.options(backend=backend):
        assert mxdnn.convolution(X, WEIGHT, stride=HUGE).tolist() == [[[[36]]] * 4]
        assert mxdnn.convolution(X, point, pad=HUGE, stride=HUGE).sum() == 16
        assert (mxdnn.deconvolution(X, point, dilate=HUGE) == 4).all()
        assert mxdnn.pooling(X, kernel=HUGE, pad=2**30, stride=2**30).tolist() == [[[[1]]] * 4]
        np.testing.assert_allclose(mxdnn.lrn(X, size=HUGE, k=1), X, 1e-6)
        for name, key in [("convolution", "pad"), ("pooling", "dilate"), ("pad", "width")]:
            with pytest.raises(mxdnn.ShapeError):
                run(name, **{key: HUGE})


@pytest.mark.parametrize("kind", [tuple, list, np.array])
def test_any_sequence_gives_one_entry_for_each_axis(kind):
    y = mxdnn.convolution(X, WEIGHT, stride=kind([1, 2]), pad=kind([kind([0, 3]), kind([1, 1])]))
    assert y.shape == (1, 4, 6, 3)


def test_a_list_may_change_between_calls():
    stride = [1, 1]
    mxdnn.convolution(X, WEIGHT, stride=stride)
    stride[1] = 2
    assert mxdnn.convolution(X, WEIGHT, stride=stride).shape == (1, 4, 3, 2)


@pytest.mark.parametrize("key", ["kernel", "stride", "dilate", "pad", "adj", "target_shape"])
def test_a_wrong_number_of_entries_shows_both_values(key):
    with pytest.raises(mxdnn.ParameterError, match=rf"{key}=\(3,\).*expected 2.*\(1, 4, 5, 5\)"):
        run("deconvolution", **{key: (3,)})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"act_type": "Relu"}, "act_type='Relu', expected one of relu, "),
        ({"act_type": "relu", "alpha": 1}, "has no alpha"),
        ({"act_type": "elu", "alpha": np.nan}, "alpha=nan, expected a finite number"),
        ({"act_type": "elu", "alpha": 10**400}, "expected a finite number"),
        ({"act_type": "clip", "alpha": 1, "beta": 0}, "bounds from low to high"),
    ],
)
def test_activation_parameters(keywords, message):
    with pytest.raises(mxdnn.ParameterError, match=message):
        mxdnn.activation(X, **keywords)

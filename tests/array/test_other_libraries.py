"""Libraries that take arrays by other protocols than `__array__`."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import mxdnn


@pytest.mark.parametrize("layout", [None, "nhwc", "nChw8c"])
def test_array_interface(layout, rng):
    values = rng.integers(256, size=(2, 11, 5, 7), dtype=np.uint8)
    x = mxdnn.array(values, layout=layout)
    for pick in (lambda a: a[1, 2], lambda a: a[0, 7:10, ::-1].transpose(1, 2, 0)):
        np.testing.assert_array_equal(Image.fromarray(pick(x)), pick(values))
    described = SimpleNamespace(__array_interface__=x.__array_interface__)
    gc.collect()
    np.testing.assert_array_equal(np.asarray(described), values, strict=True)
    assert not np.asarray(described).flags.writeable


def test_numpy_keeps_its_own_way():
    x = mxdnn.zeros((2, 11, 5, 7), layout="nhwc")
    assert not hasattr(x, "__array_struct__")
    assert hasattr(x, "__array_interface__")
    np.asarray(x)[...] = 1
    assert x.min() == 1
    assert np.array(x).flags.c_contiguous
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(x.to_layout("nChw8c"), copy=False)


class Duck:
    def __array_function__(self, *_):
        return "duck"


@pytest.mark.parametrize("x", [mxdnn.zeros(2), mxdnn.variable("x")], ids=["array", "symbol"])
def test_a_foreign_type_gets_its_turn(x):
    assert np.concatenate([x, Duck()]) == "duck"

import weakref

import numpy as np

from mxdnn._native import primitives
from mxdnn._native.kernel import Role, create
from mxdnn._native.layout import packed
from mxdnn._native.post_ops import Accumulate, Eltwise, Scaled

ROWS, COLUMNS = packed((37, 5), np.float32), packed((37, 5), np.float32, (1, 0))


def reorder(*post_ops, threads=1):
    return create(threads, primitives.reorder, ROWS, COLUMNS, post_ops)


def test_equal_requests_share_a_primitive_while_it_is_in_use():
    primitive = reorder()
    assert reorder() is primitive
    assert reorder(threads=2) is not primitive
    weak = weakref.ref(primitive)
    del primitive
    assert weak() is None


def test_arguments_that_python_calls_equal_are_told_apart():
    assert Accumulate() == Scaled(Role.SRC)
    assert reorder(Accumulate()).key != reorder(Scaled(Role.SRC)).key
    plus, minus = (
        create(1, primitives.eltwise, Eltwise("linear", 1, z), ROWS) for z in (0.0, -0.0)
    )
    assert plus is not minus

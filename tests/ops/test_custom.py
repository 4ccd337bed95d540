import corpus
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxdnn


def custom(forward, infer=None):
    methods = {"forward": staticmethod(forward)} | ({"infer": staticmethod(infer)} if infer else {})
    return type("Mine", (mxdnn.CustomOp,), methods)()


def test_a_convolution_feeds_an_identity(normal):
    def identity(x):
        assert type(x) is np.ndarray
        assert x.flags.c_contiguous
        return x

    weight = normal(8, 3, 5, 5)
    y = mxdnn.convolution(np.ones((10, 3, 96, 96), np.float32), weight, pad=1)
    z = custom(identity)(y)
    assert z.shape == (10, 8, 94, 94)
    assert_array_equal(z, y)
    corpus.assert_close(z[9, :, 50, 50], weight.sum((1, 2, 3)))


class Difference(mxdnn.CustomOp):
    previous = 0

    def forward(self, x):
        result, self.previous = x - self.previous, x
        return result


def test_state_lasts_from_call_to_call():
    x, first, second = mxdnn.zeros(1), Difference(), Difference()
    seen = []
    for value in (1, 3, 7):
        x[0] = value
        seen.append(first(x).item())
    assert seen == [1, 2, 4]
    assert second(x).item() == 7


def test_inputs_and_results_are_not_shared_with_the_operator():
    kept = np.ones(2, np.float32)

    def spoil(x):
        x[...] = -1
        return kept

    x = np.zeros(2, np.float32)
    y = custom(spoil)(x)
    kept[...] = 5
    assert (x.tolist(), y.tolist()) == ([0, 0], [1, 1])


def test_several_results_of_other_shapes_and_types(normal):
    op = custom(lambda x: (-x, x.argmax(1)), lambda x: [x, (x.shape[:1], "int64")])
    x = normal(3, 5)
    negated, best = op(x)
    assert_array_equal(negated, -x)
    assert_array_equal(best.to_numpy(), x.argmax(1), strict=True)
    outs = np.ones((3, 5), "f"), np.ones(3, int)
    assert all(a is b for a, b in zip(op(x, out=outs, req="add"), outs, strict=True))
    assert_array_equal(outs[1], 1 + x.argmax(1))


def test_it_may_call_mxdnn_and_itself():
    op = custom(lambda x: mxdnn.relu(x) if x[0] <= 0 else op(x - 1))
    assert op(np.float32([2, 1, 5])).tolist() == [0, 0, 3]


def test_its_exception_reaches_the_caller():
    op, out = custom(lambda x: x * (1 // int(x[0]))), np.ones(1, np.float32)
    with pytest.raises(ZeroDivisionError):
        op(np.float32([0]), out=out)
    assert out[0] == 1
    assert op(np.float32([-1]), out=out, req="add")[0] == 2


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (custom(lambda x: x[0]), r"\(3,\).*\(2, 3\)"),
        (custom(lambda x: (x, x)), "infer"),
        (custom(lambda x: None), "returned None"),
        (custom(lambda x: x * 1j), "complex64.*float32"),
        (custom(lambda x: x, lambda x: "large"), "infer"),
        (custom(lambda x: x, lambda x: ((-1, 3), "f")), "negative"),
    ],
)
def test_a_wrong_result_is_refused(op, message, normal):
    out = np.ones((2, 3), np.float32)
    with pytest.raises(mxdnn.Error, match=f"^Mine: .*{message}"):
        op(normal(2, 3), out=out)
    assert (out == 1).all()


def test_forward_is_required():
    with pytest.raises(mxdnn.UnsupportedError, match="forward"):
        mxdnn.CustomOp()(np.ones(1))


@pytest.mark.parametrize("options", [{"check": True}, {"backend": "onednn"}, {"backend": "numpy"}])
def test_it_runs_once_under_any_options(options):
    calls = []
    with mxdnn.options(**options), mxdnn.profile() as ran:
        custom(lambda x: calls.append(x) or x)(np.ones(2))
    assert len(calls) == 1
    assert (ran.steps[0].op, ran.steps[0].impl) == ("Mine", "numpy")

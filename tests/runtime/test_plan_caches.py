"""Plans are kept by the hundred, and bounded by the memory that they hold."""

import gc

import numpy as np
import pytest
from corpus import assert_close

import mxdnn
from mxdnn._native import plan
from mxdnn._native.buffer import Footprint, footprints, held_bytes
from mxdnn._runtime.stages import Stage

LIMIT = 16 << 20


@pytest.fixture(autouse=True)
def empty_caches():
    gc.collect()
    mxdnn.clear_caches()


@pytest.fixture
def binds(monkeypatch):
    """The descriptors that each plan was made for."""
    calls, bind = [], Stage.bind

    def counted(stage, descs, sizes):
        calls.append(descs)
        return bind(stage, descs, sizes)

    monkeypatch.setattr(Stage, "bind", counted)
    return calls


@pytest.fixture
def saved(normal, tmp_path):
    """A file whose batch is free, with a batch norm to fold and weights to pack."""
    weight, statistics = normal(24, 16, 3, 3), abs(normal(4, 24))
    model = mxdnn.compile(lambda x: mxdnn.batch_norm(mxdnn.convolution(x, weight), *statistics))
    model(normal(1, 16, 5, 5))
    model.save(tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_second_pass_over_many_sizes_plans_nothing(normal, binds):
    weight = normal(8, 8)
    model = mxdnn.compile(lambda x: mxdnn.softmax(x @ weight))
    for length in [*range(1, 101)] * 2:
        model(normal(length, 8))
    assert len(binds) == 100


def test_a_result_does_not_depend_on_earlier_sizes(normal, saved):
    model, inputs = mxdnn.load(saved), [normal(batch, 16, 5, 5) for batch in (9, 1, 40, 2)]
    for x, y in zip(inputs, list(map(model, inputs))):
        mxdnn.clear_caches()
        np.testing.assert_array_equal(y, mxdnn.load(saved)(x))


def test_sizes_share_their_packed_weights(normal, saved):
    gc.collect()  # the model that was saved
    model, before = mxdnn.load(saved), held_bytes()[1]
    model(normal(1, 16, 5, 5))
    one = held_bytes()[1] - before
    for batch in range(2, 40):
        model(normal(batch, 16, 5, 5))
    assert 0 < held_bytes()[1] - before <= 4 * one  # a copy for each kind of kernel


def test_dropped_plans_take_their_footprints_along(normal, saved):
    mxdnn.clear_caches()
    before, model = footprints(), mxdnn.load(saved)
    model(normal(1, 16, 5, 5))
    assert footprints() > before
    mxdnn.clear_caches()
    assert footprints() == before


def test_the_arrays_that_a_trace_makes_count_against_the_limit(normal, binds, monkeypatch):
    monkeypatch.setattr(plan, "MEMORY_LIMIT", footprints() + LIMIT)
    model = mxdnn.compile(lambda x: x + np.tri(200, len(x), dtype=np.float32))
    often = normal(7)
    for length in range(200, 400):
        x = normal(length)
        assert_close(model(x), x + np.tri(200, length))
        model(often)
        assert footprints() < 1.1 * plan.MEMORY_LIMIT
    assert len(binds) == 201
    assert len(model._runner._plans) < 100


def test_memory_that_no_cache_can_drop_does_not_empty_them(normal, binds):
    pinned, model = Footprint(2 * plan.MEMORY_LIMIT), mxdnn.compile(mxdnn.relu)
    for length in [*range(1, 61)] * 2:
        model(normal(length))
    del pinned
    assert len(binds) == 60


@pytest.mark.parametrize("adds", [False, True])
def test_images_of_equal_area_share_a_pointwise_kernel(normal, adds):
    weight, growth = mxdnn.array(normal(40, 40, 1, 1)), []

    @mxdnn.compile
    def model(x):
        y = mxdnn.convolution(x, weight)
        return y + x if adds else y

    for sides in (57, 35), (21, 95), (1995, 1), (1, 1995):
        x = normal(3, 40, *sides)
        expected = np.einsum("oi,nihw->nohw", weight.to_numpy()[..., 0, 0], x) + adds * x
        pixels, before = mxdnn.array(x, layout="nhwc"), footprints()
        with mxdnn.options(own_kernels=False):
            y = model(pixels)
        growth.append(footprints() - before)
        assert_close(y, expected)
    assert max(growth[1:]) < growth[0] / 2

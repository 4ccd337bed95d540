"""The forms of normalisation that ONNX's own node cases lack."""

import pytest
from onnx_graphs import assert_matches_runtime, write

import mxdnn


def test_batch_norm_with_statistics_for_each_position(tmp_path, normal):
    graph = """(float[n, 3, 4] x) => (float[n, 3, 4] y) {
        y = BatchNormalization<spatial = 0>(x, gamma, beta, mean, var) }"""
    vectors = dict(zip(("gamma", "beta", "mean"), normal(3, 3, 4)), var=abs(normal(3, 4)) + 0.1)
    assert_matches_runtime(write(tmp_path, graph, 7, **vectors), normal(2, 3, 4), normal(5, 3, 4))


def test_batch_norm_gives_statistics_only_in_training_mode(tmp_path, normal):
    graph = """(float[2, 3] x) => (float[2, 3] y, float[3] m, float[3] v) {
        y, m, v = BatchNormalization(x, w, w, w, w) }"""
    with pytest.raises(mxdnn.UnsupportedError, match="training_mode=1"):
        mxdnn.load(write(tmp_path, graph, 15, w=abs(normal(3))))(normal(2, 3))


def test_rms_norm_over_two_axes_is_one_step(tmp_path, normal):
    graph = """(float[n, 3, 4] x) => (float[n, 3, 4] y) {
        y = RMSNormalization<axis = 1, epsilon = 0.1>(x, gamma) }"""
    steps = assert_matches_runtime(write(tmp_path, graph, 23, gamma=normal(3, 4)), normal(2, 3, 4))
    assert [step.op for step in steps] == ["rms_norm"]

"""Values on the command line, and inputs that are made up."""

import numpy as np
import pytest
from onnx_graphs import write

STREAM = """(float[b, t] x, float[2, b, 4] state, int64 rate) => (float[] y) {
    r = Cast<to=1>(rate) s = ReduceSum<keepdims=0>(state) a = Mul(x, r) y = Add(a, s) }"""


def test_values_fill_scalars_and_states_in_every_call(command, tmp_path):
    np.save("x.npy", x := np.float32([[1, 2], [3, 4], [5, 6]]))
    command("run", write(tmp_path, STREAM), "rate=10", "x.npy", "state=0.5", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), np.tile(10 * x + 0.5 * 2 * 3 * 4, (2, 1)))
    assert not command.complaints


def test_a_list_runs_along_the_last_free_axis(command, tmp_path):
    graph = """(int64[b, t] ids, bool[b, t] keep) => (int64[] y) {
        k = Cast<to=7>(keep) y = Mul(ids, k) }"""
    ids = [2**53 + 1, *range(200)]
    listed = f"ids={','.join(map(str, ids))}"
    command("run", write(tmp_path, graph), listed, "keep=True", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [ids]


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["rate=1.5"], "int64 cannot hold"),
        (["rate=1,2"], "2 values do not fill"),
        (["rate=1", "rate=2"], "two values"),
        (["rate=fast"], "fast: there is no such file"),
        (["speed=1"], "inputs are ['x', 'state', 'rate']"),
        (["--compare"], "needs typical inputs"),
        (["--compare", "--steps"], "leave out"),
        (["--trace", "model.onnx"], "being read"),
    ],
)
def test_mistakes(command, tmp_path, arguments, mention):
    assert mention in command("bench", write(tmp_path, STREAM), *arguments, fails=True)


def test_what_was_assumed_can_be_typed(command, tmp_path):
    path = write(tmp_path, STREAM)
    described = "x (1, 128), state (2, 1, 4), rate ()"
    assert described in command("bench", path, "--runs", 1)
    assumed = command.complaints.removeprefix("mxdnn: assuming ").split()
    assert described in command("bench", path, *assumed, "--runs", 1)
    assert not command.complaints


def test_a_file_decides_the_axes_of_its_names(command, tmp_path):
    np.save("x.npy", np.ones((5, 7), np.float32))
    printed = command("bench", write(tmp_path, STREAM), "x.npy", "--runs", 1)
    assert "x (5, 7), state (2, 5, 4)" in printed


@pytest.mark.parametrize(
    ("graph", "described"),
    [
        ("(float[b, t] x) => (float[] y) { y = MatMul(x, w) }", "x (1, 577)"),
        ("(float[t, batch, 3] x) => (float[] y) { y = Relu(x) }", "x (128, 1, 3)"),
        ("(float[n, h, v, 3] x) => (float[] y) { y = Relu(x) }", "x (1, 224, 224, 3)"),
        ("(float[b, t] x, float[b, past, 4] k) => (float[] y) { y = Relu(x) }", "k (1, 0, 4)"),
        (
            """(float[b, now] x, float[b, past] cache, float[b, total] mask) => (float[] y) {
            all = Concat<axis=1>(cache, x) y = Concat<axis=0>(all, mask) }""",
            "x (1, 128), cache (1, 128), mask (1, 256)",
        ),
    ],
)
def test_guesses_respect_the_file(command, tmp_path, graph, described):
    path = write(tmp_path, graph, w=np.ones((577, 2), np.float32))
    assert described in command("bench", path, "--runs", 1)


def test_the_hint_for_shapes_keeps_the_declared_axes(command, tmp_path):
    graph = "(float[b, t, 2] x, int64 rate) => (float[] y) { y = Reshape(x, s) }"
    complaint = command("bench", write(tmp_path, graph, s=[1, 100_003]), fails=True)
    assert "say, --shape x=?,?,2, with a size for each ?\n" in complaint

"""Subgraphs, and sizes that only running reveals, against ONNX Runtime."""

import pickle

import control_graphs
import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import assert_matches_runtime, session, write
from saving import assert_saves, run_saved

import mxdnn

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

ZERO = np.float32(0)
POSITIVE = "total = ReduceSum<keepdims = 0>(x)  positive = Greater(total, zero)"


def branches(then, otherwise, kind="float"):
    """Each body assigns `out`."""
    return ", ".join(
        f"{key}_branch = {key} () => ({kind} out_{key}) {{ {body.replace('out', f'out_{key}')} }}"
        for key, body in (("then", then), ("else", otherwise))
    )


def signed(normal, *shapes):
    """An input of each shape that takes each branch, in turn."""
    return [normal(*shape) + sign for shape in shapes for sign in (3, -3)]


def write_model(folder, graph, **initializers):
    return control_graphs.write_model(folder, graph, zero=ZERO, **initializers)


@pytest.fixture
def two_layers(tmp_path, normal):
    choice = branches("c = Conv(r, a)  out = Relu(c)", "out = Conv<strides = [2, 2]>(x, b)")
    graph = f"""(float[n, 3, h, w] x) => (float[n, k] y) {{
        r = Relu(x)  {POSITIVE}  z = If<{choice}>(positive)
        m = GlobalAveragePool(z)  y = Flatten(m) }}"""
    return write_model(tmp_path, graph, a=normal(8, 3, 3, 3), b=normal(5, 3, 1, 1))


def test_if_on_a_computed_value(two_layers, normal):
    steps = assert_matches_runtime(two_layers, *signed(normal, (1, 3, 9, 8), (2, 3, 5, 11)))
    assert [step.op for step in steps].count("convolution") == 1
    assert_saves(two_layers, *signed(normal, (1, 3, 9, 8), (2, 3, 5, 11)))


def test_a_branch_follows_writes_to_its_parameters(two_layers, normal):
    model, x = mxdnn.load(two_layers), normal(1, 3, 6, 6) - 3
    before = model(x)
    model.params["b"] *= 2
    assert_close(model(x), 2 * before)


def test_it_pickles_and_runs_within_other_graphs(two_layers, normal):
    model = mxdnn.load(two_layers)
    doubled = mxdnn.compile(lambda x: 2 * model(x))
    for x in signed(normal, (2, 3, 7, 7)):
        (expected,) = session(two_layers).run(None, {"x": x})
        assert_close(pickle.loads(pickle.dumps(model))(x), expected)
        assert_close(doubled(x), 2 * expected)
        assert_close(model.symbol.bind({"x": x}).forward()[0], expected)
    with pytest.raises(mxdnn.UnsupportedError, match="no gradient"):
        mxdnn.vjp(model, x)


def test_nested_branches_with_sizes_of_their_own(tmp_path, normal):
    inner = branches("out = Neg(x)", "out = Concat<axis = 0>(x, x)").replace("out", "in")
    then = f"top = ReduceMax<keepdims = 0>(x)  high = Greater(top, five)  out = If<{inner}>(high)"
    otherwise = "g = Greater(x, low)  i = NonZero(g)  j = Squeeze(i, axes)  out = Gather(x, j)"
    graph = f"""(float[n] x) => (float[m] y, int64[1] size) {{
        {POSITIVE}  z = If<{branches(then, otherwise)}>(positive)  y = Exp(z)  size = Shape(z) }}"""
    path = write_model(tmp_path, graph, five=np.float32(5), low=np.float32(-3), axes=[0])
    inputs = *signed(normal, (3,), (200,), (1,)), np.float32([-9, -9])
    assert_matches_runtime(path, *inputs)
    assert_saves(path, *inputs)


def test_a_branch_that_does_not_fit_is_an_error_only_if_taken(tmp_path, normal):
    choice = branches("out = Reshape(x, six)", "out = Identity(x)")
    graph = f"(float[n] x) => (float[m] y) {{ {POSITIVE}  y = If<{choice}>(positive) }}"
    model = mxdnn.load(write_model(tmp_path, graph, six=[6]))
    for run in (model, mxdnn.compile(model)):
        assert run(np.ones(6)).shape == (6,)
        assert run(-np.ones(4)).shape == (4,)
        with pytest.raises(mxdnn.ShapeError, match="cannot reshape"):
            run(np.ones(4))
    assert_saves(tmp_path / "model.onnx", np.ones(6, np.float32), -np.ones(4, np.float32))
    model.save(saved := tmp_path / "saved.onnx", shapes={"x": [4]})
    assert_close(*run_saved(saved, -np.ones(4, np.float32)), -np.ones(4))
    with pytest.raises(Exception, match="out of data bounds"):
        run_saved(saved, np.ones(4, np.float32))


def test_branches_with_other_numbers_of_axes(tmp_path, normal):
    choice = branches("out = Unsqueeze(x, axes)", "out = Identity(x)")
    graph = f"(float[n, 2] x, bool flag) => (float[n, 2] y) {{ y = If<{choice}>(flag) }}"
    model, x = mxdnn.load(write_model(tmp_path, graph, axes=[0])), np.ones((3, 2))
    assert (model(x, True).shape, model(x, False).shape) == ((1, 3, 2), (3, 2))

    graph = f"(float[n, 2] x) => (float[n, 2] y) {{ {POSITIVE}  y = If<{choice}>(positive) }}"
    assert_matches_runtime(write_model(tmp_path, graph, axes=[0]), *signed(normal, (3, 2), (1, 2)))


@pytest.mark.parametrize("shape", [(7,), (4, 5), (2, 3, 4), (300, 301), (0, 3)])
def test_non_zero(shape, tmp_path, normal):
    axes = ", ".join(f"n{axis}" for axis in range(len(shape)))
    graph = f"(float[{axes}] x) => (int64[r, k] y) {{ r = Relu(x)  y = NonZero(r) }}"
    inputs = [normal(*shape), -np.ones(shape, np.float32), normal(*shape) + 1]
    model = mxdnn.load(write(tmp_path, graph))
    for x in inputs:
        np.testing.assert_array_equal(model(x), np.array((x > 0).nonzero()), strict=True)
    assert_saves(tmp_path / "model.onnx", *inputs)


def test_layers_run_on_a_size_that_non_zero_reveals(tmp_path, normal):
    graph = """(float[n, 16] x) => (float[k, 4] y, float[k] ones, float some) {
        score = ReduceMean<axes = [1], keepdims = 0>(x)  keep = Greater(score, zero)
        found = NonZero(keep)  rows = Squeeze(found, axes)  kept = Gather(x, rows)
        product = MatMul(kept, w)  y = Relu(product)
        count = Shape(rows)  ones = ConstantOfShape<value = float[1] {1}>(count)
        k = Size(rows)  any = Cast<to = 9>(k)
        some = If<then_branch = a () => (float p) { p = ReduceMax<keepdims = 0>(y) },
                  else_branch = b () => (float q) { q = Identity(zero) }>(any) }"""
    path = write(tmp_path, graph, zero=ZERO, axes=[0], w=normal(16, 4))
    model, judge = mxdnn.load(path), session(path)
    for x in (normal(9, 16), normal(9, 16), normal(9, 16) - 5, normal(500, 16)):
        for got, expected in zip(model(x), judge.run(None, {"x": x}), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)
        # The only path from this output to NonZero is by way of its size.
        assert_close(mxdnn.load(path, outputs="ones")(x), np.ones((x.mean(1) > 0).sum()))
        mxdnn.load(path, outputs="ones").save(tmp_path / "ones.onnx")
        assert_close(*run_saved(tmp_path / "ones.onnx", x), np.ones((x.mean(1) > 0).sum()))
        assert_saves(path, x)


def test_a_count_of_zero_copies_the_size_in_a_reshape(tmp_path):
    graph = """(float[n] x) => (float[a, b] y) {
        r = Relu(x)  found = NonZero(r)  count = Shape<start = 1>(found)
        sizes = Concat<axis = 0>(count, rest)  y = Reshape(x, sizes) }"""
    inputs = np.float32([1, 2, -3, -4]), np.float32([-1, -2, -3, -4])
    assert_matches_runtime(path := write(tmp_path, graph, rest=[-1]), *inputs)
    assert_saves(path, *inputs)


def test_an_if_on_sizes_is_saved_as_an_if(tmp_path, normal):
    choice = branches("out = Slice(x, two, far)", "out = Concat<axis = 0>(x, x)")
    graph = f"""(float[n] x) => (float[m] y) {{
        size = Size(x)  long = Greater(size, five)  z = If<{choice}>(long)
        s = Shape(z)  t = Concat<axis = 0>(two, s)  e = Expand(z, t)  y = Reshape(e, minus) }}"""
    path = write_model(tmp_path, graph, five=5, two=[2], far=[99], minus=[-1])
    saved = assert_saves(path, normal(1), normal(5), normal(6), normal(777))
    assert [node.op_type for node in saved.node].count("If") == 1


def test_a_function_that_calls_a_model_with_an_if_is_saved(two_layers, tmp_path, normal):
    model, inputs = mxdnn.load(two_layers), signed(normal, (2, 3, 7, 7))
    doubled = mxdnn.compile(lambda x: 2 * model(x))
    doubled(inputs[0])
    doubled.save(tmp_path / "doubled.onnx")
    for x in inputs:
        (expected,) = session(two_layers).run(None, {"x": x})
        assert_close(*run_saved(tmp_path / "doubled.onnx", x), 2 * expected)

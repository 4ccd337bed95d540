"""Inputs that a loaded model cannot take as they are."""

import numpy as np
import pytest
from checkpoints import write_symbol
from onnx_graphs import write

import mxdnn


@pytest.fixture
def typed(tmp_path):
    return lambda kind: mxdnn.load(
        write(tmp_path, f"({kind}[n] x) => ({kind}[] y) {{ y = Identity(x) }}")
    )


@pytest.mark.parametrize(
    ("kind", "x"),
    [
        *(("uint8", np.float32([1, bad])) for bad in (0.5, -1, 256, np.nan, np.inf)),
        ("int8", np.uint8([128])),
        ("int32", np.int64([2**31])),
        ("int32", np.float32([2**31])),
        ("int64", np.uint64([2**63])),
        ("uint64", np.int64([-1])),
    ],
)
def test_values_that_an_integer_input_cannot_hold(kind, x, typed):
    model = typed(kind)
    model(np.zeros_like(x))  # the plan that this leaves must not skip the check
    for each in (x, mxdnn.array(x)):
        with pytest.raises(mxdnn.ParameterError, match=f"^input 'x': .*{kind} cannot hold"):
            model(each)


@pytest.mark.parametrize(
    ("kind", "x"),
    [("uint8", [0.0, 255.0]), ("int32", [-(2**31), 2**31 - 1]), ("int8", [True]), ("uint8", [])],
)
def test_values_that_fit(kind, x, typed):
    np.testing.assert_array_equal(typed(kind)(x), np.array(x, kind), strict=True)


def reshaping(folder, nodes, batch=1, **shapes):
    return mxdnn.load(
        write(folder, f"(float[{batch}, 3, 4, 4] x) => (float[] y) {{ {nodes} }}", **shapes)
    )


@pytest.mark.parametrize("target", [[1, -1], [1, 3, -1], [1, -1, 4], [3, -1, 16]])
def test_a_fixed_batch_is_not_merged(target, tmp_path):
    model, x = reshaping(tmp_path, "y = Reshape(x, s)", s=target), np.ones((2, 3, 4, 4))
    for call in (model, mxdnn.compile(lambda x: model(x))):
        with pytest.raises(
            mxdnn.ShapeError, match="input 'x' has a batch of 2, but the file fixes"
        ):
            call(x)
    wider = np.ones((1, 3, 8, 8))
    assert model(wider).shape == wider.reshape(target).shape


def test_a_batch_is_followed_to_other_axes(tmp_path, normal):
    nodes, x = "t = Transpose<perm = [1, 0, 2, 3]>(x) y = Reshape(t, s)", normal(2, 3, 4, 4)
    with pytest.raises(mxdnn.ShapeError, match="merge"):
        reshaping(tmp_path, nodes, s=[3, 1, -1])(x)
    y = reshaping(tmp_path, nodes, s=[3, -1, 16])(x)
    np.testing.assert_array_equal(y, x.swapaxes(0, 1).reshape(3, 2, 16))


@pytest.mark.parametrize(
    ("nodes", "s", "batch", "shape"),
    [
        ("y = Reshape(x, s)", [-1, 48], 1, (2, 48)),
        ("y = Reshape(x, s)", [-1, 16], 1, (6, 16)),
        ("y = Reshape(x, s)", [0, 3, -1], 1, (2, 3, 16)),
        ("y = Reshape(x, s)", [1, -1], "n", (1, 96)),
        ("n = Shape<end = 1>(x) t = Concat<axis = 0>(n, s) y = Reshape(x, t)", [-1], 1, (2, 48)),
    ],
)
def test_other_batches_go_on_working(nodes, s, batch, shape, tmp_path, normal):
    x = normal(2, 3, 4, 4)
    np.testing.assert_array_equal(reshaping(tmp_path, nodes, batch, s=s)(x), x.reshape(shape))


@pytest.mark.parametrize(
    ("declared", "given", "target"),
    [((100, 4), (200, 4), [1, -1, 4]), ((8, 8, 3), (16, 8, 3), [1, -1, 3])],
    ids=["points", "pixels"],
)
def test_a_first_axis_that_the_file_itself_merges_is_no_batch(
    declared, given, target, tmp_path, normal
):
    path = write(
        tmp_path, f"(float{list(declared)} x) => (float[] y) {{ y = Reshape(x, s) }}", s=target
    )
    x = normal(*given)
    np.testing.assert_array_equal(mxdnn.load(path)(x), x.reshape(target))


def test_samples_may_stand_side_by_side_for_a_while(tmp_path, normal):
    swap = "Transpose<perm = [1, 0, 2, 3]>"
    nodes = f"a = {swap}(x)  b = Reshape(a, rows)  c = Neg(b)  d = Reshape(c, s)  y = {swap}(d)"
    model, x = reshaping(tmp_path, nodes, rows=[3, -1], s=[3, -1, 4, 4]), normal(5, 3, 4, 4)
    np.testing.assert_array_equal(model(x), -x)


def test_a_fixed_batch_in_mxnet(tmp_path):
    data = "null", "data", [], {"__shape__": "(1, 6)"}
    path = write_symbol(tmp_path / "net.json", data, ("Reshape", "flat", [0], {"shape": "(1, -1)"}))
    with pytest.raises(mxdnn.ShapeError, match="node 'flat' would merge"):
        mxdnn.load(path)(np.ones((2, 6)))


@pytest.fixture(params=["float[n, 3, h, w]", "float[1, 3, 32, 32]", "float[]", "mxnet"])
def colour_model(request, tmp_path, normal):
    w = normal(8, 3, 3, 3)
    if request.param != "mxnet":
        graph = f"({request.param} image) => (float[] y) {{ y = Conv<pads = [1,1,1,1]>(image, w) }}"
        return mxdnn.load(write(tmp_path, graph, w=w))
    attributes = {"kernel": "(3, 3)", "num_filter": "8", "no_bias": "True"}
    nodes = "image", "w", ("Convolution", "conv", [0, 1], attributes)
    return mxdnn.load(write_symbol(tmp_path / "net.json", *nodes), {"w": w})


@pytest.mark.parametrize(
    ("shape", "mistake"),
    [
        ((3, 20, 24), "lacks the batch axis"),
        ((2, 20, 24, 3), "channels last"),
        ((20, 24, 3), "lacks the batch axis.*channels last"),
        ((2, 1, 20, 24), "grey"),
        ((20, 24), "lacks the batch axis.*grey"),
    ],
)
def test_mistakes_are_named(shape, mistake, colour_model):
    with pytest.raises(mxdnn.ShapeError, match=f"^input 'image' has shape .*{mistake}"):
        colour_model(np.ones(shape))


def test_channels_first_for_a_model_that_wants_them_last(tmp_path, normal):
    graph = (
        "(float[n, h, w, 3] x) => (float[] y) { t = Transpose<perm = [0,3,1,2]>(x) y = Conv(t, w) }"
    )
    with pytest.raises(mxdnn.ShapeError, match="the model wants them last"):
        mxdnn.load(write(tmp_path, graph, w=normal(8, 3, 3, 3)))(np.ones((1, 3, 20, 24)))


def test_other_faults_still_name_their_node(colour_model):
    with pytest.raises(mxdnn.ShapeError, match=r"^node "):
        colour_model(np.ones((1, 5, 20, 24)))

"""Operators that only a model's file can ask for: their references and their gradients.

Values are judged by ONNX Runtime, and gradients by central differences in float64.
"""

import numpy as np
import pytest
from corpus import assert_close
from onnx_graphs import session, write

import mxdnn
from mxdnn._ops.functions import FUNCTIONS
from mxdnn._ops.resize import COORDINATES, ROUNDINGS

STEP = 1e-5


@pytest.fixture
def check(tmp_path, rng):
    def load(nodes, inputs, kind, opset, constants):
        declared = ", ".join(f"{kind}{list(x.shape)} {name}" for name, x in inputs.items())
        rank = ", ".join("?" * max(x.ndim for x in inputs.values()))
        graph = f"({declared}) => ({kind}[{rank}] y) {{ {nodes} }}"
        (tmp_path / kind).mkdir()
        path = write(tmp_path / kind, graph, opset, **constants)
        return path, mxdnn.load(path)

    def check(nodes, inputs, opset=21, **constants):
        singles = {name: x.astype(np.float32) for name, x in inputs.items()}
        doubles = [x.astype(np.float64) for x in singles.values()]
        path, model = load(nodes, inputs, "float", opset, constants)
        _, precise = load(nodes, inputs, "double", opset, constants)
        (expected,) = session(path).run(None, singles)
        y, pullback = mxdnn.vjp(model, *singles.values())
        assert_close(y, expected)
        dy = rng.standard_normal(expected.shape).astype(np.float32)
        gradients = pullback(dy)

        def loss(position, shift):
            moved = [x + shift if n == position else x for n, x in enumerate(doubles)]
            return (np.asarray(precise(*moved)) * dy).sum()

        with mxdnn.options(backend="numpy"):
            assert_close(model(*singles.values()), expected)
            for position, (x, dx) in enumerate(zip(doubles, gradients, strict=True)):
                steps = STEP * np.eye(x.size).reshape(x.size, *x.shape)
                slopes = [(loss(position, h) - loss(position, -h)) / (2 * STEP) for h in steps]
                assert_close(dx, np.reshape(slopes, x.shape))

    return check


DOMAINS = {
    "Erf": (-3, 3),
    "Sin": (-7, 7),
    "Cos": (-7, 7),
    "Tan": (-1.4, 1.4),
    "Sinh": (-3, 3),
    "Cosh": (-3, 3),
    "Asin": (-0.95, 0.95),
    "Acos": (-0.95, 0.95),
    "Atan": (-5, 5),
    "Asinh": (-5, 5),
    "Acosh": (1.05, 5),
    "Atanh": (-0.95, 0.95),
}


@pytest.mark.parametrize("name", DOMAINS)
def test_slopes(name, check, rng):
    check(f"y = {name}(x)", {"x": rng.uniform(*DOMAINS[name], (3, 11))})


NEWER = {"expm1", "log1p"}  # than the opset in which ONNX Runtime judges the others


@pytest.mark.parametrize("name", sorted(NEWER))
def test_slopes_of_newer_functions(name, rng):
    function, x = getattr(np, name), rng.uniform(-0.9, 3, 30)
    _, pullback = mxdnn.vjp(function, x.astype("f"))
    slopes = (function(x + STEP) - function(x - STEP)) / (2 * STEP)
    assert_close(pullback(np.ones(30, "f"))[0], slopes)


def test_every_slope_that_is_no_activations_has_a_domain():
    names = {name for name, f in FUNCTIONS.items() if f.slope and not f.is_activation}
    assert {name.replace("arc", "a").title() for name in names - NEWER} == set(DOMAINS)


@pytest.mark.parametrize("name", ["Floor", "Ceil", "Round", "Sign"])
def test_steps_pass_no_gradient(name, check, normal):
    check(f"a = {name}(x) y = Mul(a, x)", {"x": 3 * normal(3, 7)})


@pytest.mark.parametrize("shapes", [[(3, 5), (3, 5)], [(3, 1), (5,)], [(1,), (2, 3, 5)]])
def test_where(shapes, check, normal):
    check("c = Less(a, b) y = Where(c, a, b)", {"a": normal(*shapes[0]), "b": normal(*shapes[1])})


@pytest.mark.parametrize("axis", [-1, 1, 0])
def test_layer_norm(axis, check, normal):
    x = normal(2, 3, 5) + 2
    gamma, beta = normal(2, *x.shape[axis:])
    node = f"y = LayerNormalization<axis={axis}, epsilon=0.01>(x, gamma, beta)"
    check(node, {"x": x, "gamma": gamma, "beta": beta})


def test_layer_norm_without_beta(check, normal):
    check("y = LayerNormalization(x, gamma)", {"x": normal(3, 7), "gamma": normal(7)})


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_group_norm(groups, check, normal):
    inputs = {"x": normal(2, 6, 3, 2) + 2, "gamma": normal(6), "beta": normal(6)}
    check(f"y = GroupNormalization<num_groups={groups}>(x, gamma, beta)", inputs)


@pytest.mark.parametrize("block", [2, 3])
def test_space_to_depth(block, check, normal):
    check(f"y = SpaceToDepth<blocksize={block}>(x)", {"x": normal(1, 2, block, 2 * block)})


FILTERS = [
    *(f'mode="nearest", nearest_mode="{rounding}"' for rounding in ROUNDINGS),
    'mode="linear"',
    'mode="linear", antialias=1',
    'mode="cubic"',
    'mode="cubic", antialias=1',
    'mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1',
]


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_resize_to_sizes(coordinates, method, check, normal):
    node = f'y = Resize<{method}, coordinate_transformation_mode="{coordinates}">(x, , , sizes)'
    check(node, {"x": normal(1, 1, 4, 7)}, sizes=[1, 1, 8, 4])


@pytest.mark.parametrize("method", FILTERS)
def test_resize_by_scales(method, check, normal):
    """No coordinate lies on a tie, where ONNX Runtime and the standard's reference disagree."""
    node = f"y = Resize<{method}>(x, , scales)"
    check(node, {"x": normal(1, 2, 3, 6)}, scales=np.float32([1, 1, 1.7, 0.65]))

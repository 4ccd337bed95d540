"""The plain form of operators, and the migration from version 1."""

import pickle
import typing
from dataclasses import fields, is_dataclass
from types import EllipsisType, NoneType, UnionType

import numpy as np
import pytest
from onnx_graphs import write
from pickle_samples import Scale

import mxdnn
from mxdnn._formats import plain
from mxdnn._ir.graph import Dynamic
from mxdnn._ir.node import Macro
from mxdnn._ir.op import OPERATORS, Op
from mxdnn._ops.elementwise import Elementwise

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning")

SIMPLE = {
    **{int: 2, float: 0.5, complex: 0.5, bool: True, str: "max", NoneType: None},
    **{EllipsisType: ..., np.dtype: np.dtype("i1"), Op: Elementwise("relu")},
    typing.Any: 2,
    np.random.Generator: np.random.default_rng(0),
    mxdnn.CustomOp: Scale({"factor": 2}),
}


def examples(kind):
    """Values of an annotated type, among which each alternative of each field occurs."""
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in SIMPLE:
        return [SIMPLE[origin]]
    if origin is typing.Literal:
        return list(parts)
    if origin in (UnionType, typing.Union):
        return [value for part in parts for value in examples(part)]
    if origin is tuple and parts[-1] is ...:
        return [tuple(examples(parts[0]))]
    if origin is not tuple:
        hints = typing.get_type_hints(kind)
        parts = [hints[f.name] for f in fields(kind)] if is_dataclass(kind) else hints.values()
    columns = list(map(examples, parts))
    rows = range(max(map(len, columns), default=1))
    values = [[column[row % len(column)] for column in columns] for row in rows]
    return [tuple(row) if origin is tuple else kind(*row) for row in values]


@pytest.mark.parametrize(
    "name", [name for name, op in OPERATORS.items() if not issubclass(op, Macro | Dynamic)]
)
def test_every_operator_survives(name):
    for op in examples(OPERATORS[name]):
        form = plain._plain(op)
        assert b"mxdnn" not in pickle.dumps(form)
        assert repr(plain._restored(form)) == repr(op)


def as_version_1(model, ranges):
    _, (_, state) = model.__reduce__()
    calibration = {"ranges": ranges, "exclude": [], "report": []}
    return mxdnn._unpickle_model(1, state | {"precision": "int8", "calibration": calibration})


SPELLED_OUT = """m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  p = Mul(d, d)
    v = ReduceMean<axes = [-1]>(p)  e = Add(v, eps)  s = Sqrt(e)  q = Div(d, s)  g = Mul(q, ones)
    [norm] n = Add(g, ones)"""


@pytest.mark.parametrize(
    ("nodes", "name"),
    [
        (f"{SPELLED_OUT}  h = Identity(n)", "norm"),
        (f"{SPELLED_OUT}  h = Relu(n)", "norm"),
        ("[norm] h = LayerNormalization(x, ones, ones)", "norm#9"),
        ("[layer] a = MatMul(x, eye)  b = Add(a, ones)  h = Relu(b)", "layer"),
    ],
)
def test_a_range_of_version_1_finds_its_value_whatever_is_fused(nodes, name, tmp_path):
    """Version 1 named a value after the first node of those that it fused."""
    graph = f"(float[b, 4] x) => (float[b, 4] y) {{ {nodes}  y = MatMul(h, eye) }}"
    stored = {"eps": np.float32(1e-5), "ones": np.ones(4, "f"), "eye": np.eye(4, dtype="f")}
    model, x = mxdnn.load(write(tmp_path, graph, **stored)), np.float32([[0, 1, 2, 9]])
    old = as_version_1(model, {name: (0.0, 1.0)})
    for each in (old, pickle.loads(pickle.dumps(old))):
        np.testing.assert_allclose(each(x), np.clip(model(x), 0, 1), atol=1 / 255)
    np.testing.assert_allclose(as_version_1(model, {"other": (0.0, 1.0)})(x), model(x), 1e-6)

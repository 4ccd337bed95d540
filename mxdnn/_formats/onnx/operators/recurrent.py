"""LSTM, GRU and RNN."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...._ir.guards import mismatch
from ...._ir.op import Tensor
from ...._ir.symbol import Symbol
from ...._native.errors import ParameterError, UnsupportedError
from ...._ops.recurrent import ACTIVATIONS, Activation, Recurrent, recurrent
from ..arguments import one_of
from ..builder import GraphBuilder, ValueInfo, exports
from ..importers import imports

_NAMES = {name: name.title().replace("_", "") for name in ACTIVATIONS} | {"softrelu": "Softplus"}
_BY_LOWERCASE = {theirs.lower(): ours for ours, theirs in _NAMES.items()}


def _layer(
    cell: str,
    x: Symbol,
    w: Symbol,
    r: Symbol,
    bias: Symbol | None = None,
    lengths: Symbol | None = None,
    h: Symbol | None = None,
    c: Symbol | None = None,
    peepholes: Symbol | None = None,
    *,
    hidden_size: int | None = None,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    one_of("layout", layout, 0, 1)
    if hidden_size is not None and mismatch(r.shape[-1:], (hidden_size,)):
        raise ParameterError(f"hidden_size={hidden_size}, but r has shape {r.shape}")
    if cell != "lstm" and (c is not None or peepholes is not None):
        raise ParameterError("it has more than 6 inputs")
    functions = _activations(activations or (), activation_alpha, activation_beta)
    if cell == "rnn" and direction != "bidirectional":
        functions = functions[:1]  # the attribute's default lists two
    given = {"bias": bias, "lengths": lengths, "h": h, "c": c, "peepholes": peepholes}
    options = direction, functions or None, clip, bool(input_forget), bool(linear_before_reset)
    return list(recurrent(cell, (x, w, r), given, layout, *options))


def _activations(names: Sequence[str], *lists: Sequence[float]) -> list[Activation]:
    """Each function that has an alpha or a beta takes the next one of its list."""
    functions, pending = [], list(map(iter, lists))
    for name in names:
        if (ours := _BY_LOWERCASE.get(name.lower())) is None:
            raise UnsupportedError(f"the activation {name!r} is not supported")
        pairs = zip(pending, ACTIVATIONS[ours].defaults)
        functions.append((ours, tuple(next(values, default) for values, default in pairs)))
    return functions


for _cell, _count in {"lstm": 3, "gru": 2, "rnn": 2}.items():
    imports(_cell.upper(), weights=(1, 2, 3, 7), outputs=_count)(partial(_layer, _cell))


@exports(Recurrent)
def _write_recurrent(graph: GraphBuilder, op: Recurrent, *inputs: ValueInfo) -> Any:
    given: dict[str, Any] = op.named(inputs[3:])
    if "lengths" in given:
        if graph.result.dtype.itemsize < 4:  # they have come through that type
            return NotImplemented
        given["lengths"] = graph.cast(given["lengths"], np.dtype(np.int32))
    optional = [given.get(name, "") for name in ("bias", "lengths", "h", "c", "peepholes")]
    while optional and not optional[-1]:
        optional.pop()
    attributes = {
        "activations": [_NAMES[name] for name, _ in op.activations],
        "activation_alpha": [float(n) for _, numbers in op.activations for n in numbers[:1]],
        "activation_beta": [float(n) for _, numbers in op.activations for n in numbers[1:]],
        "clip": op.clip,
        "input_forget": int(op.input_forget),
        "linear_before_reset": int(op.linear_before_reset),
    }
    return graph.add_several(
        op.cell.upper(),
        [*inputs[:3], *optional],
        op.output_count,
        hidden_size=inputs[2].shape[2],
        direction=op.direction,
        **{name: value for name, value in attributes.items() if value},
    )

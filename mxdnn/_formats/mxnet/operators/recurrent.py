"""The fused RNN: a stack of recurrent layers, with all their parameters in one vector."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ...._ir.guards import mismatch
from ...._ir.op import Shape, Tensor
from ...._native.errors import ModelError, ShapeError, UnsupportedError
from ...._ops.concat import concat
from ...._ops.masks import INT64
from ...._ops.recurrent import lstm, recurrent
from ..attributes import Attributes
from ..layer import Layer, require_axes, translates
from .constants import filled

_GATE_ORDERS = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnn_relu": (0,), "rnn_tanh": (0,)}
"""Where each of ONNX's gates lies among MXNet's."""
_MOST_LAYERS = 1 << 10


class _Pass(NamedTuple):
    """The parameters of one direction of one layer, with their gates in ONNX's order."""

    w: Tensor
    r: Tensor
    bias: Tensor
    projection: Tensor = None


def _unpacked(
    packed: Tensor, mode: str, widths: Sequence[int], size: int, projected: int
) -> list[_Pass]:
    """`widths` are those of the passes' inputs. All the matrices come first, then the biases."""
    rows = len(_GATE_ORDERS[mode]) * size
    others: list[Shape] = [(rows, projected), (projected, size)] if projected else [(rows, size)]
    shapes = [shape for width in widths for shape in [(rows, width), *others]]
    shapes += [(rows,)] * 2 * len(widths)
    ends = list(itertools.accumulate(map(math.prod, shapes), initial=0))
    if mismatch(packed.shape, ends[-1:]):
        raise ShapeError(f"the parameters have shape {packed.shape}, expected ({ends[-1]},)")
    parts = (packed[a:b].reshape(shape) for (a, b), shape in zip(itertools.pairwise(ends), shapes))

    def reordered(*arrays: Tensor) -> Tensor:
        return concat([x[n * size : (n + 1) * size] for x in arrays for n in _GATE_ORDERS[mode]], 0)

    matrices = [list(itertools.islice(parts, 1 + len(others))) for _ in widths]
    return [
        _Pass(reordered(w), reordered(r), reordered(next(parts), next(parts)), *projection)
        for w, r, *projection in matrices
    ]


def _layer(
    mode: str, x: Tensor, passes: list[_Pass], states: list[Tensor], lengths: Tensor
) -> Sequence[Tensor]:
    cell, _, function = mode.partition("_")
    w, r, bias = (concat([each[n][None] for each in passes], 0) for n in range(3))
    given = {"bias": bias, "lengths": lengths, **dict(zip("hc", states))}
    direction = "forward" if len(passes) == 1 else "bidirectional"
    options = direction, [function] if function else None, None, False, mode == "gru"
    return recurrent(cell, (x, w, r), given, False, *options)


def _projected_layer(x: Tensor, passes: list[_Pass], h: Tensor, c: Tensor) -> Sequence[Tensor]:
    """An LSTM that projects its state is a plain one whose recurrent weights hold the projection.

    Only the initial state is projected already, so it enters as more features of the first step.
    """
    results = []
    for n, (w, r, bias, projection) in enumerate(passes):
        steps = [h[n : n + 1], filled((x.shape[0] - 1, *h.shape[1:]), 0, h.dtype)]
        y, last, cell = lstm(
            concat([x, concat(steps[::-1] if n else steps, 0)], 2),
            concat([w, r], 1)[None],
            (r @ projection)[None],
            bias[None],
            (None, c[n : n + 1]),
            direction="reverse" if n else "forward",
        )
        results.append((y @ projection.T, last @ projection.T, cell))
    return [concat(parts, -3) for parts in zip(*results)]


@translates("RNN")
def _rnn(attributes: Attributes) -> Layer:
    attributes.ignore("p", "lstm_state_clip_nan")
    for key in ("lstm_state_clip_min", "lstm_state_clip_max"):
        attributes.choice(key, ["None"], "None")
    mode, size = attributes.choice("mode", _GATE_ORDERS), attributes.integer("state_size", least=1)
    if (depth := attributes.integer("num_layers", least=1)) > _MOST_LAYERS:
        raise ModelError(f"num_layers={depth}, expected at most {_MOST_LAYERS}")
    ways, gives_states = 1 + attributes.flag("bidirectional"), attributes.flag("state_outputs")
    projected = attributes.integer("projection_size", 0, least=0)
    has_lengths = attributes.flag("use_sequence_length")
    if projected and (has_lengths or mode != "lstm"):
        raise UnsupportedError("projection_size, which needs an LSTM without lengths")
    state_sizes = [projected or size, size] if mode == "lstm" else [size]

    def run(x: Tensor, packed: Tensor, *rest: Tensor) -> list[Tensor]:
        require_axes(x, 3)
        states, lengths = rest[: len(state_sizes)], rest[-1].astype(INT64) if has_lengths else None
        for state, length in zip(states, state_sizes):
            if mismatch(state.shape, expected := (depth * ways, x.shape[1], length)):
                raise ShapeError(f"a state has shape {state.shape}, expected {expected}")
        width, ends = ways * state_sizes[0], []
        widths = [int(x.shape[2])] * ways + [width] * ways * (depth - 1)
        passes = _unpacked(packed, mode, widths, size, projected)
        for own in (slice(n * ways, (n + 1) * ways) for n in range(depth)):
            starts = [state[own] for state in states]
            if projected:
                y, *last = _projected_layer(x, passes[own], *starts)
            else:
                y, *last = _layer(mode, x, passes[own], starts, lengths)
            x = y.transpose(0, 2, 1, 3).reshape(*x.shape[:2], width)
            ends.append(last)
        return [x, *(concat(each, 0) for each in zip(*ends) if gives_states)]

    return Layer(run, inputs=2 + len(state_sizes) + has_lengths, inner_weights=(1,))

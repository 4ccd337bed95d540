"""Sequences of several lengths in one batch, and GluonNLP's attention."""

import math
from functools import partial

import numpy as np

from ...._ir.dispatch import apply
from ...._ir.guards import mismatch
from ...._ir.op import Tensor
from ...._native.errors import ShapeError
from ...._ops.arithmetic import where
from ...._ops.gather import GatherND
from ...._ops.masks import INT64, positions
from ..attributes import Attributes
from ..layer import Layer, on_axis, require_axes, translates
from .constants import as_floats, number


def _time_axis(attributes: Attributes) -> tuple[int, bool]:
    """The batch is the other of the first two axes. Also tells whether lengths are given."""
    axis = int(attributes.choice("axis", ("0", "1"), "0"))
    return axis, attributes.flag("use_sequence_length")


def _lengths(x: Tensor, lengths: Tensor, axis: int) -> Tensor:
    if x.ndim < 2 or mismatch(lengths.shape, (x.shape[1 - axis],)):
        raise ShapeError(f"the lengths have shape {lengths.shape}, and the input {x.shape}")
    return lengths.astype(INT64)


def _at_steps(x: Tensor, steps: Tensor, axis: int) -> Tensor:
    """For each sequence, the steps that its row lists, as (batch, listed, ...)."""
    sequences = x if axis else x.transpose(1, 0, *range(2, x.ndim))
    return apply(GatherND(1), sequences, steps[..., None])


@translates("SequenceMask")
def _sequence_mask(attributes: Attributes) -> Layer:
    (axis, has_lengths), value = _time_axis(attributes), attributes.number("value", 0)

    def run(x: Tensor, lengths: Tensor) -> Tensor:
        ends = _lengths(x, lengths, axis)[on_axis(axis, None)]
        is_inside = positions(x.shape[axis], axis, 2) < ends
        return where(is_inside[(..., *[None] * (x.ndim - 2))], x, number(value, x.dtype))

    return Layer(run, inputs=2) if has_lengths else Layer(lambda x: x)


@translates("SequenceLast")
def _sequence_last(attributes: Attributes) -> Layer:
    axis, has_lengths = _time_axis(attributes)
    if not has_lengths:
        return Layer(lambda x: x[on_axis(axis, -1)])
    return Layer(lambda x, lengths: _at_steps(x, _lengths(x, lengths, axis) - 1, axis), inputs=2)


@translates("SequenceReverse")
def _sequence_reverse(attributes: Attributes) -> Layer:
    attributes.choice("axis", ["0"], "0")

    def run(x: Tensor, lengths: Tensor) -> Tensor:
        ends, steps = _lengths(x, lengths, 0)[:, None], positions(x.shape[0], 1, 2)
        y = _at_steps(x, where(steps < ends, ends - 1 - steps, steps), 0)
        return y.transpose(1, 0, *range(2, x.ndim))

    return Layer(run, 2) if attributes.flag("use_sequence_length") else Layer(lambda x: x[::-1])


def _by_root_of_depth(x: Tensor, depth: int) -> Tensor:
    return x / (math.sqrt(depth) if type(depth) is int else np.sqrt(as_floats((depth,))))


@translates("_contrib_div_sqrt_dim")
def _div_sqrt_dim(_: Attributes) -> Layer:
    return Layer(lambda x: _by_root_of_depth(x, x.shape[-1]))


def _heads(x: Tensor, heads: int, count: int) -> list[Tensor]:
    """The projections that each head's channels interleave, as (batch, heads, length, depth)."""
    require_axes(x, 3)
    parts = x.reshape(*x.shape[:2], heads, count, x.shape[2] // (heads * count))
    return [parts[:, :, :, n].transpose(1, 2, 0, 3) for n in range(count)]


def _scores(is_self: bool, attributes: Attributes) -> Layer:
    heads = attributes.integer("heads", least=1)

    def run(x: Tensor, memory: Tensor = None) -> Tensor:
        q, k, _ = _heads(x, heads, 3) if is_self else _heads(x, heads, 1) + _heads(memory, heads, 2)
        scores = _by_root_of_depth(q @ k.transpose(0, 1, 3, 2), q.shape[3])
        return scores.reshape(scores.shape[0] * heads, *scores.shape[2:])

    return Layer(run, inputs=1 if is_self else 2)


def _weighted_values(count: int, attributes: Attributes) -> Layer:
    heads = attributes.integer("heads", least=1)

    def run(x: Tensor, weights: Tensor) -> Tensor:
        require_axes(weights, 3)
        v = _heads(x, heads, count)[-1]
        y = weights.reshape(*v.shape[:2], *weights.shape[1:]) @ v
        return y.transpose(2, 0, 1, 3).reshape(y.shape[2], y.shape[0], heads * y.shape[3])

    return Layer(run, inputs=2)


translates("_contrib_interleaved_matmul_selfatt_qk")(partial(_scores, True))
translates("_contrib_interleaved_matmul_encdec_qk")(partial(_scores, False))
translates("_contrib_interleaved_matmul_selfatt_valatt")(partial(_weighted_values, 3))
translates("_contrib_interleaved_matmul_encdec_valatt")(partial(_weighted_values, 2))

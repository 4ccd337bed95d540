"""The recurrent layers: LSTM, GRU and the plain RNN, with ONNX's layouts and order of gates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from .._ir import dtypes
from .._ir.dispatch import call
from .._ir.immutable import immutable
from .._ir.op import Data, Op, Spec, Tensor
from .._ir.symbol import Symbol
from .._native.array import as_array
from .._native.errors import ParameterError, ShapeError
from .._native.recurrent import require_lengths
from .arguments import choice, flag, is_sequence, number, positive, require_shape
from .functions import FUNCTIONS, Function

__all__ = ["gru", "lstm"]

Activation: TypeAlias = tuple[str, tuple[float, ...]]
"""A name in ACTIVATIONS, and its parameters."""

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
USUAL_ACTIVATIONS = {
    "lstm": ("sigmoid", "tanh", "tanh"),
    "gru": ("sigmoid", "tanh"),
    "rnn": ("tanh",),
}
DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
"""For each of a layer's passes, whether it runs backward in time."""

_SHARED = "sigmoid", "tanh", "relu", "leaky_relu", "hard_sigmoid", "elu", "softsign", "softrelu"
ACTIVATIONS = {
    **{name: FUNCTIONS[name] for name in _SHARED},
    "affine": Function(lambda x, alpha, beta: alpha * x + beta, defaults=(1.0, 0.0)),
    "scaled_tanh": Function(lambda x, alpha, beta: alpha * np.tanh(beta * x), defaults=(1.0, 1.0)),
    "thresholded_relu": Function(lambda x, alpha: np.where(x > alpha, x, 0), defaults=(1.0,)),
}


@immutable
class Recurrent(Op):
    """Takes `x`, `w` and `r`, and then the inputs that `optional` names. Gives `y` and the states.

    Past a sequence's length `y` is zero, and the states stay as they are. A sequence without steps
    ends in states of zero, as in ONNX Runtime.
    """

    is_approximate = True

    cell: str
    direction: str = "forward"
    optional: tuple[str, ...] = ()
    """Some of "bias", "lengths", "h", "c" and "peepholes"."""
    activations: tuple[Activation, ...] = ()
    """Those of each pass in turn, or none for the usual ones."""
    clip: float | None = None
    """Bounds the sums that the gates' activations take."""
    input_forget: bool = False
    linear_before_reset: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.cell

    @property
    def weights(self) -> tuple[int, ...]:  # type: ignore[override]
        vectors = (n for n, name in enumerate(self.optional, 3) if name in ("bias", "peepholes"))
        return 1, 2, *vectors

    @property
    def states(self) -> tuple[str, ...]:
        return ("h", "c") if self.cell == "lstm" else ("h",)

    @property
    def output_count(self) -> int:
        return 1 + len(self.states)

    @property
    def passes(self) -> tuple[bool, ...]:
        return DIRECTIONS[self.direction]

    def activations_of(self, position: int) -> tuple[Activation, ...]:
        usual = USUAL_ACTIVATIONS[self.cell]
        own = self.activations[position * len(usual) : (position + 1) * len(usual)]
        return own or tuple((name, ()) for name in usual)

    def named(self, inputs: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.optional, inputs, strict=True))

    def infer(self, x: Spec, w: Spec, r: Spec, *others: Spec) -> tuple[Spec, ...]:
        if x.ndim != 3:
            raise ShapeError(f"x has shape {x.shape}, expected (steps, batch, features)")
        if r.ndim != 3:
            raise ShapeError(f"r has shape {r.shape}, expected (directions, gates * size, size)")
        (steps, batch, features), size, count = x.shape, r.shape[2], len(self.passes)
        rows, given = GATES[self.cell] * size, self.named(others)
        reason = f"for direction={self.direction!r} and a hidden size of {size}"
        require_shape("r", r, (count, rows, size), reason)
        require_shape("w", w, (count, rows, features), f"{reason}, on {features} features")
        require_shape("bias", given.get("bias"), (count, 2 * rows), reason)
        require_shape("peepholes", given.get("peepholes"), (count, 3 * size), reason)
        for name in self.states:
            require_shape(name, given.get(name), (count, batch, size), "(directions, batch, size)")
        if (lengths := given.pop("lengths", None)) is not None:
            require_shape("lengths", lengths, (batch,), "one for each sequence")
            if lengths.dtype.kind not in "iu":
                raise ParameterError(f"lengths has dtype {lengths.dtype}, expected integers")
        dtype = dtypes.inexact(dtypes.real(x, w, r, *given.values()))
        state = Spec((count, batch, size), dtype)
        return Spec((steps, *state.shape), dtype), *[state] * len(self.states)

    def terms(self, x: Spec, w: Spec, r: Spec, *others: Spec) -> int:
        return GATES[self.cell] * (w.shape[2] + r.shape[2])

    def reference(self, x: Data, w: Data, r: Data, *others: Data) -> tuple[Data, ...]:
        (steps, batch, _), (count, rows, size), given = x.shape, r.shape, self.named(others)
        lengths = given.get("lengths", np.full(batch, steps))[:, None]
        require_lengths(lengths, steps)
        bias = given.get("bias", np.zeros((count, 2 * rows), x.dtype))
        peepholes = given.get("peepholes", [None] * count)
        y, zeros = (np.zeros((*lead, count, batch, size), x.dtype) for lead in ([steps], []))
        states = np.where(lengths > 0, [given.get(name, zeros) for name in self.states], 0)
        for n, is_backward in enumerate(self.passes):
            step = self._step(n, r[n].T, bias[n, rows:], peepholes[n])
            projected = x @ w[n].T + bias[n, :rows]
            for t in reversed(range(steps)) if is_backward else range(steps):
                states[:, n] = np.where(
                    t < lengths, step(projected[t], *states[:, n]), states[:, n]
                )
                y[t, n] = np.where(t < lengths, states[0, n], 0)
        return y, *states

    def _step(self, n: int, r: Data, bias: Data, peepholes: Data | None) -> Callable[..., Any]:
        """For pass `n`: from a step's projected input and the states, the next states."""
        functions, size = self.activations_of(n), len(r)

        def activate(position: int, x: Data, bound: float | None = self.clip) -> Any:
            name, parameters = functions[position]
            x = x if bound is None else np.clip(x, -bound, bound)
            return ACTIVATIONS[name].value(x, *parameters)

        def peeping(gate: int, x: Data, c: Data) -> Any:
            return activate(0, x if peepholes is None else x + peepholes.reshape(3, -1)[gate] * c)

        def lstm(x: Data, h: Data, c: Data) -> Any:
            i, o, f, candidate = np.split(x + h @ r + bias, 4, 1)
            i = peeping(0, i, c)
            c = (1 - i if self.input_forget else peeping(2, f, c)) * c + i * activate(1, candidate)
            return peeping(1, o, c) * activate(2, c, None), c

        def gru(x: Data, h: Data) -> Any:
            gates, last = slice(2 * size), slice(2 * size, None)
            z, reset = np.split(activate(0, x[:, gates] + h @ r[:, gates] + bias[gates]), 2, 1)
            if self.linear_before_reset:
                recalled = reset * (h @ r[:, last] + bias[last])
            else:
                recalled = (reset * h) @ r[:, last] + bias[last]
            return [(1 - z) * activate(1, x[:, last] + recalled) + z * h]

        def rnn(x: Data, h: Data) -> Any:
            return [activate(0, x + h @ r + bias)]

        cells: dict[str, Callable[..., Any]] = {"lstm": lstm, "gru": gru, "rnn": rnn}
        return cells[self.cell]


def _parse(
    cell: str,
    optional: tuple[str, ...],
    direction: object = "forward",
    activations: Any = None,
    clip: object = None,
    input_forget: object = False,
    linear_before_reset: object = False,
) -> Recurrent:
    """An activation is a name, or an `Activation`."""
    way, usual = choice("direction", direction, DIRECTIONS), USUAL_ACTIVATIONS[cell]
    count = len(usual) * len(DIRECTIONS[way])
    listed = usual if activations is None else activations
    if not is_sequence(listed) or len(listed) not in (len(usual), count):
        raise ParameterError(f"activations={listed!r}, expected {len(usual)} for each direction")
    functions = tuple(map(_activation, listed)) * (count // len(listed))
    return Recurrent(
        cell,
        way,
        optional,
        () if functions == tuple(map(_activation, usual)) * len(DIRECTIONS[way]) else functions,
        None if clip is None else positive("clip", clip),
        flag("input_forget", input_forget),
        flag("linear_before_reset", linear_before_reset),
    )


def _activation(given: Any) -> Activation:
    name, parameters = given if isinstance(given, tuple) and len(given) == 2 else (given, ())
    defaults = ACTIVATIONS[choice("activations", name, ACTIVATIONS)].defaults
    if not is_sequence(parameters) or len(parameters) > len(defaults):
        raise ParameterError(f"activations has {given!r}, expected up to {len(defaults)} numbers")
    return name, (*(number("activations", n) for n in parameters), *defaults[len(parameters) :])


def recurrent(
    cell: str, inputs: Sequence[Any], given: Mapping[str, Any], batch_first: object, *options: Any
) -> tuple[Tensor, ...]:
    """`given` has the optional inputs, or None for them. The options are those of `_parse`."""
    (x, w, r), given = inputs, {name: each for name, each in given.items() if each is not None}
    if is_swapped := flag("batch_first", batch_first):
        x = _swapped(x)
        given |= {name: _swapped(given[name]) for name in ("h", "c") if name in given}
    parameters = cell, tuple(given), *options
    y, *states = call(cell, _parse, (x, w, r, *given.values()), parameters, None, "write")
    return (y.transpose(2, 0, 1, 3), *map(_swapped, states)) if is_swapped else (y, *states)


def _swapped(x: Any) -> Tensor:
    """An array of another rank is left for `infer` to refuse."""
    x = x if isinstance(x, Symbol) else as_array(x)
    is_unbound = isinstance(x, Symbol) and x._spec is None
    return x.transpose(1, 0, 2) if is_unbound or x.ndim == 3 else x


def lstm(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    state: Sequence[Any] | None = None,
    *,
    lengths: Any = None,
    direction: str = "forward",
    batch_first: bool = False,
    peepholes: Any = None,
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    input_forget: bool = False,
) -> tuple[Tensor, ...]:
    """A layer of long short-term memory, as ONNX defines it. Returns `(y, h, c)`.

    `x` is (steps, batch, features), `w` is (directions, 4 * size, features) and `r` is
    (directions, 4 * size, size), with the gates in the order input, output, forget, cell. `bias`
    has that of `w`, then that of `r`. `state` is `(h, c)`, each (directions, batch, size), and `y`
    is (steps, directions, batch, size). With `batch_first`, the batch is the first axis of each.
    """
    if state is not None and not (isinstance(state, list | tuple) and len(state) == 2):
        raise ParameterError(f"lstm: state is a {type(state).__name__}, expected the pair (h, c)")
    h, c = state or (None, None)
    given = {"bias": bias, "lengths": lengths, "h": h, "c": c, "peepholes": peepholes}
    options = direction, activations, clip, input_forget
    return recurrent("lstm", (x, w, r), given, batch_first, *options)


def gru(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    state: Any = None,
    *,
    lengths: Any = None,
    direction: str = "forward",
    batch_first: bool = False,
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    linear_before_reset: bool = False,
) -> tuple[Tensor, ...]:
    """A layer of gated recurrent units, as ONNX defines it. Returns `(y, h)`.

    The layouts are those of `lstm`, with three gates: update, reset, hidden. `state` is `h`.
    PyTorch's and MXNet's layers have `linear_before_reset`.
    """
    given = {"bias": bias, "lengths": lengths, "h": state}
    options = direction, activations, clip, False, linear_before_reset
    return recurrent("gru", (x, w, r), given, batch_first, *options)

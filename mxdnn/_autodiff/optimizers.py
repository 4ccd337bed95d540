"""SGD and AdamW. Each gives the coefficients of a step, and one kernel applies them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from time import perf_counter
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from .._array.creation import asarray
from .._array.layout_array import LayoutArray
from .._array.protocols import readable
from .._ir import dtypes
from .._ir.compiling import is_compiling
from .._ir.op import FLOAT32, Data
from .._native import context
from .._native.array import blank_array
from .._native.errors import (
    Error,
    ParameterError,
    ShapeError,
    UnsupportedError,
    blame,
    listed,
    require_pickle_version,
)
from .._native.layout import Desc, packed
from .._native.optimizer import Update
from .._ops.arguments import is_sequence, number, positive
from .._runtime.arrays import NamedArrays, for_pickling, root_of, unpickled
from .._runtime.trainable import overlap

PICKLE_VERSION = 1

Parameters: TypeAlias = Mapping[Any, LayoutArray] | Iterable[LayoutArray]


class _Rule(NamedTuple):
    """csrc/kernels/optimizer/optimizer.h gives the formulas."""

    rate: float
    decay: float
    beta1: float
    beta2: float = 0.0
    eps: float = 0.0

    def reference(self, values: Data, gradient: Data, *moments: Data) -> None:
        if len(moments) == 2:
            first, second = moments
            first += (1 - self.beta1) * (gradient - first)
            second[...] = self.beta2 * second + (1 - self.beta2) * gradient * gradient
            values -= self.decay * values + self.rate * first / (np.sqrt(second) + self.eps)
            return
        step = gradient + self.decay * values
        for buffer in moments:
            buffer[...] = step = self.beta1 * buffer + step
        values -= self.rate * step


class Optimizer:
    _name: ClassVar[str]

    def __init__(self, params: Parameters, lr: float, moments: int, **settings: Any) -> None:
        self._is_mapping, self._params = isinstance(params, Mapping), _checked(params)
        self.lr, self._settings, self._steps = lr, settings, 0
        self._moments = {
            key: [_like(param) for _ in range(moments)] for key, param in self._params.items()
        }

    @property
    def lr(self) -> float:
        """The learning rate, which may be set between steps."""
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        self._lr = positive("lr", value, or_zero=True)

    @property
    def params(self) -> Any:
        """The arrays that it updates, as a mapping if it was given one, and else as a list."""
        return NamedArrays(self._params) if self._is_mapping else list(self._params.values())

    def step(self, gradients: Mapping[Any, Any] | Sequence[Any]) -> None:
        """Updates the parameters in place, given their gradients in the same form.

        If a gradient is missing, has another shape or is not finite, it raises and changes nothing.
        """
        try:
            if is_compiling.get():
                raise UnsupportedError("it writes in place, so call it outside compiled functions")
            self._update(self._matched(gradients), self._rule(self._steps + 1))
        except Error as error:
            blame(error, f"{self._name}.step")
            raise

    def _rule(self, step: int) -> _Rule:
        """For that step, counted from 1."""
        raise NotImplementedError

    def _matched(self, gradients: Any) -> dict[Any, LayoutArray]:
        if not isinstance(gradients, Mapping if self._is_mapping else list | tuple):
            form = "mapping" if self._is_mapping else "list"
            raise ParameterError(
                f"gradients is a {type(gradients).__name__}, expected a {form} like the parameters"
            )
        given = gradients if self._is_mapping else dict(enumerate(gradients))
        if missing := [key for key in self._params if key not in given]:
            raise ParameterError(f"there is no gradient for the parameters {listed(missing)}")
        if extra := [key for key in given if key not in self._params]:
            raise ParameterError(f"there is no parameter for the gradients {listed(extra)}")
        return {key: _gradient(key, given[key], param) for key, param in self._params.items()}

    def _update(self, gradients: dict[Any, LayoutArray], rule: _Rule) -> None:
        started, in_numpy = perf_counter(), context.settings.get().backend == "numpy"
        written = set(map(root_of, self._params.values()))
        native: list[Sequence[LayoutArray]] = []
        others: list[Sequence[LayoutArray]] = []
        copies = []
        for key, param in self._params.items():
            values, gradient = _working(param, param), _working(gradients[key], param)
            if values is not param:
                copies.append((param, values))
            if root_of(gradient) in written:
                gradient = gradient.copy()
            rows = native if values.dtype == FLOAT32 and not in_numpy else others
            rows.append((values, gradient, *self._moments[key]))

        update = Update(native)
        if not (update.is_finite() and all(_is_finite(row[1]) for row in others)):
            key = next(
                k for k, g in gradients.items() if not _is_finite(_working(g, self._params[k]))
            )
            raise ParameterError(f"gradients[{key!r}] holds a NaN or an infinity")
        self._steps += 1
        update.apply(*rule)
        for row in others:
            with np.errstate(all="ignore"):
                rule.reference(*map(np.asarray, row))
        for param, values in copies:
            param.copy_from(values)

        impl, reason = ("numpy", _WHY_NUMPY[in_numpy]) if others else ("mxdnn:optimizer", None)
        for steps in context.recorders.get():
            seconds = perf_counter() - started
            steps.append(context.ProfileStep(self._name.lower(), impl, reason, seconds, None))

    def __reduce__(self) -> tuple[Any, ...]:
        params = {key: for_pickling(param) for key, param in self._params.items()}
        state = {
            "kind": self._name,
            "params": params if self._is_mapping else list(params.values()),
            "settings": {"lr": self.lr, **self._settings},
            "steps": self._steps,
            "moments": [[m.to_numpy() for m in moments] for moments in self._moments.values()],
        }
        return _unpickle_optimizer, (PICKLE_VERSION, state)

    def __repr__(self) -> str:
        settings = (f"{key}={value}" for key, value in {"lr": self.lr, **self._settings}.items())
        return f"<{self._name} of {len(self._params)} arrays, {', '.join(settings)}>"


class SGD(Optimizer):
    """Stochastic gradient descent on a list or a mapping of LayoutArrays."""

    __module__ = "mxdnn.optim"
    _name = "SGD"

    def __init__(
        self, params: Parameters, lr: float, *, momentum: float = 0.0, weight_decay: float = 0.0
    ) -> None:
        momentum = positive("momentum", momentum, or_zero=True)
        decay = positive("weight_decay", weight_decay, or_zero=True)
        super().__init__(params, lr, 1 if momentum else 0, momentum=momentum, weight_decay=decay)

    def _rule(self, step: int) -> _Rule:
        return _Rule(self.lr, self._settings["weight_decay"], self._settings["momentum"])


class AdamW(Optimizer):
    """Adam with decoupled weight decay, on a list or a mapping of LayoutArrays."""

    __module__ = "mxdnn.optim"
    _name = "AdamW"

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        pair = tuple(number("betas", beta) for beta in betas) if is_sequence(betas) else ()
        if len(pair) != 2 or not all(0 <= beta < 1 for beta in pair):
            raise ParameterError(f"betas={betas!r}, expected two numbers from 0 to below 1")
        eps = positive("eps", eps, or_zero=True)
        decay = positive("weight_decay", weight_decay, or_zero=True)
        super().__init__(params, lr, 2, betas=pair, eps=eps, weight_decay=decay)

    def _rule(self, step: int) -> _Rule:
        (beta1, beta2), decay = self._settings["betas"], self._settings["weight_decay"]
        correction = math.sqrt(1 - beta2**step)
        rate, eps = self.lr * correction / (1 - beta1**step), self._settings["eps"] * correction
        return _Rule(rate, self.lr * decay, beta1, beta2, eps)


_WHY_NUMPY = {False: "the kernel computes in float32 only", True: "the backend is 'numpy'"}


def _checked(params: Any) -> dict[Any, LayoutArray]:
    if hasattr(params, "shape") or not isinstance(params, Iterable):
        raise ParameterError(
            f"params is a {type(params).__name__}, expected a list or a mapping of LayoutArrays"
        )
    arrays = dict(params.items() if isinstance(params, Mapping) else enumerate(params))
    if not arrays:
        raise ParameterError("params is empty. A compiled model has them after its first call")
    by_root: dict[int, list[Any]] = {}
    for key, param in arrays.items():
        if not isinstance(param, LayoutArray):
            raise ParameterError(
                f"params[{key!r}] is a {type(param).__name__}, expected one from mxdnn.array"
            )
        if not dtypes.is_floating(param.dtype):
            raise ParameterError(f"params[{key!r}] has dtype {param.dtype}, expected floats")
        if not param._writable:
            raise ParameterError(f"params[{key!r}] is read-only")
        by_root.setdefault(root_of(param), []).append(key)
    for a, b in (pair for keys in by_root.values() for pair in combinations(keys, 2)):
        if overlap(arrays[a], arrays[b]):
            raise ParameterError(f"params[{a!r}] and params[{b!r}] share elements: give only one")
    return arrays


def _gradient(key: object, value: Any, param: LayoutArray) -> LayoutArray:
    try:
        gradient = asarray(value)
    except Error as error:
        raise blame(error, f"gradients[{key!r}]") from None
    if gradient.shape != param.shape:
        raise ShapeError(f"gradients[{key!r}] has shape {gradient.shape}, expected {param.shape}")
    if gradient.dtype.kind == "c":
        raise ParameterError(f"gradients[{key!r}] has dtype {gradient.dtype}, expected reals")
    return gradient


def _desc(param: LayoutArray) -> Desc:
    """What a parameter is updated in: its own layout, unless that has blocks or gaps."""
    desc, dtype = param._desc, dtypes.working(param.dtype)
    is_plain = desc is not None and desc.is_dense and not desc.is_blocked and desc.dtype == dtype
    return desc if desc is not None and is_plain else packed(param.shape, dtype)


def _like(param: LayoutArray) -> LayoutArray:
    result: LayoutArray = blank_array(_desc(param), True)
    return result


def _working(x: LayoutArray, param: LayoutArray) -> LayoutArray:
    return x if x._desc == (desc := _desc(param)) else x._converted(desc)


def _is_finite(x: LayoutArray) -> bool:
    return bool(np.isfinite(readable(x)).all())


def _unpickle_optimizer(version: int, state: dict[str, Any]) -> Optimizer:
    """Pickles name this function as `mxdnn._unpickle_optimizer`, so it stays there for good."""
    require_pickle_version("optimiser", version, PICKLE_VERSION)
    kind: Any = {"SGD": SGD, "AdamW": AdamW}[state["kind"]]
    if isinstance(params := state["params"], Mapping):
        params = {key: unpickled(param) for key, param in params.items()}
    else:
        params = list(map(unpickled, params))
    optimizer: Optimizer = kind(params, **state["settings"])
    optimizer._steps = state["steps"]
    for moments, stored in zip(optimizer._moments.values(), state["moments"]):
        for moment, values in zip(moments, stored):
            moment.copy_from(values)
    return optimizer


_unpickle_optimizer.__module__ = "mxdnn"

"""How an MXNet operator is translated: from its attributes at load, to a function on symbols."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ..._native.errors import ShapeError
from .attributes import Attributes


class Layer(NamedTuple):
    run: Callable[..., Any]
    """Takes a symbol for each input and weight, and returns one symbol or a sequence of them."""
    inputs: int | None = 1
    """None for any number but zero."""
    weights: int = 0
    """How many more follow the inputs. A variable there is never an input of the model."""
    has_label: bool = False
    """Whether one more may follow, which only training reads."""
    inner_weights: tuple[int, ...] = ()
    """The positions of weights that lie among the inputs."""
    unknown_sizes: int = 0
    """How many sizes `run` takes last, which are inferred from how its result is used."""


Translator: TypeAlias = Callable[[Attributes], Layer]
TRANSLATORS: dict[str, Translator] = {}


def translates(*names: str) -> Callable[[Translator], Translator]:
    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(names, translator))
        return translator

    return register


def axis_in(ndim: int, axis: int) -> int:
    if not -ndim <= axis < ndim:
        raise ShapeError(f"axis={axis}, but there are {ndim} axes")
    return axis % ndim


def require_axes(x: Any, ndim: int) -> None:
    if x.ndim != ndim:
        raise ShapeError(f"the input has shape {x.shape}, expected {ndim} axes")


def on_axis(axis: int, index: Any) -> tuple[Any, ...]:
    """An index that applies to one axis."""
    return (*[slice(None)] * axis, index)

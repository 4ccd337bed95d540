"""Arrays for the inputs that no file gives: values from the command line, or random ones."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from .._control import clear_caches
from .._ir import dtypes
from .._ir.op import FLOAT32, Data, Shape
from .._model import Model
from .._native.errors import Error, ParameterError, printable
from .._runtime.network import Port
from .console import note
from .models import shape_text
from .shapes import agreed, guesses, is_known, request_for_shapes

_MOST_ELEMENTS, _MOST_UNASKED_ELEMENTS = 1 << 32, 1 << 28
_TRUTHS = {"true": "1", "false": "0"}


def parse_values(text: str, port: Port) -> Data | None:
    """`16000`, `0.667,1,0.8` or `true` in the port's type, or None if it is no such text."""
    items = [_TRUTHS.get(item.strip().lower(), item) for item in text.strip("[]").split(",")]
    try:
        numbers = [int(x) if re.fullmatch(r"\s*-?\d{1,18}\s*", x) else float(x) for x in items]
    except ValueError:
        return None
    values = np.array(numbers)
    port.array_of(values)  # refuses what a cast would change
    return values.astype(port.accepts(values.dtype))


class MadeUp:
    """Completes a call's inputs. Whatever it has to assume, it shows as it could be typed."""

    def __init__(self, model: Model, ports: Sequence[Port], values: Mapping[str, Data]) -> None:
        self._network, self._ports, self._values = model._network, ports, values
        self._shapes: dict[tuple[Port, ...], list[Shape]] = {}

    def complete(self, given: dict[str, Data]) -> dict[str, Data]:
        ports = [self._as_given(port, given) for port in self._ports]
        ports = agreed(ports, self._network.inputs)
        if (key := tuple(ports)) not in self._shapes:
            self._shapes[key] = self._choose_shapes(ports, given)
        return self._arrays(self._shapes[key], given)

    def _as_given(self, port: Port, given: dict[str, Data]) -> Port:
        if port.name in given:
            return port._replace(shape=given[port.name].shape)
        if (count := len(self._values.get(port.name, ()))) <= 1:
            return port
        # A list runs along the last free axis.
        declared = (None,) if port.shape is None else port.shape
        shape = [1 if size is None else size for size in declared]
        if free := [axis for axis, size in enumerate(declared) if size is None]:
            shape[free[-1]] = count // (math.prod(shape) or 1)
        if math.prod(shape) != count:
            raise ParameterError(
                f"input {port.name!r} has the shape {shape_text(port.shape)}, "
                f"which {count} values do not fill"
            )
        return port._replace(shape=tuple(shape))

    def _choose_shapes(self, ports: list[Port], given: dict[str, Data]) -> list[Shape]:
        if all(map(is_known, ports)):
            shapes = [tuple(size or 0 for size in port.shape or ()) for port in ports]
        else:
            shapes = self._first_guess_that_runs(ports, given)
        assumed = [
            f"{port.name}={value}"
            for port, shape in zip(ports, shapes)
            if port.name not in (*given, *self._values) and (value := _usual_value(port, shape))
        ]
        assumed += [
            f"--shape {port.name}={','.join(map(str, shape))}"
            for port, shape in zip(ports, shapes)
            if not is_known(port)
        ]
        if assumed:
            note(f"assuming {printable(' '.join(assumed))}")
        return shapes

    def _first_guess_that_runs(self, ports: list[Port], given: dict[str, Data]) -> list[Shape]:
        trial, failure = Model(self._network), ""  # the command's own first call stays its first
        for shapes in guesses(self._network, ports):
            arrays = self._arrays(shapes, given)
            try:
                trial(arrays)
            except Error as error:
                failure = failure or f"\nWith the likeliest sizes: {error}"
            else:
                clear_caches()
                return shapes
        raise ParameterError(request_for_shapes(ports) + failure)

    def _arrays(self, shapes: Sequence[Shape], given: dict[str, Data]) -> dict[str, Data]:
        rng = np.random.default_rng(0)
        return {
            port.name: given[port.name] if port.name in given else self._array(port, shape, rng)
            for port, shape in zip(self._ports, shapes)
        }

    def _array(self, port: Port, shape: Shape, rng: np.random.Generator) -> Data:
        most = _MOST_UNASKED_ELEMENTS if port in self._network.inputs else _MOST_ELEMENTS
        if math.prod(shape) > most:
            raise ParameterError(
                f"input {port.name!r} of shape {shape} is too large to make up: the limit is "
                f"{most:,} elements"
            )
        if (values := self._values.get(port.name)) is not None:
            return np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)
        dtype = port.accepts(FLOAT32)
        if value := _usual_value(port, shape):
            return np.full(shape, value, dtype)
        noise = rng.random(shape, np.float32)
        return (noise if dtypes.is_floating(dtype) else 2 * noise).astype(dtype)


def _usual_value(port: Port, shape: Shape) -> int | None:
    """A lone number is a setting, and a mask hides work. Neither should be left to chance."""
    return 1 if math.prod(shape) == 1 or "mask" in port.name.lower() else None

"""The types and shapes of a network's inputs and outputs, with a name for each free axis."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from .._ir.dim import Dim
from .._ir.op import DType, Spec
from .._ir.symbol import spec_of
from .network import Network, Port

_IMAGE_AXES = {3: ("length",), 4: ("height", "width"), 5: ("depth", "height", "width")}

_Tensors = Sequence[tuple[Port, Spec | None]]


class TensorSpec(NamedTuple):
    """The type and shape of an input or an output. Either is None where it is not known."""

    dtype: DType | None
    shape: tuple[int | str, ...] | None
    """For each axis its size, or its name where it is free."""


def named_axes(inputs: _Tensors, outputs: _Tensors) -> tuple[list[TensorSpec], list[TensorSpec]]:
    """A free axis has the file's name, or that of an earlier one of its size, or a new one."""
    taken = {name for port, _ in (*inputs, *outputs) for name in port.axis_names}
    names: dict[Dim, str] = {}

    def described(port: Port, spec: Spec | None, prefix: str, roles: Sequence[str]) -> TensorSpec:
        if spec is None:
            return TensorSpec(port.dtype, None)
        shape: list[int | str] = list(spec.shape)
        declared = port.axis_names if len(port.axis_names) == spec.ndim else (None,) * spec.ndim
        for axis, size in enumerate(spec.shape):
            if isinstance(size, Dim):
                stem = prefix + (roles[axis] if axis < len(roles) else f"axis{axis}")
                candidates = itertools.chain([stem], (f"{stem}_{n}" for n in itertools.count(1)))
                unused = next(name for name in candidates if name not in taken)
                shape[axis] = name = declared[axis] or names.get(size) or unused
                names.setdefault(size, name)
                taken.add(name)
        return TensorSpec(spec.dtype, tuple(shape))

    return (
        [
            described(port, spec, f"{port.name}_" * bool(position), _roles(spec))
            for position, (port, spec) in enumerate(inputs)
        ],
        [described(port, spec, f"{port.name}_", ()) for port, spec in outputs],
    )


def _roles(spec: Spec | None) -> tuple[str, ...]:
    return "batch", "channels", *_IMAGE_AXES.get(spec.ndim if spec else 0, ())


def declared_specs(
    inputs: Sequence[Port], outputs: Sequence[Port], inferred: Mapping[str, Spec] | None = None
) -> tuple[dict[str, TensorSpec], dict[str, TensorSpec]]:
    """What the ports declare, except for the outputs that are `inferred`."""
    takes, gives = named_axes(
        [(port, port.declared_spec()) for port in inputs],
        [(port, (inferred or {}).get(port.name) or port.declared_spec()) for port in outputs],
    )
    return (
        {port.name: spec for port, spec in zip(inputs, takes)},
        {port.name: spec for port, spec in zip(outputs, gives)},
    )


def input_specs(network: Network) -> dict[str, TensorSpec]:
    return declared_specs(network.declared_inputs, network.declared_outputs)[0]


def output_specs(network: Network) -> dict[str, TensorSpec]:
    """What the file leaves out is inferred, if it declares its inputs' shapes."""
    ports, inferred = network.declared_outputs, {}
    if network.takes_free_sizes and any(port.shape is None for port in ports):
        with suppress(Exception):  # a custom operator's `infer` may raise anything
            results = zip(ports, network.declared_graph().outputs)
            inferred = {port.name: spec_of(y) for port, y in results if port.shape is None}
    return declared_specs(network.declared_inputs, ports, inferred)[1]

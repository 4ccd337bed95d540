"""`mxdnn info`."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from .._control import set_num_threads, show_config
from .._ir.op import Spec
from .._ir.symbol import spec_of
from .._loading import survey
from .._native.errors import Error, UnsupportedError, printable
from .._runtime.network import Port
from .._runtime.specs import TensorSpec, declared_specs
from .console import show
from .models import open_model, shape_text, with_shapes


def info(options: Namespace) -> None:
    """show a model's inputs, outputs and operators, or with no model the build and the CPU"""
    if options.threads:
        set_num_threads(options.threads)
    if options.model is None:
        show_config()
        return
    found = survey(options.model, options.params, options.outputs)
    if options.internals:
        show(*found.internals)
        return
    ports = with_shapes(found.inputs, options)
    inferred = {} if found.unsupported else _inferred(options, ports, found.outputs)
    inputs, outputs = declared_specs(ports, found.outputs, inferred)
    _section("inputs", [(name, f"{x.dtype} {shape_text(x.shape)}") for name, x in inputs.items()])
    _section("outputs", [(name, _description(y)) for name, y in outputs.items()])
    if found.dropped:
        _section("dropped, as they need labels", [(name, "") for name in found.dropped])
    _section("operators", [(kind, str(count)) for kind, count in found.operators.most_common()])
    _section("unsupported", [(kind, "") for kind in found.unsupported])
    if found.unsupported:
        print("Stop before them with --outputs; --internals lists the names that it takes.")


def _inferred(options: Namespace, inputs: list[Port], outputs: Sequence[Port]) -> dict[str, Spec]:
    """The outputs that `--shape` decides, or that the file leaves out."""
    wanted = [port.name for port in outputs if options.shape or port.shape is None]
    if not wanted or any(port.shape is None for port in inputs):
        return {}
    # Without `--shape`, even a model that does not load is described.
    with suppress(UnsupportedError if options.shape else Error):
        results = zip(outputs, open_model(options)._network.declared_graph(inputs).outputs)
        return {port.name: spec_of(y) for port, y in results if port.name in wanted}
    return {}


def _description(spec: TensorSpec) -> str:
    return "" if spec.dtype is None else f"{spec.dtype} {shape_text(spec.shape)}"


def _section(title: str, rows: list[tuple[str, str]]) -> None:
    print(f"{title}:" if rows else f"{title}: none")
    rows = [(printable(name), detail) for name, detail in rows]
    width = max((len(name) for name, _ in rows), default=0)
    for name, detail in rows:
        print(f"  {name:<{width}}  {detail}".rstrip())

"""`mxdnn info`."""

from argparse import Namespace

from .._control import set_num_threads, show_config
from .._ir.op import FLOAT32, Spec
from .._ir.symbol import placeholder
from .._loading import survey
from .._native.errors import printable
from .._runtime.network import Port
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
    kinds = _output_kinds(options, ports) if options.shape and not found.unsupported else {}
    _section("inputs", [(p.name, f"{p.dtype} {shape_text(p.shape)}") for p in ports])
    _section("outputs", [(name, kinds.get(name, "")) for name in found.outputs])
    _section("operators", [(kind, str(count)) for kind, count in found.operators.most_common()])
    _section("unsupported", [(kind, "") for kind in found.unsupported])
    if found.unsupported:
        print("Stop before them with --outputs; --internals lists the names that it takes.")


def _output_kinds(options: Namespace, ports: list[Port]) -> dict[str, str]:
    """Each output's type and shape, if those of all the inputs are known."""
    inputs = {}
    for port in ports:
        if port.shape is None or None in port.shape or port.is_static:
            return {}
        spec = Spec(tuple(size or 0 for size in port.shape), port.accepts(FLOAT32))
        inputs[port] = placeholder(spec, port.name)
    model = open_model(options)
    results = model._network.graph(inputs).outputs
    return {name: f"{y.dtype} {shape_text(y.shape)}" for name, y in zip(model.outputs, results)}


def _section(title: str, rows: list[tuple[str, str]]) -> None:
    print(f"{title}:" if rows else f"{title}: none")
    rows = [(printable(name), detail) for name, detail in rows]
    width = max((len(name) for name, _ in rows), default=0)
    for name, detail in rows:
        print(f"  {name:<{width}}  {detail}".rstrip())

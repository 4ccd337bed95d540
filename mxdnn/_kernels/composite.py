"""A composite that no kernel takes whole runs as its parts."""

from .._ir.composite import Composite
from .._ir.symbol import outputs_of
from .._native.array import as_array
from .._native.errors import Declined
from .._plan.builder import Builder
from .._plan.steps import Value
from .epilogue import NO_EPILOGUE, Epilogue
from .registry import FALLBACK, kernel


@kernel(Composite, cost=FALLBACK)
def parts(
    plan: Builder, op: Composite, *inputs: Value, epilogue: Epilogue = NO_EPILOGUE
) -> tuple[Value, ...]:
    if epilogue.post_ops:
        raise Declined("its parts take no epilogue")
    graph = op.expansion(*(x.spec for x in inputs))
    values = dict(zip(graph.inputs, inputs))
    for node in graph.nodes:
        if node.op is not None:
            results = plan.apply_all(node.op, [values[x] for x in node.inputs])
            values.update(zip(outputs_of(node), results))
        elif not node.is_variable:
            array = as_array(node.data)
            values[outputs_of(node)[0]] = plan.literal(array, array.dtype)
    return tuple(values[y] for y in graph.outputs)

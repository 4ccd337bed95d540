"""A network repeats its layers. Each is lowered once for a plan, and its steps are then copied."""

from collections.abc import Hashable, Sequence

from .._ir.op import Op
from .._native.kernel import HostKernel
from .._native.steps import renamed, signature
from .builder import Builder
from .check import Check
from .fallback import Fallback
from .steps import Block, Value


class Fragments:
    def __init__(self, plan: Builder) -> None:
        self._plan = plan
        self._known: dict[Hashable, _Fragment] = {}

    def apply_all(self, op: Op, inputs: Sequence[Value], node: str | None) -> list[Value]:
        """As the builder's. Operators count as the same only if they are one object."""
        operands, notes = self._plan.precision.traced(inputs)
        blocks: dict[Block, int] = {}
        key = id(op), notes, signature(operands, blocks)
        if (fragment := self._known.get(key)) is None:
            fragment = _Fragment(self._plan.branch(inputs), op, inputs, node, list(blocks))
            if fragment.is_reusable:
                self._known[key] = fragment
        return fragment.add_to(self._plan, list(blocks), node)


class _Fragment:
    """The steps of one operator, lowered apart from all others."""

    def __init__(
        self, apart: Builder, op: Op, inputs: Sequence[Value], node: str | None, blocks: list[Block]
    ) -> None:
        self._results = apart.apply_all(op, inputs, node)
        self._apart, self._op, self._node, self._inputs = apart, op, node, blocks
        used = {block for step in apart.steps for block in step.blocks()}
        self._own = used.union(y.block for y in self._results).difference(blocks)
        self.is_reusable = op.is_pure and not any(
            isinstance(step.kernel.function, Fallback | Check)  # their errors name the node
            for step in apart.steps
            if isinstance(step.kernel, HostKernel)
        )

    def add_to(self, plan: Builder, inputs: list[Block], node: str | None) -> list[Value]:
        blocks = {own: Block(own.nbytes, own.is_constant) for own in self._own}
        blocks.update(zip(self._inputs, inputs))
        done = set()
        for (x, desc), y in self._apart.conversions.items():
            new = renamed(y, blocks)
            if (earlier := plan.conversions.setdefault((renamed(x, blocks), desc), new)) is not new:
                blocks[y.block] = earlier.block
                done.add(y.block)
        for step in self._apart.steps:
            if not (done and step.writes and step.result.block in done):
                plan.steps.append(copy := step.renamed(blocks))
                if copy.node == self._node:
                    copy.node = node
        for y, (stored, qparams) in self._apart.precision.sources.items():
            plan.precision.note(renamed(y, blocks), renamed(stored, blocks), qparams)
        return [renamed(y, blocks) for y in self._results]

"""Writes the programs that mxdnn's element-wise kernel runs, and gives their values registers."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from .._ir.op import DType
from .._native.elementwise import ElementwiseProgram, has_function
from .._native.errors import Declined


class _Call(NamedTuple):
    name: str
    sources: tuple[int, ...]
    parameters: tuple[float, ...]


class Assembler:
    """A value is a number: the inputs come first, then each call's result."""

    def __init__(self, inputs: Sequence[DType]) -> None:
        self.dtypes = list(inputs)
        self._calls: dict[int, _Call] = {}

    def call(
        self, function: str, sources: Sequence[int], dtype: DType, parameters: Sequence[float] = ()
    ) -> int:
        """The last source's type chooses among the functions of this name."""
        operand = self.dtypes[sources[-1]]
        if not has_function(name := f"{function}:{operand}"):
            raise Declined(f"mxdnn has no kernel for {function} of {operand}")
        self._calls[len(self.dtypes)] = _Call(name, tuple(sources), tuple(parameters))
        self.dtypes.append(dtype)
        return len(self.dtypes) - 1

    def cast(self, value: int, dtype: DType) -> int:
        return value if self.dtypes[value] == dtype else self.call(str(dtype), [value], dtype)

    def finish(self) -> ElementwiseProgram:
        """Its result is the last value."""
        inputs, result = len(self.dtypes) - len(self._calls), len(self.dtypes) - 1
        last_reader = {x: y for y, call in self._calls.items() for x in call.sources}
        registers = {x: x for x in range(inputs)} | {result: inputs}
        itemsizes: list[int] = []
        free: list[int] = []
        instructions = []
        for y, (name, sources, parameters) in self._calls.items():
            free += {registers[x] for x in sources if x >= inputs and last_reader[x] == y}
            if y != result:
                # A register keeps its width, since only then may a function work in place.
                itemsize = self.dtypes[y].itemsize
                if alike := [each for each in free if itemsizes[each - inputs - 1] == itemsize]:
                    free.remove(alike[-1])
                else:
                    itemsizes.append(itemsize)
                registers[y] = alike[-1] if alike else inputs + len(itemsizes)
            reads = tuple(registers[x] for x in sources)
            instructions.append((name, reads, registers[y], parameters))
        operands = *self.dtypes[:inputs], self.dtypes[result]
        return ElementwiseProgram(operands, tuple(itemsizes), tuple(instructions))


@functools.cache
def conversion(source: DType, target: DType) -> ElementwiseProgram:
    """A copy or a cast."""
    assembler = Assembler([source])
    assembler.cast(0, target)
    return assembler.finish()


@functools.cache
def single_call(function: str, *dtypes: DType) -> ElementwiseProgram:
    """For a function whose result has its last input's type."""
    assembler = Assembler(dtypes)
    assembler.call(function, range(len(dtypes)), dtypes[-1])
    return assembler.finish()

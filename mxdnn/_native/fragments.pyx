"""A network repeats its layers, and sizes share some. Each is lowered once, and then copied."""

cimport cython

from .steps cimport Block, Step, Value


def signature(values, dict numbers):
    """All that tells the values apart, but for which blocks they are: `numbers` counts those."""
    cdef Block block
    cdef Value value
    cdef list traits = []
    for value in values:
        block = value.block
        number = numbers.setdefault(block, len(numbers))
        traits += number, block.nbytes, block.is_constant, block.is_input, value.offset, value.desc
    return tuple(traits)


@cython.final
@cython.no_gc
cdef class Fragment:
    """What lowering one operator added to a builder that was empty: the steps, the conversions
    that they make, and the quantised source of each value that has one.
    """

    cdef list inputs, own, steps, results
    cdef dict conversions, sources
    cdef object node

    def __init__(self, inputs, list steps, dict conversions, dict sources, list results, node):
        cdef Step step
        self.inputs, self.results, self.node = list(inputs), results, node
        self.steps = [step.renamed({}) for step in steps]
        self.conversions, self.sources = conversions, sources
        used = {block for step in steps for block in step.blocks()}
        self.own = list(used.union([y.block for y in results]).difference(inputs))

    def add_to(self, inputs, list steps, dict conversions, dict sources, node):
        """Adds a copy to another builder's, for other input blocks, and returns its results."""
        cdef Block own
        cdef Value x, y, new, earlier
        cdef Step step
        cdef dict blocks = {own: Block(own.nbytes, own.is_constant) for own in self.own}
        cdef set converted = set()  # by earlier steps
        blocks.update(zip(self.inputs, inputs))
        for (x, desc), y in self.conversions.items():
            new = y.renamed(blocks)
            earlier = conversions.setdefault((x.renamed(blocks), desc), new)
            if earlier is not new:
                blocks[y.block] = earlier.block
                converted.add(y.block)
        for step in self.steps:
            if not step.writes or step.main_result().block not in converted:
                step = step.renamed(blocks)
                if step.node == self.node:
                    step.node = node
                steps.append(step)
        for y, source in self.sources.items():
            x = source.value
            sources[y.renamed(blocks)] = source._replace(value=x.renamed(blocks))
        return [y.renamed(blocks) for y in self.results]

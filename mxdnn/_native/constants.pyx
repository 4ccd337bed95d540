"""Constant folding. Packing a weight, folding a batch norm and making a table are all this."""

cimport cython

from .kernel cimport Kernel
from .steps cimport Block, Step, Value

from operator import attrgetter
from weakref import WeakValueDictionary


@cython.final
cdef class Recipe:
    """Stands for a computation. Plans that compute the same get one, and share the result."""

    cdef object __weakref__


cdef object recipes = WeakValueDictionary()
cdef object by_size = attrgetter("nbytes")


def fold(list steps):
    """The steps that must run on every call, and how to make each constant block that they read:
    the block, its steps, the plan's inputs that those read, and their recipe.
    """
    cdef dict writers = {}
    cdef list running = []
    cdef Step step
    cdef Value value
    for position, step in enumerate(steps):
        if step.runs_once():
            for value in step.writes.values():
                writers.setdefault(value.block, []).append(position)
        else:
            running.append(step)
    read = {value.block: None for step in running for value in step.reads.values()}
    return running, [extract(block, steps, writers) for block in read if block in writers]


cdef Recipe recipe_of(Kernel kernel):
    """Keys are slow to hash, and plan after plan has the same kernels."""
    if kernel.recipe is None:
        kernel.recipe = recipes.setdefault(kernel.key, Recipe())
    return kernel.recipe


cdef tuple extract(Block block, list steps, dict writers):
    cdef set positions = set()
    cdef list pending = [block]
    cdef Value value
    while pending:
        for position in writers.get(pending.pop(), ()):
            if position not in positions:
                positions.add(position)
                pending += [value.block for value in (<Step>steps[position]).reads.values()]
    cdef list needed = [steps[position] for position in sorted(positions)], structure = []

    cdef dict numbers = {block: 0}
    cdef Step step
    for step in needed:
        structure += recipe_of(step.kernel), len(step.reads), len(step.writes)
        for value in (*step.reads.values(), *step.writes.values()):
            structure += numbers.setdefault(value.block, len(numbers)), value.offset, value.desc
    # The result is kept with the first source, in room that follows that source's size.
    sources = [each for each in numbers if (<Block>each).is_input]
    sources.sort(key=by_size, reverse=True)
    return block, needed, sources, recipes.setdefault(tuple(structure), Recipe())

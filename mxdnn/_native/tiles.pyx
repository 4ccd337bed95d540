"""The kernel of csrc/core/tiles.h, which runs small plans on parts of its operands."""

from libc.stdint cimport int64_t

from .csrc cimport mx_program, mx_routine
from .dnnl cimport dnnl_engine_t
from .kernel cimport Kernel
from .plan cimport Plan
from .runtime cimport engine

import numpy as np

from .errors import Declined

cdef extern from "core/tiles.h" nogil:
    enum:
        MX_MOST_TILE_OPERANDS, MX_MOST_TILE_PROGRAMS

    ctypedef struct mx_tile_loop:
        int operand_count, program_count, workers
        const mx_program *programs[MX_MOST_TILE_PROGRAMS]
        dnnl_engine_t engine
        int64_t scratch_bytes, count
        const int64_t *table

    int mx_tile_loop_routine(const void *, char **, int)


cdef class TileLoop(Kernel):
    """`table` has a row for each tile: the number of its plan, then an offset for each operand.

    The operands are the plans' inputs and output, whose sizes in bytes are `sizes`, then scratch.
    """

    cdef mx_tile_loop loop
    cdef object plans, table
    cdef readonly int64_t scratch_bytes

    def __init__(self, plans, table, sizes, int workers, str impl):
        cdef Plan plan
        if len(plans) > MX_MOST_TILE_PROGRAMS or len(sizes) >= MX_MOST_TILE_OPERANDS:
            raise Declined("the tiles are too unlike each other")
        self.plans, self.table = tuple(plans), np.array(table, np.int64)
        for number, plan in enumerate(self.plans):
            needed = [desc.nbytes for desc in (*plan.inputs, *plan.outputs)]
            offsets = self.table[self.table[:, 0] == number, 1:]
            if (offsets < 0).any() or (offsets + needed > sizes).any():
                raise SystemError("a tile would reach outside its memory")
            self.loop.programs[number] = &plan.program
            self.loop.scratch_bytes = max(self.loop.scratch_bytes, <int64_t>plan.arena_bytes)

        cdef const int64_t[:, ::1] rows = self.table
        self.loop.count, self.loop.operand_count = self.table.shape
        self.loop.program_count, self.loop.workers = len(plans), workers
        self.loop.table, self.loop.engine = &rows[0, 0], engine
        self.scratch_bytes = workers * self.loop.scratch_bytes
        self.routine, self.parameters = <mx_routine>mx_tile_loop_routine, &self.loop
        self.impl, self.key = impl, object()

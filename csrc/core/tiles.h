/* A tile loop: one step that runs small programs, each on its own part of the operands
 * and on one thread from start to end. What passes between a program's steps then
 * stays in that core's cache, and no thread waits for another. */
#ifndef MX_TILES_H
#define MX_TILES_H

#include <stdint.h>

#include "replay.h"

enum { MX_MOST_TILE_OPERANDS = 64, MX_MOST_TILE_PROGRAMS = 8 };

/* Every program's slots are the step's operands, the last of which is scratch memory. */
typedef struct {
    int operand_count, program_count, workers;
    const mx_program *programs[MX_MOST_TILE_PROGRAMS];
    dnnl_engine_t engine;
    int64_t scratch_bytes; /* for each worker */
    int64_t count;
    /* For each tile `operand_count` numbers: its program, then its offset in each operand but the
     * scratch. */
    const int64_t *table;
} mx_tile_loop;

int mx_tile_loop_routine(const void *loop, char *const *operands, int threads);

#endif

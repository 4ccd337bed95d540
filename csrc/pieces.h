/* Pieces: one step that runs small programs, each on its own part of the operands
 * and on one thread from start to end. What passes between a program's steps then
 * stays in that core's cache, and no thread waits for another. */
#ifndef MX_PIECES_H
#define MX_PIECES_H

#include <stdint.h>

#include "replay.h"

enum { MX_MOST_PIECE_OPERANDS = 64, MX_MOST_PIECE_PROGRAMS = 8 };

/* Every program's slots are the step's operands, the last of which is scratch memory. */
typedef struct {
    int operand_count, program_count, workers;
    const mx_program *programs[MX_MOST_PIECE_PROGRAMS];
    dnnl_engine_t engine;
    int64_t scratch_bytes; /* for each worker */
    int64_t count;
    /* For each piece `operand_count` numbers: its program, then its offset in each operand but the
     * scratch. */
    const int64_t *table;
} mx_pieces;

int mx_pieces_routine(const void *pieces, char *const *operands, int threads);

#endif

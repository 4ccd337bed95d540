/* Element-wise programs: a few functions in a row, over arrays with any strides and so with any
 * broadcasting. A program runs tile by tile, so what lies between its functions stays in the
 * cache, and it knows no sizes, so a new size needs no code. */
#ifndef MX_ELEMENTWISE_H
#define MX_ELEMENTWISE_H

#include <stdbool.h>

#include "core/cpu.h"
#include "functions.h"

enum { MX_MOST_OPERANDS = 12, MX_MOST_REGISTERS = 20, MX_MOST_INSTRUCTIONS = 48 };
enum { MX_MOST_LOOPS = 64 };

typedef struct {
    mx_function *function;
    int sources[3], target; /* registers; a source that the function lacks may be any input */
    float alpha, beta;
} mx_instruction;

/* The first registers are the operands: the inputs, then the result, which only the last
 * instruction writes. With no instruction the one input is copied, and may be of any width. */
typedef struct {
    mx_instructions variant;
    int input_count, register_count, instruction_count;
    int itemsizes[MX_MOST_REGISTERS]; /* the widest that each register holds */
    mx_instruction instructions[MX_MOST_INSTRUCTIONS];
} mx_elementwise_program;

typedef struct {
    int64_t size;
    int64_t strides[MX_MOST_OPERANDS]; /* in bytes, and 0 to broadcast */
} mx_loop;

/* The result may be the very memory of an input with the same strides. */
typedef struct {
    const mx_elementwise_program *program;
    int loop_count;
    mx_loop *loops; /* outermost first, none empty, and with room for two at least */
    int64_t tile_rows, tile_columns, tiles_in_task;
    bool is_flat; /* one function of dense arrays, which needs no tiles */
} mx_elementwise;

/* The function of this name, such as "add:int32" or "float32:uint8" for a cast, or NULL. */
mx_function *mx_find_function(const char *name, mx_instructions variant);

/* Merges the loops that adjoin, and chooses the tiles. */
void mx_elementwise_prepare(mx_elementwise *op);

int mx_elementwise_routine(const void *op, char *const *inputs_and_result, int threads);

#endif

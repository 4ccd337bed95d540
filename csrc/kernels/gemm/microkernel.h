/* The innermost loop of every matrix product: a tile of sums that stays in registers. */
#ifndef MX_MICROKERNEL_H
#define MX_MICROKERNEL_H

#include "core/vectors.h"
#include "gemm.h"

enum { ROWS = MX_GEMM_ROWS, VECTORS = REGISTERS / 8, WIDTH = VECTORS * LANES };

typedef floats tile[ROWS][VECTORS];

/* Weights come from far slower memory than rows do. Each step of a product asks for a little of
 * those that are needed next. */
typedef struct {
    uintptr_t address, step;
} prefetcher;

/* a[row][k] is rows[row][first + k * stride]. */
typedef struct {
    const float *const *rows;
    int64_t first, stride;
} factor;

/* sums[row] += a[row][k] * b[k], for `depth` values of k. The vectors of b[k + 1] start `stride`
 * floats after those of b[k]. */
INLINE void accumulate(int rows, int vectors, tile sums, factor a, int64_t depth, const float *b,
                       int64_t stride, prefetcher *ahead) {
    const float *starts[ROWS];
    UNROLLED (int row = 0; row < rows; row++) starts[row] = a.rows[row] + a.first;
#pragma GCC unroll 2
    for (int64_t k = 0; depth--; k += a.stride, b += stride) {
        floats weights[VECTORS];
        UNROLLED (int i = 0; i < vectors; i++) weights[i] = load(b + i * LANES);
        if (ahead) {
            __builtin_prefetch((const void *)ahead->address, 0, 2);
            if (vectors * LANES > 32) __builtin_prefetch((const void *)(ahead->address + 64), 0, 2);
            ahead->address += ahead->step;
        }
        UNROLLED (int row = 0; row < rows; row++) {
            const floats cell = splat(starts[row][k]);
            UNROLLED (int i = 0; i < vectors; i++) sums[row][i] += cell * weights[i];
        }
    }
}

#define EACH_SUM(rows, vectors)                 \
    UNROLLED (int row = 0; row < (rows); row++) \
        UNROLLED (int i = 0; i < (vectors); i++)

/* Runs a statement with constants `rows` and `vectors` that equal the given numbers. */
#define WITH_TILE_SHAPE(row_count, vector_count, ...) \
    WITH_ROWS(row_count, WITH_VECTORS(vector_count, __VA_ARGS__))
#define WITH_ROWS(count, ...) \
    do { \
        IF_CONSTANT(rows, 6, count, __VA_ARGS__) \
        IF_CONSTANT(rows, 5, count, __VA_ARGS__) \
        IF_CONSTANT(rows, 4, count, __VA_ARGS__) \
        IF_CONSTANT(rows, 3, count, __VA_ARGS__) \
        IF_CONSTANT(rows, 2, count, __VA_ARGS__) \
        IF_CONSTANT(rows, 1, count, __VA_ARGS__) \
    } while (0)
#define WITH_VECTORS(count, ...) \
    do { \
        IF_CONSTANT(vectors, 4, VECTORS < 4 ? 0 : (count), __VA_ARGS__) \
        IF_CONSTANT(vectors, 3, VECTORS < 3 ? 0 : (count), __VA_ARGS__) \
        IF_CONSTANT(vectors, 2, count, __VA_ARGS__) \
        IF_CONSTANT(vectors, 1, count, __VA_ARGS__) \
    } while (0)

#endif

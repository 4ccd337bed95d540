/* The stage `multiply`. The file that includes this one defines the vector type `words`, its
 * element `word`, and:
 *
 *   ROWS             how many tiles' sums the registers hold, at two vectors each
 *   DOT(sums, a, b)  adds the product of two words to each sum */
#include "core/vectors.h"
#include "stages.h"

enum { AHEAD = 4096 }; /* bytes of weights, which come from far slower memory than the tiles */

typedef struct {
    const char *tiles, *weights;
    char *products;
    int64_t depth, tile_step, product_step;
} operands;

INLINE void multiply_rows(int rows, int vectors, operands at) {
    words sums[ROWS][2];
    UNROLLED (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = (words){0};
    for (; at.depth--; at.tiles += WORD, at.weights += SLICE * WORD) {
        words weights[2];
        UNROLLED (int i = 0; i < vectors; i++) weights[i] = ((const words *)at.weights)[i];
        for (size_t byte = 0; byte < vectors * sizeof(words); byte += LINE)
            __builtin_prefetch((const void *)((uintptr_t)at.weights + AHEAD + byte), 0, 2);
        UNROLLED (int row = 0; row < rows; row++) {
            word cell;
            memcpy(&cell, at.tiles + row * at.tile_step, sizeof cell);
            const words cells = cell - (words){0}; /* adding 0 would cost floats an instruction */
            UNROLLED (int i = 0; i < vectors; i++) DOT(sums[row][i], cells, weights[i]);
        }
    }
    UNROLLED (int row = 0; row < rows; row++)
        UNROLLED (int i = 0; i < vectors; i++)
            ((words *)(at.products + row * at.product_step))[i] = sums[row][i];
}

static void multiply(const mx_winograd_filters *form, const char *tiles, int64_t count,
                     const char *weights, int64_t filters, char *products) {
    const int64_t most = mx_divide_up(count, mx_divide_up(count, ROWS));
    const int64_t cells = cells_of(form), cell_step = cell_bytes(form);
    operands at = {.depth = words_of(form), tile_bytes(form), product_bytes(form)};
    for (int64_t cell = 0; cell < cells; cell++) {
        for (int64_t first = 0; first < count; first += most) {
            for (int64_t filter = 0; filter < filters; filter += 2 * LANES) {
                at.tiles = tiles + first * at.tile_step + cell * cell_step;
                at.weights = weights + (cell * at.depth * SLICE + filter) * WORD;
                at.products = products + first * at.product_step + (cell * SLICE + filter) * WORD;
                UNROLLED (int rows = ROWS; rows > 0; rows--) { /* constants in each call */
                    if (rows != mx_smaller(most, count - first)) continue;
                    if (filter + LANES < filters)
                        multiply_rows(rows, 2, at);
                    else
                        multiply_rows(rows, 1, at);
                }
            }
        }
    }
}

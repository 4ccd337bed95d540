/* The stage `multiply`. The file that includes this one defines the vector type `words`, its
 * element `word`, and:
 *
 *   SUMS             how many vectors of sums the registers hold
 *   DOT(sums, a, b)  adds the product of two words to each sum */
#include "core/vectors.h"
#include "stages.h"

enum { VECTORS = REGISTERS / 8, MOST_ROWS = SUMS / 2 };
enum { LEAST_AHEAD = 4096 }; /* bytes */

/* Of one cell, whose `depth` is not 0. The filters may reach into a second slice. */
typedef struct {
    const char *tiles, *weights;
    char *products;
    int64_t depth, tile_step, product_step;
    int64_t weight_slice_step, product_slice_step;
    uintptr_t ahead, ahead_step;
} operands;

INLINE int64_t vector_offset(int number, int64_t slice_step) {
    return number * LANES / SLICE * slice_step + number * LANES % SLICE * WORD;
}

INLINE int most_rows(int vectors) { return vectors > 2 ? SUMS / vectors : MOST_ROWS; }

INLINE void multiply_rows(int rows, int vectors, const operands *at) {
    const int64_t tile_step = at->tile_step, slice_step = at->weight_slice_step;
    /* The second prefetch is for the second slice, or else for the next line. */
    const uintptr_t beside = vectors * LANES > SLICE ? (uintptr_t)slice_step : LINE;
    const char *tiles = at->tiles, *end = tiles + at->depth * WORD, *next = at->weights;
    uintptr_t ahead = at->ahead;
    words sums[MOST_ROWS][VECTORS];
    UNROLLED (int row = 0; row < rows; row++)
        UNROLLED (int i = 0; i < vectors; i++) sums[row][i] = (words){0};
    do {
        words weights[VECTORS];
        UNROLLED (int i = 0; i < vectors; i++)
            weights[i] = *(const words *)(next + vector_offset(i, slice_step));
        __builtin_prefetch((const void *)ahead, 0, 2);
        if (vectors * LANES * WORD > LINE) __builtin_prefetch((const void *)(ahead + beside), 0, 2);
        UNROLLED (int row = 0; row < rows; row++) {
            word cell;
            memcpy(&cell, tiles + row * tile_step, sizeof cell);
            const words cells = cell - (words){0}; /* adding 0 would cost floats an instruction */
            UNROLLED (int i = 0; i < vectors; i++) DOT(sums[row][i], cells, weights[i]);
        }
        next += SLICE * WORD, ahead += at->ahead_step;
    } while ((tiles += WORD) < end);
    /* Or GCC works out the stores' addresses before the loop, and runs out of registers. */
    UNROLLED (int row = 0; row < rows; row++)
        UNROLLED (int i = 0; i < vectors; i++) HIDE_VECTOR(sums[row][i]);
    HIDE(at);
    const operands copy = *at; /* which the stores cannot change */
    UNROLLED (int row = 0; row < rows; row++)
        UNROLLED (int i = 0; i < vectors; i++)
            *(words *)(copy.products + row * copy.product_step +
                       vector_offset(i, copy.product_slice_step)) = sums[row][i];
}

/* It is out of line, to leave the registers to the innermost loop. */
__attribute__((noinline)) static void multiply_group(int64_t count, int64_t width,
                                                     const operands *at) {
    UNROLLED (int vectors = VECTORS; vectors > 0; vectors--)
        if (vectors == width)
            UNROLLED (int rows = most_rows(vectors); rows > 0; rows--)
                if (rows == count) multiply_rows(rows, vectors, at);
}

static void multiply(const mx_winograd_filters *form, const char *tiles, int64_t count,
                     const char *weights, int64_t filters, char *products) {
    const int64_t vectors = mx_divide_up(filters, LANES), cells = cells_of(form);
    const int64_t groups = mx_divide_up(count, most_rows((int)mx_smaller(vectors, VECTORS)));
    const int64_t fewest = count / groups, fuller = count % groups;
    const int64_t depth = words_of(form), cell_step = cell_bytes(form), step = product_bytes(form);
    operands at = {
        .depth = depth,
        .tile_step = tile_bytes(form),
        .product_step = step,
        .weight_slice_step = depth * step,
        .product_slice_step = count * step,
        .ahead_step =
            (uintptr_t)mx_divide_up(SLICE * WORD, groups * mx_divide_up(vectors, VECTORS)),
    };
    for (int64_t cell = 0; cell < cells; cell++, weights += depth * SLICE * WORD) {
        /* Weights come from far slower memory than tiles do, so a cell asks for the next one's. */
        at.ahead = (uintptr_t)weights + (uintptr_t)mx_larger(depth * SLICE * WORD, LEAST_AHEAD);
        for (int64_t group = 0, first = 0; group < groups; group++) {
            const int64_t rows = fewest + (group < fuller);
            for (int64_t vector = 0; vector < vectors; vector += VECTORS) {
                const int64_t offset = vector * LANES * WORD;
                at.tiles = tiles + first * at.tile_step + cell * cell_step;
                at.weights = weights + offset;
                at.products = products + first * step + cell * SLICE * WORD + offset;
                multiply_group(rows, mx_smaller(vectors - vector, VECTORS), &at);
                at.ahead += at.ahead_step * (uintptr_t)depth;
            }
            first += rows;
        }
    }
}

/* The stages of winograd.h, which are compiled once for each type and instruction set. */
#ifndef MX_WINOGRAD_STAGES_H
#define MX_WINOGRAD_STAGES_H

#include "tiling.h"

enum { SLICE = MX_WINOGRAD_SLICE, WORD = 4, LINE = 64, MOST_CELLS = 36, MOST_TAPS = 9 };

/* The sides of a transformed tile, for one of `rows` x `columns` results. */
static inline int cell_rows(int rows) { return rows > 1 ? rows + 2 : 1; }
static inline int cell_columns(int rows) { return rows > 1 ? rows + 2 : 8; }

static inline int64_t cells_of(const mx_winograd_filters *form) {
    return cell_rows(form->rows) * cell_columns(form->rows);
}

/* The sides of a segment of the kernel. */
static inline int tap_rows(int rows) { return cell_rows(rows) - rows + 1; }
static inline int tap_columns(int rows, int columns) { return cell_columns(rows) - columns + 1; }

static inline int64_t segments_of(const mx_winograd_filters *form) {
    return form->kernel[0] * mx_divide_up(form->kernel[1], tap_rows(form->rows)) *
           mx_divide_up(form->kernel[2], tap_columns(form->rows, form->columns));
}

static inline int64_t words_of(const mx_winograd_filters *form) {
    return form->is_int8 ? mx_divide_up(form->channels, 2) : segments_of(form) * form->channels;
}

/* The bytes from one cell of a transformed tile to the next. Each segment is written in whole
 * vectors, the last one's included. */
static inline int64_t cell_bytes(const mx_winograd_filters *form) {
    const int64_t spill = form->is_int8 ? 0 : -form->channels & (LINE / WORD - 1);
    return mx_round_up((words_of(form) + spill) * WORD, LINE);
}

/* The extra line keeps the tiles' cells from all falling in one set of the cache. */
static inline int64_t tile_bytes(const mx_winograd_filters *form) {
    return cells_of(form) * cell_bytes(form) + LINE;
}

/* A tile's products are (cells, SLICE) words. */
static inline int64_t product_bytes(const mx_winograd_filters *form) {
    return cells_of(form) * SLICE * WORD;
}

/* `count` filters of a slice. The pointers are to the first of them, in the first pixel of all. */
typedef struct {
    int64_t count;
    const float *bias, *scales;
    const void *addend;
    void *result;
} mx_slice;

typedef struct {
    /* One word of a slice, from (taps, SLICE) words to one such row in each cell, `step` apart. */
    void (*filters)(const mx_winograd_filters *, const void *taps, char *target, int64_t step);
    /* One segment of a tile, from the pixels that it reads, row by row. */
    void (*input)(const mx_winograd *, const void *const *cells, char *target, int64_t step);
    /* The filters of one panel. Its products are (slices, count, cells, SLICE) words. */
    void (*multiply)(const mx_winograd_filters *, const char *tiles, int64_t count,
                     const char *weights, int64_t filters, char *products);
    void (*result)(const mx_winograd *, const void *products, const mx_slice *, const mx_patch *);
} mx_stages;

MX_VARIANTS(const mx_stages, mx_float_stages);
MX_VARIANTS(const mx_stages, mx_int8_stages); /* the portable ones are NULL */

static inline const mx_stages *stages_for(const mx_winograd_filters *form) {
    return form->is_int8 ? MX_CHOOSE(mx_int8_stages, form->instructions)
                         : MX_CHOOSE(mx_float_stages, form->instructions);
}

#endif

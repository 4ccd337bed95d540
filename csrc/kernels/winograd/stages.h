/* The stages of winograd.h, which are compiled once for each type and instruction set. */
#ifndef MX_WINOGRAD_STAGES_H
#define MX_WINOGRAD_STAGES_H

#include "winograd.h"

enum { SLICE = MX_WINOGRAD_SLICE, WORD = 4, LINE = 64 };

static inline int64_t cells_of(const mx_winograd_filters *form) {
    return (form->tile + 2) * (form->tile + 2);
}

static inline int64_t words_of(const mx_winograd_filters *form) {
    return form->is_int8 ? mx_divide_up(form->channels, 2) : form->channels;
}

/* The bytes from one cell of a transformed tile to the next. */
static inline int64_t cell_bytes(const mx_winograd_filters *form) {
    return mx_round_up(words_of(form) * WORD, LINE);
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
    /* One word of a slice, from (9, SLICE) words to one such row in each cell, `step` apart. */
    void (*filters)(int tile, const void *taps, char *target, int64_t step);
    void (*input)(const mx_winograd *, const void *const *cells, char *tile);
    void (*multiply)(const mx_winograd_filters *, const char *tiles, int64_t count,
                     const char *weights, int64_t filters, char *products);
    void (*result)(const mx_winograd *, const void *products, const mx_slice *, mx_patch);
} mx_stages;

extern const mx_stages mx_float_portable, mx_float_avx2, mx_float_avx512;
extern const mx_stages mx_int8_avx2, mx_int8_avx512;

/* NULL if there are none. */
static inline const mx_stages *stages_for(const mx_winograd_filters *form) {
#ifdef __x86_64__
    if (form->instructions == MX_AVX512)
        return form->is_int8 ? &mx_int8_avx512 : &mx_float_avx512;
    if (form->instructions == MX_AVX2) return form->is_int8 ? &mx_int8_avx2 : &mx_float_avx2;
#endif
    return form->is_int8 ? NULL : &mx_float_portable;
}

#endif

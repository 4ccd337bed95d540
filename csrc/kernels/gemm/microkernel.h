/* The innermost loop of every matrix product: a tile of sums that stays in registers. */
#ifndef MX_MICROKERNEL_H
#define MX_MICROKERNEL_H

#include "core/vectors.h"
#include "gemm.h"

enum { ROWS = MX_GEMM_ROWS, VECTORS = REGISTERS / 8, WIDTH = VECTORS * LANES };

typedef floats tile[ROWS][VECTORS];

#define EACH_SUM(rows, vectors)                 \
    UNROLLED (int row = 0; row < (rows); row++) \
        UNROLLED (int i = 0; i < (vectors); i++)

/* Weights come from far slower memory than rows do. Each step of a product asks for a little of
 * those that are needed next. */
typedef struct {
    uintptr_t address, step;
} prefetcher;

INLINE void prefetch_next(int lines, int steps, prefetcher *ahead) {
    UNROLLED (int line = 0; line < lines; line++)
        __builtin_prefetch((const void *)(ahead->address + 64 * (unsigned)line), 0, 2);
    ahead->address += (unsigned)steps * ahead->step;
}

#if LANES == 16
#define VNNI(instruction) instruction " %2, %1, %0"
#else
#define VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#endif

/* Multiplies 16-bit integers, and adds the two products in each word. */
INLINE ints sums_of_pairs(ints a, ints b) {
#ifdef INTRINSIC
    typedef long long operand __attribute__((vector_size(sizeof(ints))));
    return (ints)INTRINSIC(madd_epi16)((operand)a, (operand)b);
#else
    return (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
#endif
}

/* On AMD, broadcasting a float takes an adder's turn, and broadcasting an integer does not. */
INLINE ints splat_word(const float *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return word + (ints){0};
}

/* Adds the product of the word at `a` with each of `b`. Integers have sums of 32 bits. */
INLINE floats multiply_add(mx_product product, floats sums, const float *a, floats b) {
    if (product == MX_FLOATS) return sums + splat(*a) * b;
    const ints words = splat_word(a);
    /* Given VNNI's intrinsic, GCC 12 copies every sum to another register and back. */
#if LANES > 4
    if (product == MX_INT16_VNNI)
        __asm__(VNNI("vpdpwssd") : "+v"(sums) : "v"(words), "v"(b));
    else if (product == MX_INT8_VNNI)
        __asm__(VNNI("vpdpbusd") : "+v"(sums) : "v"(words), "v"(b));
    else
        __asm__("vpaddd %1, %0, %0" : "+v"(sums) : "v"(sums_of_pairs(words, (ints)b)));
#else
    sums = (floats)((ints)sums + sums_of_pairs(words, (ints)b));
#endif
    return sums;
}

/* a[row][k] is rows[row][first + k * stride]. */
typedef struct {
    const float *const *rows;
    int64_t first, stride;
} factor;

INLINE void accumulate_once(mx_product product, int rows, int vectors, tile sums,
                            const float *const *a, int64_t k, const float *b, prefetcher *ahead) {
    floats weights[VECTORS];
    UNROLLED (int i = 0; i < vectors; i++) weights[i] = load(b + i * LANES);
    /* A narrow panel has few weights, and few multiplications to hide a prefetch behind. */
    if (ahead && 2 * vectors > VECTORS) prefetch_next(LANES == 16 ? 2 : 1, 1, ahead);
    EACH_SUM (rows, vectors)
        sums[row][i] = multiply_add(product, sums[row][i], &a[row][k], weights[i]);
}

/* sums[row] += a[row][k] * b[k], for `depth` values of k. The vectors of b[k + 1] start `stride`
 * floats after those of b[k]. */
INLINE void accumulate(int rows, int vectors, tile sums, factor a, int64_t depth, const float *b,
                       int64_t stride, prefetcher *ahead) {
    const float *starts[ROWS];
    UNROLLED (int row = 0; row < rows; row++) starts[row] = a.rows[row] + a.first;
#pragma GCC unroll 2
    for (int64_t k = 0; depth--; k += a.stride, b += stride)
        accumulate_once(MX_FLOATS, rows, vectors, sums, starts, k, b, ahead);
}

/* sums[row] = a[row] @ b, for chunks of integers whose last word is number `last`. */
INLINE void multiply_chunks(mx_product product, int rows, int vectors, tile sums,
                            const float *const *a, int64_t last, const float *b, int64_t stride,
                            prefetcher *ahead) {
    int64_t k = mx_header_words(product);
    const float *words = b + (k - 1) * stride;
    EACH_SUM (rows, vectors)
        sums[row][i] = product == MX_INT8_VNNI ? load(words + i * LANES) : splat(0);
    do /* in any other form of loop, GCC copies every sum in every round */
        accumulate_once(product, rows, vectors, sums, a, k, words += stride, ahead);
    while (k++ < last);
    EACH_SUM (rows, vectors) HIDE_VECTOR(sums[row][i]);
    HIDE(b);
    EACH_SUM (rows, vectors)
        sums[row][i] =
            __builtin_convertvector((ints)sums[row][i], floats) * load(b + i * LANES) * a[row][0];
}

/* Adds three products, as paired.h has it. */
INLINE void accumulate_three(int rows, int vectors, tile sums, const float *const *a,
                             const float *b, prefetcher *ahead) {
    floats weights[3][VECTORS];
    UNROLLED (int j = 0; j < 2; j++)
        UNROLLED (int i = 0; i < vectors; i++) weights[j][i] = load(b + (j * vectors + i) * LANES);
    /* With two tiles the steps are long, and gaps would throw off the CPU's own prefetcher too. */
    if (__builtin_expect(3 * ahead->step > (unsigned)vectors * 64, false))
        prefetch_next((3 * vectors + 1) / 2, 3, ahead);
    else
        prefetch_next(vectors, 3, ahead);
    UNROLLED (int row = 0; row < rows; row++) {
        const floats first = (floats)splat_word(a[row]), second = (floats)splat_word(a[row] + 1);
        UNROLLED (int i = 0; i < vectors; i++)
            sums[row][i] += (first + weights[1][i]) * (second + weights[0][i]);
    }
    UNROLLED (int i = 0; i < vectors; i++) weights[2][i] = load(b + (2 * vectors + i) * LANES);
    UNROLLED (int row = 0; row < rows; row++) {
        const floats third = (floats)splat_word(a[row] + 2);
        UNROLLED (int i = 0; i < vectors; i++) sums[row][i] += third * weights[2][i];
    }
}

/* For rows that are `stride` apart. With a pointer for each, the registers would run out. */
INLINE void accumulate_paired(int rows, int vectors, tile sums, const float *a, int64_t stride,
                              int64_t depth, const float *b, prefetcher *ahead) {
    const float *upper = a, *lower = rows > 3 ? a + 3 * stride : a, *end = a + depth;
    do {
        HIDE(upper);
        HIDE(lower);
        const float *each[ROWS];
        UNROLLED (int row = 0; row < rows; row++)
            each[row] = (row < 3 ? upper : lower) + row % 3 * stride;
        accumulate_three(rows, vectors, sums, each, b, ahead);
        upper += 3, lower += 3, b += 3 * vectors * LANES;
    } while (upper < end);
}

INLINE bool is_built(mx_product product, int vectors) {
    if (product == MX_PAIRED) return LANES == 16 && vectors <= 3;
    if (product == MX_FLOATS || product == MX_INT8) return true;
    return LANES == 8 || (LANES == 16 && product != MX_INT16);
}

/* Applies X(product, rows, vectors) to every kind of tile. Each gets a function of its own: among
 * many loops in one, GCC no longer keeps all sums in registers. */
#if REGISTERS == 32
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_TILE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif
#define EACH_HEIGHT(X, vectors) \
    EACH_PRODUCT(X, 1, vectors) \
    EACH_PRODUCT(X, 2, vectors) \
    EACH_PRODUCT(X, 3, vectors) \
    EACH_PRODUCT(X, 4, vectors) EACH_PRODUCT(X, 5, vectors) EACH_PRODUCT(X, 6, vectors)
#ifdef MX_TILES_OF_WEIGHTS /* a file that multiplies by packed weights defines this first */
enum { PRODUCTS = MX_PAIRED + 1 };
#define EACH_OF_WEIGHTS(X, rows, vectors) \
    X(MX_INT8, rows, vectors) X(MX_INT8_VNNI, rows, vectors) X(MX_PAIRED, rows, vectors)
#else
enum { PRODUCTS = MX_INT8 };
#define EACH_OF_WEIGHTS(X, rows, vectors)
#endif
#define EACH_PRODUCT(X, rows, vectors) \
    X(MX_FLOATS, rows, vectors)        \
    X(MX_INT16, rows, vectors) X(MX_INT16_VNNI, rows, vectors) EACH_OF_WEIGHTS(X, rows, vectors)
#define TILE_FUNCTION(product, rows, vectors) product##_##rows##x##vectors
#define LISTED_TILE(product, rows, vectors) TILE_FUNCTION(product, rows, vectors),

/* A tile's place in that order. */
INLINE int64_t tile_number(mx_product product, int64_t rows, int64_t vectors) {
    return ((vectors - 1) * ROWS + rows - 1) * PRODUCTS + product;
}

#endif

#include "paired.h"

#include "core/counting.h"
#include "core/vectors.h"
#include "gemm.h"

enum { GROUP = 3 * LANES, EXPONENT = 0x7F800000 };

/* The power of two at or below a normal number, and the inverse of one below 2^127. */
INLINE floats binade(floats x) { return (floats)((ints)x & EXPONENT); }
INLINE floats inverse(floats power) { return (floats)(0x7F000000 - (ints)power); }

typedef struct {
    floats squares[3], neighbours[3];
} row_sums;

INLINE floats load_before(const float *x, int64_t at, int64_t end) {
    return at < end ? load_part(x + at, mx_smaller(LANES, end - at)) : splat(0);
}

INLINE void add_group(row_sums *sums, const float *x, int64_t count) {
    UNROLLED (int i = 0; i < 3; i++) {
        const floats y = load_before(x, i * LANES, count);
        sums->squares[i] += y * y;
        sums->neighbours[i] += y * load_before(x, i * LANES + 1, count);
    }
}

/* Fills in the header, and gives the factor for the elements. */
INLINE float measure_row(const float *x, int64_t depth, float *header) {
    row_sums sums = {{{0}}, {{0}}};
    int64_t at = 0;
    for (; at + GROUP <= depth; at += GROUP) add_group(&sums, x + at, GROUP);
    if (at < depth) add_group(&sums, x + at, depth - at);
    floats pairs = splat(0);
    UNROLLED (int i = 0; i < 3; i++)
        pairs = choose((lane_numbers() + i * LANES) % 3 == 0, sums.neighbours[i], pairs);

    const float squares = sum_of_lanes(sums.squares[0] + sums.squares[1] + sums.squares[2]);
    if (squares > 0x1p-80f && squares < 0x1p100f) {
        const floats scale = binade(splat(sqrtf(squares)));
        const float factor = inverse(scale)[0];
        header[MX_PAIRED_SCALE] = scale[0];
        header[MX_PAIRED_CORRECTION] = -sum_of_lanes(pairs) * factor * factor;
        return factor;
    }
    int is_zero = squares == 0;
    for (at = 0; at < depth; at++) is_zero &= x[at] == 0;
    header[MX_PAIRED_SCALE] = is_zero ? 0 : 1;
    header[MX_PAIRED_CORRECTION] = is_zero ? 1 : NAN; /* so no sum is small, or all are */
    return 1;
}

void VARIANT(mx_pair_rows)(const float *const *chunks, int count, int64_t depth, float *target,
                           int64_t stride) {
    float factors[MX_GEMM_ROWS]; /* all first, as each takes long to arrive */
    for (int i = 0; i < count; i++) factors[i] = measure_row(chunks[i], depth, target + i * stride);
    for (int i = 0; i < count; i++) {
        const float *x = chunks[i];
        float *elements = target + i * stride + MX_PAIRED_HEADER;
        /* Stores that straddle cache lines would take most of the time. */
        int64_t at = (int64_t)(-(uintptr_t)elements % sizeof(floats) / sizeof(float));
        store(elements, load_part(x, mx_smaller(LANES, depth)) * factors[i]);
        for (; at + LANES <= depth; at += LANES) store(elements + at, load(x + at) * factors[i]);
        if (at < depth) store(elements + at, load_part(x + at, depth - at) * factors[i]);
        elements[depth] = elements[depth + 1] = 0;
    }
}

/* The scales of a vector of filters, or NaN for those that must not be paired. A filter is dense
 * if three in four of its weights reach 1/64 of their root mean square, and at most one is zero,
 * as happens by chance to weights that were stored in 16 bits. */
static floats scales_of(const float *weights, int64_t depth, int64_t width) {
    floats largest = splat(0), squares = splat(0);
    for (int64_t k = 0; k < depth; k++)
        largest = at_least(largest, magnitude(load(weights + k * width)));
    const floats rough = binade(at_least(largest, splat(0x1p-120f))), factor = inverse(rough);
    for (int64_t k = 0; k < depth; k++) {
        const floats weight = load(weights + k * width) * factor;
        squares += weight * weight;
    }
    const floats floor = square_root(squares / (float)depth) / 64;
    ints reaching = {0}, zeros = {0};
    for (int64_t k = 0; k < depth; k++) {
        const floats weight = magnitude(load(weights + k * width));
        reaching -= weight * factor >= floor, zeros -= weight == 0;
    }
    const ints is_dense = (4 * reaching >= 3 * (int32_t)depth) & (zeros <= 1);
    const floats scale = rough * binade(at_least(square_root(squares), splat(1)));
    return choose(zeros == (int32_t)depth, splat(0),
                  choose(is_dense & (largest < 0x1p100f), scale, splat(NAN)));
}

void VARIANT(mx_pair_filters)(float *chunk, int64_t depth, int64_t width) {
    float *scales = chunk + MX_PAIRED_SCALE * width, *weights = chunk + MX_PAIRED_HEADER * width;
    float *corrections = chunk + MX_PAIRED_CORRECTION * width;
    const int64_t padded = mx_round_up(depth, 3);
    memset(weights + depth * width, 0, (size_t)((padded - depth) * width) * sizeof(float));
    bool can_pair = true;
    for (int64_t i = 0; i < width; i += LANES) {
        store(scales + i, scales_of(weights + i, depth, width));
        store(corrections + i, splat(NAN));
        can_pair &= !isnan(sum_of_lanes(load(scales + i)));
    }
    for (int64_t i = 0; can_pair && i < width; i += LANES) {
        const floats factor = inverse(load(scales + i));
        floats correction = splat(0);
        for (float *at = weights + i; at < weights + padded * width; at += 3 * width) {
            UNROLLED (int k = 0; k < 3; k++) store(at + k * width, load(at + k * width) * factor);
            correction -= load(at) * load(at + width);
        }
        store(corrections + i, correction);
    }
}

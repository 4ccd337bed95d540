#include "paired.h"

#include "core/counting.h"
#include "core/vectors.h"
#include "gemm.h"

enum { PERIOD = 6, GROUP = 3 * LANES, EXPONENT = 0x7F800000 };

/* Element k is multiplied by SIGNS[k % PERIOD]. The repeats let a vector start anywhere. */
#define PERIOD_OF_SIGNS 1, 1, 1, 1, -1, 1
static const float SIGNS[] = {PERIOD_OF_SIGNS, PERIOD_OF_SIGNS, PERIOD_OF_SIGNS, PERIOD_OF_SIGNS};

/* What is negligible beside a row's norm, and beside a filter's root mean square. */
static const float SMALL_ELEMENT = 0x1p-8f, SMALL_WEIGHT = 0x1p-9f;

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
        pairs = choose((lane_numbers() + i * LANES) % 3 == 0,
                       sums.neighbours[i] * load(SIGNS + (i * LANES + 1) % PERIOD), pairs);

    const float squares = sum_of_lanes(sums.squares[0] + sums.squares[1] + sums.squares[2]);
    const bool is_ordinary = squares > 0x1p-80f && squares < 0x1p100f;
    /* The others only need to keep their products with scaled weights in range. */
    const floats scale = binade(splat(is_ordinary   ? sqrtf(squares)
                                      : squares < 1 ? 0x1p-40f
                                                    : 0x1p16f));
    const float factor = inverse(scale)[0];
    header[MX_PAIRED_SCALE] = scale[0];
    header[MX_PAIRED_CORRECTION] = is_ordinary ? -sum_of_lanes(pairs) * factor * factor : NAN;
    return factor;
}

/* Stores a whole vector, and gives -1 in the lanes that are not negligible. */
INLINE ints scale_lanes(floats x, floats factors, float *target) {
    store(target, x *= factors);
    return magnitude(x) >= SMALL_ELEMENT;
}

INLINE void scale_row(const float *x, int64_t depth, float factor, float *header) {
    float *elements = header + MX_PAIRED_HEADER;
    /* Stores that straddle cache lines would take most of the time. */
    int64_t at =
        mx_smaller((int64_t)(-(uintptr_t)elements % sizeof(floats) / sizeof(float)), depth);
    ints large = -scale_lanes(load_part(x, at), load(SIGNS) * factor, elements);
    floats factors[3];
    UNROLLED (int i = 0; i < 3; i++) factors[i] = load(SIGNS + (at + i * LANES) % PERIOD) * factor;
    for (; at + GROUP <= depth; at += GROUP)
        UNROLLED (int i = 0; i < 3; i++)
            large -= scale_lanes(load(x + at + i * LANES), factors[i], elements + at + i * LANES);
    UNROLLED (int i = 0; i < 3; i++, at += LANES)
        if (at < depth) large -= scale_lanes(load_before(x, at, depth), factors[i], elements + at);
    elements[depth] = elements[depth + 1] = 0;
    if (16 * sum_of_lanes(__builtin_convertvector(large, floats)) < (float)depth)
        header[MX_PAIRED_CORRECTION] = NAN;
}

void VARIANT(mx_pair_rows)(const float *const *chunks, int count, int64_t depth, float *target,
                           int64_t stride) {
    float factors[MX_GEMM_ROWS]; /* all first, as each takes long to arrive */
    for (int i = 0; i < count; i++) factors[i] = measure_row(chunks[i], depth, target + i * stride);
    for (int i = 0; i < count; i++) scale_row(chunks[i], depth, factors[i], target + i * stride);
}

/* The scales of a vector of filters, or NaN for those that must not be paired. */
static floats scales_of(const float *weights, int64_t depth, int64_t width) {
    floats largest = splat(0), squares = splat(0);
    for (int64_t k = 0; k < depth; k++)
        largest = at_least(largest, magnitude(load(weights + k * width)));
    const floats rough = binade(at_least(largest, splat(0x1p-120f))), factor = inverse(rough);
    const floats steps = at_least(factor * 128, splat(1)); /* for bytes, or for any integers */
    ints is_fixed_point = ~(ints){0}, small = {0};
    for (int64_t k = 0; k < depth; k++) {
        const floats weight = load(weights + k * width);
        squares += (weight * factor) * (weight * factor);
        is_fixed_point &= nearest(weight * steps) == weight * steps;
    }
    const floats floor = square_root(squares / (float)depth) * SMALL_WEIGHT;
    for (int64_t k = 0; k < depth; k++)
        small -= ~(magnitude(load(weights + k * width)) * factor >= floor);
    const ints can_pair = (32 * small <= (int32_t)depth) & ~is_fixed_point;
    const floats scale = rough * binade(at_least(square_root(squares), splat(1)));
    return choose(can_pair, scale, choose(squares == 0, splat(0), splat(NAN)));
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
        for (int64_t k = 0; k < padded; k += 3) {
            float *at = weights + k * width + i;
            UNROLLED (int j = 0; j < 3; j++)
                store(at + j * width, load(at + j * width) * factor * SIGNS[k % PERIOD + j]);
            correction -= load(at) * load(at + width);
        }
        store(corrections + i, correction);
    }
}

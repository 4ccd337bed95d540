#include "int16.h"

#include "core/counting.h"
#include "gemm.h"
#include "narrowing.h"

static const float NORM = 46000, LARGEST = 32767;

typedef struct {
    float largest, squares;
} size;

INLINE size size_of(const float *x, int64_t depth, float factor) {
    floats largest[2] = {{0}}, squares[2] = {{0}};
    int64_t at = 0;
    for (; at + 2 * LANES <= depth; at += 2 * LANES) {
        UNROLLED (int i = 0; i < 2; i++) {
            const floats y = load(x + at + i * LANES) * factor;
            largest[i] = at_least(largest[i], magnitude(y)), squares[i] += y * y;
        }
    }
    for (; at < depth; at += LANES) {
        const floats y = load_part(x + at, mx_smaller(LANES, depth - at)) * factor;
        largest[0] = at_least(largest[0], magnitude(y)), squares[0] += y * y;
    }
    return (size){largest_lane(at_least(largest[0], largest[1])),
                  sum_of_lanes(squares[0] + squares[1])};
}

INLINE void round_all(const float *x, int64_t depth, float first, float second, float *target) {
    int64_t at = 0;
    for (; at + LANES <= depth; at += LANES)
        store_int16(target + at / 2, load(x + at) * first * second);
    if (at < depth) store_int16(target + at / 2, load_part(x + at, depth - at) * first * second);
}

INLINE float factor_for(size of) {
    const float by_norm = sqrtf(of.squares) * (1 / NORM), by_element = of.largest * (1 / LARGEST);
    return 1 / (by_norm > by_element ? by_norm : by_element);
}

/* Squares that overflow or underflow need the chunk brought nearer to 1 first. */
static void quantize_extreme(const float *x, int64_t depth, float largest, float gain,
                             float *target) {
    const float nearer = largest > 1 ? 0x1p-80f : 0x1p90f;
    const size of = size_of(x, depth, nearer);
    if (of.squares > 0 && of.squares < INFINITY) {
        target[0] = gain / factor_for(of) / nearer;
        round_all(x, depth, nearer, factor_for(of), target + 1);
    } else {
        target[0] = of.squares == 0 ? 0 : NAN;
        memset(target + 1, 0, (size_t)(depth + 1) / 2 * sizeof *target);
    }
}

void VARIANT(mx_to_int16)(const float *const *chunks, int count, int64_t depth, float gain,
                          float *target, int64_t stride) {
    size sizes[MX_GEMM_ROWS]; /* all first, as each takes long to arrive */
    for (int i = 0; i < count; i++) sizes[i] = size_of(chunks[i], depth, 1);
    for (int i = 0; i < count; i++, target += stride) {
        if (sizes[i].squares > 0x1p-80f && sizes[i].squares < 0x1p100f) {
            const float factor = factor_for(sizes[i]);
            target[0] = gain / factor;
            round_all(chunks[i], depth, 1, factor, target + 1);
        } else {
            quantize_extreme(chunks[i], depth, sizes[i].largest, gain, target);
        }
    }
}

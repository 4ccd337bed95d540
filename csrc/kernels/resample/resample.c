#include "resample.h"

#include <math.h>

#include "core/parallel.h"

/* The taps of some neighbouring cells, which every row shares. */
typedef struct {
    int64_t offsets[MX_RESAMPLE_MOST_TAPS];
    float weights[MX_RESAMPLE_MOST_TAPS];
} table;

static inline double filter(const mx_resample *resample, double d) {
    const double a = resample->coefficient;
    if (!resample->is_cubic) return d < 1 ? 1 - d : 0;
    if (d <= 1) return ((a + 2) * d - a - 3) * d * d + 1;
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

static inline void weigh(const mx_resample *resample, int64_t cell, int taps, int64_t *offsets,
                         float *weights) {
    const double centre = mx_coordinate(&resample->coordinates, cell);
    const int64_t first = mx_floor(centre) + 1 - taps / 2;
    double total = 0;
    for (int tap = 0; tap < taps; tap++) {
        const int64_t wanted = first + tap, taken = mx_clamp_cell(wanted, resample->size);
        double weight = filter(resample, fabs((double)wanted - centre) * resample->squeeze);
        if (resample->excludes_outside && taken != wanted) weight = 0;
        offsets[tap] = taken * resample->inner, weights[tap] = (float)weight, total += weight;
    }
    if (resample->squeeze < 1 || resample->excludes_outside) /* otherwise they add up to 1 */
        for (int tap = 0; tap < taps; tap++) weights[tap] = (float)(weights[tap] / total);
}

static inline void blend(float *restrict target, const float *source, const int64_t *offsets,
                         const float *weights, int64_t cells, int taps, int64_t inner) {
    for (; cells-- > 0; target += inner, offsets += taps, weights += taps) {
        for (int tap = 0; tap < taps; tap += 2) {
            const float *a = source + offsets[tap], *b = source + offsets[tap + 1];
            const float of_a = weights[tap], of_b = weights[tap + 1];
            if (tap == 0)
                for (int64_t i = 0; i < inner; i++) target[i] = of_a * a[i] + of_b * b[i];
            else
                for (int64_t i = 0; i < inner; i++) target[i] += of_a * a[i] + of_b * b[i];
        }
    }
}

typedef struct {
    const mx_resample *resample;
    const float *source;
    float *target;
} job;

/* Inlined with a constant `taps`, the loops over them unroll. */
__attribute__((always_inline)) static inline void resample_by(const job *work, int64_t begin,
                                                              int64_t end, int taps) {
    const mx_resample *resample = work->resample;
    const int64_t length = resample->length, inner = resample->inner;
    const int64_t block = MX_RESAMPLE_MOST_TAPS / taps, first_row = begin / length;
    const bool is_one_row = (end - 1) / length == first_row;
    const int64_t limit = is_one_row ? end - first_row * length : length;
    table known;
    for (int64_t first = is_one_row ? begin % length : 0; first < limit; first += block) {
        const int64_t count = limit - first < block ? limit - first : block;
        for (int64_t i = 0; i < count; i++)
            weigh(resample, first + i, taps, known.offsets + i * taps, known.weights + i * taps);
        for (int64_t row = first_row; row * length < end; row++) {
            const int64_t start = row * length + first, from = start < begin ? begin : start;
            const int64_t cells = (start + count < end ? start + count : end) - from;
            if (cells <= 0) continue;
            const int64_t *offsets = known.offsets + (from - start) * taps;
            const float *weights = known.weights + (from - start) * taps;
            const float *source = work->source + row * resample->size * inner;
            if (inner == 1) blend(work->target + from, source, offsets, weights, cells, taps, 1);
            else blend(work->target + from * inner, source, offsets, weights, cells, taps, inner);
        }
    }
}

static void resample_cells(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    if (work->resample->radius == 1) resample_by(work, begin, end, 2);
    else if (work->resample->radius == 2) resample_by(work, begin, end, 4);
    else resample_by(work, begin, end, 2 * work->resample->radius);
}

int mx_resample_routine(const void *parameters, char *const *operands, int threads) {
    const mx_resample *resample = parameters;
    const job work = {resample, (const float *)operands[0], (float *)operands[1]};
    mx_parallel(threads, resample->outer * resample->length, resample_cells, &work);
    return 0;
}

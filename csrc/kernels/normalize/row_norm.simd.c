#include "row_norm.h"

#include <dnnl.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "core/vectors.h"

enum { CHAINS = 4, STRETCH = 1024 };

/* The mean of x - centre, or of its square. Long rows are summed in stretches, to round less. */
INLINE float mean_of(bool squares, const float *x, int64_t length, float centre) {
    double total = 0;
    for (int64_t at = 0; at < length;) {
        const int64_t end = mx_smaller(at + STRETCH, length);
        floats sums[CHAINS] = {{0}};
        for (; at + CHAINS * LANES <= end; at += CHAINS * LANES) {
            UNROLLED (int i = 0; i < CHAINS; i++) {
                const floats y = load(x + at + i * LANES) - centre;
                sums[i] += squares ? y * y : y;
            }
        }
        for (; at < end; at += LANES) {
            const int32_t count = (int32_t)mx_smaller(LANES, end - at);
            const floats y =
                choose(lane_numbers() < count, load_part(x + at, count) - centre, splat(0));
            sums[0] += squares ? y * y : y;
        }
        total += sum_of_lanes(sums[0] + sums[1] + (sums[2] + sums[3]));
    }
    return (float)(total / (double)length);
}

typedef struct {
    const mx_row_norm *norm;
    const float *input, *gamma, *beta;
    float *result;
} job;

INLINE void scale_lanes(const job *work, int64_t row, int64_t at, int64_t count, float mean,
                        float factor) {
    floats y = (load_part(work->input + row + at, count) - mean) * factor;
    if (work->gamma) y *= load_part(work->gamma + at, count);
    if (work->beta) y += load_part(work->beta + at, count);
    store_part(work->result + row + at, y, count);
}

static void normalize_rows(const void *context, int64_t begin, int64_t end) {
    const job work = *(const job *)context;
    const int64_t length = work.norm->length;
    /* Several rows at a time, as each step waits long for the one before. */
    for (int64_t count; begin < end; begin += count) {
        float means[CHAINS] = {0}, factors[CHAINS];
        const float *x = work.input + begin * length;
        count = mx_smaller(length <= STRETCH ? CHAINS : 1, end - begin);
        for (int64_t i = 0; work.norm->is_centred && i < count; i++)
            means[i] = mean_of(false, x + i * length, length, 0);
        for (int64_t i = 0; i < count; i++)
            factors[i] =
                1 / sqrtf(mean_of(true, x + i * length, length, means[i]) + work.norm->eps);
        for (int64_t i = 0; i < count; i++) {
            const int64_t row = (begin + i) * length;
            int64_t at = 0;
            for (; at + LANES <= length; at += LANES)
                scale_lanes(&work, row, at, LANES, means[i], factors[i]);
            if (at < length) scale_lanes(&work, row, at, length - at, means[i], factors[i]);
        }
    }
}

int VARIANT(mx_row_norm_routine)(const void *parameters, char *const *operands, int threads) {
    job work = {.norm = parameters, .input = (const float *)*operands++};
    if (work.norm->has_gamma) work.gamma = (const float *)*operands++;
    if (work.norm->has_beta) work.beta = (const float *)*operands++;
    work.result = (float *)*operands;
    mx_parallel(threads, work.norm->rows, normalize_rows, &work);
    return dnnl_success;
}

#include "normalize.h"

#include "core/parallel.h"
#include "core/simd.h"

typedef struct {
    const mx_normalize *normalize;
    const float *x, *mean, *scale, *shift;
    float *target;
} job;

/* `step` is 1 for a row of channels, and 0 for a row within one. */
MX_INLINE void normalize_row(job work, bool relu, int64_t start, int64_t count, int64_t channel,
                             int64_t step) {
    const float *x = work.x + start, *mean = work.mean + channel;
    const float *scale = work.scale + channel, *shift = work.shift + channel;
    float *target = work.target + start;
    int64_t i = 0;
    for (; i + MX_LANES <= count; i += MX_LANES) {
        mx_floats centred = mx_load(x + i, 1) - mx_load(mean + i * step, step);
        mx_floats y = centred * mx_load(scale + i * step, step) + mx_load(shift + i * step, step);
        mx_store(target + i, relu ? mx_select(y < 0, (mx_floats){0}, y) : y);
    }
    for (; i < count; i++) {
        float y = (x[i] - mean[i * step]) * scale[i * step] + shift[i * step];
        target[i] = relu && y < 0 ? 0 : y;
    }
}

MX_VECTORISED static void normalize_rows(const void *context, int64_t begin, int64_t end) {
    const job work = *(const job *)context;
    const int64_t channels = work.normalize->channels, inner = work.normalize->inner;
    const bool relu = work.normalize->epilogue.before_addend.applies;
    for (int64_t row = begin; row < end; row++) {
        if (inner == 1)
            normalize_row(work, relu, row * channels, channels, 0, 1);
        else
            normalize_row(work, relu, row * inner, inner, row % channels, 0);
    }
}

int mx_normalize_routine(const void *parameters, char *const *operands, int threads) {
    const mx_normalize *normalize = parameters;
    job work = {normalize,
                (const float *)operands[0],
                (const float *)operands[1],
                (const float *)operands[2],
                (const float *)operands[3],
                (float *)operands[4]};
    int64_t rows = normalize->outer * (normalize->inner == 1 ? 1 : normalize->channels);
    mx_parallel(threads, rows, normalize_rows, &work);
    return 0;
}

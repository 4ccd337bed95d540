#include "log_softmax.h"

#include "core/parallel.h"
#include "kernels/elementwise/elementary.h"

enum { BLOCK = 1024 }; /* vectors that are summed apart, so that no length makes a sum drift */

typedef struct {
    mx_log_softmax shape;
    const float *source;
    float *target;
} job;

typedef struct {
    floats others; /* the exponentials of all but the largest elements */
    floats ties;   /* how many of those there are */
} sums;

INLINE floats load_padded(const float *source, int64_t count) {
    return choose(lane_numbers() < (int32_t)count, load_part(source, count), splat(-INFINITY));
}

INLINE void add_exponentials(sums *total, floats shifted) {
    total->others += choose(shifted == 0, splat(0), exponential(shifted));
    total->ties += choose(shifted == 0, splat(1), splat(0));
}

/* Over `count` vectors that lie `stride` apart, of which `width` lanes are read. */
INLINE floats largest_of(const float *source, int64_t count, int64_t stride, int64_t width) {
    floats largest = splat(-INFINITY);
    for (int64_t i = 0; i < count; i++)
        largest = at_least(largest, load_part(source + i * stride, width));
    return largest;
}

INLINE sums sums_of(const float *source, int64_t count, int64_t stride, int64_t width, floats top) {
    sums total = {0};
    for (int64_t start = 0; start < count; start += BLOCK) {
        sums part = {0};
        for (int64_t i = start; i < count && i < start + BLOCK; i++)
            add_exponentials(&part, load_part(source + i * stride, width) - top);
        total.others += part.others, total.ties += part.ties;
    }
    return total;
}

static void along_rows(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int64_t length = work->shape.length, count = length / LANES, rest = length % LANES;
    for (int64_t row = begin; row < end; row++) {
        const float *source = work->source + row * length;
        float *target = work->target + row * length;
        const floats tail = load_padded(source + count * LANES, rest);
        const floats top =
            splat(largest_lane(at_least(largest_of(source, count, LANES, LANES), tail)));
        sums total = sums_of(source, count, LANES, LANES, top);
        if (rest) add_exponentials(&total, tail - top);
        const float excess = sum_of_lanes(total.others) + (sum_of_lanes(total.ties) - 1);
        const floats log_sum = log_of_one_plus(splat(excess));
        for (int64_t i = 0; i < count * LANES; i += LANES)
            store(target + i, load(source + i) - top - log_sum);
        if (rest) store_part(target + count * LANES, tail - top - log_sum, rest);
    }
}

INLINE void down_columns(const job *work, int64_t offset, int64_t width) {
    const int64_t length = work->shape.length, inner = work->shape.inner;
    const float *source = work->source + offset;
    const floats top = largest_of(source, length, inner, width);
    const sums total = sums_of(source, length, inner, width, top);
    const floats log_sum = log_of_one_plus(total.others + (total.ties - 1));
    for (int64_t i = 0; i < length * inner; i += inner)
        store_part(work->target + offset + i, load_part(source + i, width) - top - log_sum, width);
}

static int64_t strips_of(mx_log_softmax shape) { return (shape.inner + LANES - 1) / LANES; }

static void across_rows(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const int64_t inner = work->shape.inner, strips = strips_of(work->shape);
    for (int64_t strip = begin; strip < end; strip++) {
        const int64_t column = strip % strips * LANES;
        const int64_t offset = strip / strips * work->shape.length * inner + column;
        if (column + LANES <= inner)
            down_columns(work, offset, LANES);
        else
            down_columns(work, offset, inner - column);
    }
}

int VARIANT(mx_log_softmax_routine)(const void *shape, char *const *operands, int threads) {
    const job work = {*(const mx_log_softmax *)shape, (float *)operands[0], (float *)operands[1]};
    const mx_task task = work.shape.inner == 1 ? along_rows : across_rows;
    mx_parallel(threads, work.shape.outer * strips_of(work.shape), task, &work);
    return 0;
}

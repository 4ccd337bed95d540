#include "dropout.h"

#include "core/parallel.h"
#include "core/vectors.h"

typedef uint64_t words __attribute__((vector_size(LANES * sizeof(uint64_t))));

typedef struct {
    mx_dropout dropout;
    const float *source;
    uint64_t seed;
    float *target;
} job;

INLINE void drop_vector(job work, int64_t at, int64_t width) {
    words z = __builtin_convertvector(lane_numbers(), words) + (uint64_t)(at + 1);
    z = z * 0x9E3779B97F4A7C15u + work.seed;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    z = (z ^ z >> 31) >> 32;
    /* Below the threshold, the difference borrows from its upper half. */
    const ints is_dropped =
        __builtin_convertvector((z - (uint64_t)work.dropout.threshold) >> 32, ints);
    const floats scaled = load_part(work.source + at, width) * work.dropout.scale;
    store_part(work.target + at, choose(is_dropped, splat(0), scaled), width);
}

static void drop(const void *context, int64_t begin, int64_t end) {
    const job work = *(const job *)context;
    for (int64_t at = begin * LANES; at < end * LANES; at += LANES) {
        if (at + LANES <= work.dropout.count)
            drop_vector(work, at, LANES);
        else
            drop_vector(work, at, work.dropout.count - at);
    }
}

int VARIANT(mx_dropout_routine)(const void *dropout, char *const *operands, int threads) {
    const job work = {*(const mx_dropout *)dropout, (float *)operands[0], *(uint64_t *)operands[1],
                      (float *)operands[2]};
    mx_parallel(threads, (work.dropout.count + LANES - 1) / LANES, drop, &work);
    return 0;
}

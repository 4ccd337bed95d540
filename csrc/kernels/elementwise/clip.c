#include "clip.h"

#include "core/parallel.h"
#include "core/simd.h"

typedef struct {
    float low, high;
    const float *source;
    float *target;
} job;

MX_VECTORISED static void clip_elements(const void *context, int64_t begin, int64_t end) {
    const job work = *(const job *)context;
#pragma GCC ivdep
#pragma GCC unroll 4
    for (int64_t i = begin; i < end; i++) {
        const float raised = work.low > work.source[i] ? work.low : work.source[i];
        work.target[i] = work.high < raised ? work.high : raised;
    }
}

int mx_clip_routine(const void *parameters, char *const *operands, int threads) {
    const mx_clip *clip = parameters;
    const job work = {clip->low, clip->high, (const float *)operands[0], (float *)operands[1]};
    mx_parallel(threads, clip->count, clip_elements, &work);
    return 0;
}

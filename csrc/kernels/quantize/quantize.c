#include "quantize.h"

#include "core/parallel.h"
#include "core/simd.h"

/* Floats near this are one apart, so adding it rounds, and leaves the integer in the low bits. */
static const float ROUNDER = 0x1.8p23f;

typedef struct {
    const mx_quantize *quantize;
    const void *source;
    uint8_t *target;
} job;

MX_INLINE uint8_t nearest_byte(float x, mx_qparams q) {
    const int lowest = (q.is_signed ? INT8_MIN : 0) - q.zero;
    const float low = (float)lowest, high = (float)(lowest + UINT8_MAX);
    float steps = x / q.scale;
    steps = steps > low ? steps : low;
    steps = (steps < high ? steps : high) + ROUNDER;
    uint32_t bits;
    memcpy(&bits, &steps, sizeof bits);
    return (uint8_t)(bits + (uint32_t)q.zero);
}

MX_VECTORISED static void from_floats(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_qparams q = work->quantize->target;
    const float *restrict source = work->source;
    uint8_t *restrict target = work->target;
    for (int64_t i = begin; i < end; i++) target[i] = nearest_byte(source[i], q);
}

MX_VECTORISED static void from_int8(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_qparams old = work->quantize->source, q = work->quantize->target;
    const uint8_t *restrict source = work->source;
    uint8_t *restrict target = work->target;
    const uint8_t sign = old.is_signed ? 128 : 0; /* flipping it adds 128 to a signed byte */
    for (int64_t i = begin; i < end; i++)
        target[i] = nearest_byte((float)((source[i] ^ sign) - sign - old.zero) * old.scale, q);
}

int mx_quantize_routine(const void *parameters, char *const *operands, int threads) {
    const mx_quantize *quantize = parameters;
    const job work = {quantize, operands[0], (uint8_t *)operands[1]};
    mx_parallel(threads, quantize->count, quantize->from_int8 ? from_int8 : from_floats, &work);
    return 0;
}

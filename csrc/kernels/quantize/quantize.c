#include "quantize.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "core/simd.h"

/* Floats near this are one apart, so adding it rounds, and leaves the integer in the low bits. */
static const float ROUNDER = 0x1.8p23f;

typedef struct {
    const mx_quantize *quantize;
    const void *source;
    void *target;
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

MX_INLINE float real_value(uint8_t byte, mx_qparams q) {
    const uint8_t sign = q.is_signed ? 128 : 0; /* flipping it adds 128 to a signed byte */
    return (float)((byte ^ sign) - sign - q.zero) * q.scale;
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
    for (int64_t i = begin; i < end; i++) target[i] = nearest_byte(real_value(source[i], old), q);
}

MX_VECTORISED static void to_floats(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_qparams q = work->quantize->source;
    const uint8_t *restrict source = work->source;
    float *restrict target = work->target;
    for (int64_t i = begin; i < end; i++) target[i] = real_value(source[i], q);
}

int mx_quantize_routine(const void *parameters, char *const *operands, int threads) {
    const mx_quantize *quantize = parameters;
    const job work = {quantize, operands[0], operands[1]};
    mx_parallel(threads, quantize->count, quantize->from_int8 ? from_int8 : from_floats, &work);
    return 0;
}

int mx_dequantize_routine(const void *parameters, char *const *operands, int threads) {
    const mx_quantize *quantize = parameters;
    mx_parallel(threads, quantize->count, to_floats, &(job){quantize, operands[0], operands[1]});
    return 0;
}

int mx_quantize_by_routine(const void *parameters, char *const *operands, int threads) {
    mx_quantize quantize = *(const mx_quantize *)parameters;
    const uint8_t zero = *(const uint8_t *)operands[2];
    quantize.target.scale = *(const float *)operands[1];
    quantize.target.zero = quantize.target.is_signed ? (int8_t)zero : zero;
    return mx_quantize_routine(&quantize, (char *[]){operands[0], operands[3]}, threads);
}

enum { MOST_PARTS = 64 };

/* The bits of the largest magnitude on each side of 0. As integers, a NaN's are largest. */
typedef struct {
    uint32_t below, above;
} extent;

typedef struct {
    const char *source;
    int64_t count, parts;
    extent *extents;
} search;

MX_VECTORISED static void find_extents(const void *context, int64_t begin, int64_t end) {
    const search *work = context;
    for (int64_t part = begin; part < end; part++) {
        const int64_t last = work->count * (part + 1) / work->parts;
        uint32_t below = 1u << 31;
        int32_t above = 0;
        for (int64_t i = work->count * part / work->parts; i < last; i++) {
            uint32_t bits;
            memcpy(&bits, work->source + i * (int64_t)sizeof bits, sizeof bits);
            below = bits > below ? bits : below;
            above = (int32_t)bits > above ? (int32_t)bits : above;
        }
        work->extents[part] = (extent){below - (1u << 31), (uint32_t)above};
    }
}

static float with_bits(uint32_t bits) {
    float x;
    return memcpy(&x, &bits, sizeof x), x;
}

int mx_dynamic_quantize_routine(const void *parameters, char *const *operands, int threads) {
    mx_quantize quantize = *(const mx_quantize *)parameters;
    extent extents[MOST_PARTS], whole = {0, 0};
    const search work = {operands[0], quantize.count, mx_smaller(threads, MOST_PARTS), extents};
    mx_parallel(threads, work.parts, find_extents, &work);
    for (int64_t part = 0; part < work.parts; part++) {
        whole.below = (uint32_t)mx_larger(whole.below, extents[part].below);
        whole.above = (uint32_t)mx_larger(whole.above, extents[part].above);
    }
    const float below = with_bits(whole.below), range = below + with_bits(whole.above);
    quantize.target = (mx_qparams){range == 0 ? 1 : range / UINT8_MAX, 0, false};
    quantize.target.zero = nearest_byte(below, quantize.target);
    *(float *)operands[2] = quantize.target.scale;
    *(uint8_t *)operands[3] = (uint8_t)quantize.target.zero;
    return mx_quantize_routine(&quantize, operands, threads);
}

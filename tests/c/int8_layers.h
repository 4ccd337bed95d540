/* Random layers on bytes, and their sums by the definition. Arrays have exactly their size, so
 * that the sanitizer sees any access beyond them. */
#ifndef INT8_LAYERS_H
#define INT8_LAYERS_H

#include <math.h>
#include <stdlib.h>

#include "check.h"
#include "kernels/direct/direct.h"

typedef struct {
    mx_direct_convolution form;
    bool is_depthwise;
    int64_t results;
    uint8_t *input, *addend;
    int8_t *weights;
    float *scales, *bias;
} layer;

static inline void *random_bytes(int64_t count) {
    uint8_t *bytes = malloc((size_t)count);
    for (int64_t i = 0; i < count; i++) bytes[i] = (uint8_t)random_int(0, 255);
    return bytes;
}

static inline mx_direct_axis random_axis(int kernel, int stride, int most_padding, int largest) {
    int before = random_int(0, most_padding), after = random_int(0, most_padding);
    int64_t size = random_int(1, largest);
    if (before + size + after < kernel) size = kernel;
    return (mx_direct_axis){size, (before + size + after - kernel) / stride + 1, stride, before};
}

/* Scales are powers of two and the rest multiples of a half, so floats hold every result. */
static inline layer random_layer(mx_direct_convolution form, bool is_depthwise) {
    mx_direct_weights *w = &form.weights;
    w->column_stride = 1, w->row_stride = w->width, w->channel_stride = w->height * w->width;
    w->filter_stride = w->channels * w->channel_stride;
    w->type = form.result = MX_INT8;
    w->zero = (uint8_t)(random_int(0, 1) * random_int(0, 255));
    w->shift = (float)random_int(0, 400) / 2;
    form.batch = random_int(1, 2), form.block = random_int(1, 36), form.workers = random_int(1, 3);
    form.epilogue.addend_affine.scale = 0.5f;

    layer made = {.form = form, .is_depthwise = is_depthwise};
    made.results = form.batch * form.down.out_size * form.across.out_size * w->filters;
    made.input = random_bytes(form.batch * form.down.size * form.across.size *
                              (is_depthwise ? w->filters : w->channels));
    made.addend = random_bytes(made.results);
    made.weights = random_bytes(w->filters * w->filter_stride);
    made.scales = malloc((size_t)w->filters * sizeof(float));
    made.bias = malloc((size_t)w->filters * sizeof(float));
    for (int64_t filter = 0; filter < w->filters; filter++) {
        made.scales[filter] = ldexpf(1, random_int(0, 20) ? -random_int(6, 12) : 40);
        made.bias[filter] = (float)random_int(-100, 100) / 2;
    }
    return made;
}

static inline void free_layer(layer *made) {
    free(made->input), free(made->addend), free(made->weights);
    free(made->scales), free(made->bias);
}

static inline int64_t defined_sum(const layer *made, int64_t result) {
    const mx_direct_weights *w = &made->form.weights;
    const mx_direct_axis down = made->form.down, across = made->form.across;
    const int64_t filter = result % w->filters, pixel = result / w->filters;
    const int64_t line = pixel / across.out_size, image = line / down.out_size;
    const int8_t *weights = made->weights + filter * w->filter_stride;
    int64_t sum = 0;
    for (int64_t tap = 0; tap < w->channel_stride; tap++) {
        int64_t y = line % down.out_size * down.stride - down.before + tap / w->width;
        int64_t x = pixel % across.out_size * across.stride - across.before + tap % w->width;
        if (y < 0 || y >= down.size || x < 0 || x >= across.size) continue;
        int64_t cell = (image * down.size + y) * across.size + x;
        cell = made->is_depthwise ? cell * w->filters + filter : cell * w->channels;
        for (int64_t channel = 0; channel < w->channels; channel++)
            sum += (made->input[cell + channel] - w->zero) *
                   weights[channel * w->channel_stride + tap];
    }
    return sum;
}

static inline uint8_t defined_byte(const layer *made, int64_t result) {
    const int64_t filter = result % made->form.weights.filters;
    double y = (double)defined_sum(made, result) * made->scales[filter] + made->bias[filter] +
               made->form.weights.shift;
    if (made->form.epilogue.has_addend)
        y += made->addend[result] * made->form.epilogue.addend_affine.scale;
    return (uint8_t)fmin(fmax(nearbyint(y), 0), 255);
}

#ifdef __x86_64__
#define CPU_HAS(feature) __builtin_cpu_supports(feature)
#else
#define CPU_HAS(feature) false
#endif

#endif

#include <dnnl.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "gemm.h"

enum { CHUNK_DEPTH = 768, CHANNEL_BLOCK = 16 };

void mx_gemm_lay_out(mx_gemm_weights *weights) {
    const int64_t lanes = mx_lanes(weights->instructions);
    const int64_t most = mx_tile_vectors(weights->instructions);
    const int64_t vectors = mx_divide_up(weights->filters, lanes);
    weights->panels = mx_divide_up(vectors, most);
    weights->width = mx_divide_up(vectors, weights->panels) * lanes;
    weights->group_floats = vectors * lanes * weights->taps * weights->channels;

    const int64_t chunks = mx_divide_up(weights->taps * weights->channels, CHUNK_DEPTH);
    const int64_t chunk = mx_round_up(mx_divide_up(weights->channels, chunks), CHANNEL_BLOCK);
    weights->chunk = mx_smaller(chunk, weights->channels);
}

typedef struct {
    const mx_gemm_weights *form;
    const float *source;
    float *target;
} job;

/* A few channels at a time, so that either side may be the one whose filters lie together. */
static void pack_chunk(const mx_gemm_weights *form, const float *source, int64_t filters,
                       int64_t width, int64_t channels, float *target) {
    if (filters < width) memset(target, 0, (size_t)(form->taps * channels * width) * sizeof(float));
    for (int64_t first = 0; first < channels; first += CHANNEL_BLOCK) {
        const int64_t count = mx_smaller(CHANNEL_BLOCK, channels - first);
        for (int64_t tap = 0; tap < form->taps; tap++) {
            const float *from = source + tap * form->tap_stride + first * form->channel_stride;
            float *restrict to = target + (tap * channels + first) * width;
            if (form->filter_stride == 1)
                for (int64_t c = 0; c < count; c++)
                    memcpy(to + c * width, from + c * form->channel_stride,
                           (size_t)filters * sizeof(float));
            else
                for (int64_t i = 0; i < filters; i++)
                    for (int64_t c = 0; c < count; c++)
                        to[c * width + i] =
                            from[i * form->filter_stride + c * form->channel_stride];
        }
    }
}

static void pack_panels(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_gemm_weights *form = work->form;
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t group = panel / form->panels, filter = panel % form->panels * form->width;
        const int64_t filters = mx_smaller(form->width, form->filters - filter);
        const int64_t width = mx_round_up(filters, mx_lanes(form->instructions));
        const float *source =
            work->source + group * form->group_stride + filter * form->filter_stride;
        float *target =
            work->target + group * form->group_floats + filter * form->taps * form->channels;
        for (int64_t channel = 0; channel < form->channels; channel += form->chunk)
            pack_chunk(form, source + channel * form->channel_stride, filters, width,
                       mx_smaller(form->chunk, form->channels - channel),
                       target + channel * form->taps * width);
    }
}

int mx_gemm_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_gemm_weights *form = parameters;
    const job work = {form, (const float *)operands[0], (float *)operands[1]};
    mx_parallel(threads, form->groups * form->panels, pack_panels, &work);
    return dnnl_success;
}

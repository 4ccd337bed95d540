#include <dnnl.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "gemm.h"
#include "int16.h"

/* Each chunk is summed on its own, and in int16 has its own scales. Errors grow with its depth. */
enum { CHUNK_DEPTH = 384, CHANNEL_BLOCK = 16 };

void mx_gemm_lay_out(mx_gemm_weights *weights) {
    const int64_t lanes = mx_lanes(weights->instructions);
    const int64_t vectors = mx_divide_up(weights->filters, lanes);
    weights->panels = mx_divide_up(vectors, mx_tile_vectors(weights->instructions));
    weights->width = mx_divide_up(vectors, weights->panels) * lanes;

    const int64_t channels = weights->channels,
                  chunks = mx_divide_up(weights->taps * channels, CHUNK_DEPTH);
    weights->chunk =
        mx_smaller(mx_round_up(mx_divide_up(channels, chunks), CHANNEL_BLOCK), channels);
    const int64_t whole = (channels - 1) / weights->chunk;
    weights->words = whole * mx_chunk_words(weights, weights->chunk) +
                     mx_chunk_words(weights, channels - whole * weights->chunk);
    weights->group_words = vectors * lanes * weights->words;
}

/* Some filters' channels, and where they go. */
typedef struct {
    const float *source;
    int64_t filters, channels;
    float *target;
    int64_t width;
} chunk;

/* A few channels at a time, so that either side may be the one whose filters lie together. */
static void pack_floats(const mx_gemm_weights *form, chunk part) {
    for (int64_t first = 0; first < part.channels; first += CHANNEL_BLOCK) {
        const int64_t count = mx_smaller(CHANNEL_BLOCK, part.channels - first);
        for (int64_t tap = 0; tap < form->taps; tap++) {
            const float *from = part.source + tap * form->tap_stride + first * form->channel_stride;
            float *restrict to = part.target + (tap * part.channels + first) * part.width;
            if (form->filter_stride == 1)
                for (int64_t c = 0; c < count; c++)
                    memcpy(to + c * part.width, from + c * form->channel_stride,
                           (size_t)part.filters * sizeof(float));
            else
                for (int64_t i = 0; i < part.filters; i++)
                    for (int64_t c = 0; c < count; c++)
                        to[c * part.width + i] =
                            from[i * form->filter_stride + c * form->channel_stride];
        }
    }
}

static void pack_int16(const mx_gemm_weights *form, chunk part) {
    float values[MX_INT16_MOST_DEPTH], words[1 + MX_INT16_MOST_DEPTH / 2 + MX_INT16_SLACK];
    for (int64_t i = 0; i < part.filters; i++, part.source += form->filter_stride) {
        for (int64_t tap = 0; tap < form->taps; tap++)
            for (int64_t c = 0; c < part.channels; c++)
                values[tap * part.channels + c] =
                    part.source[tap * form->tap_stride + c * form->channel_stride];
        MX_CHOOSE(mx_to_int16, form->instructions)((const float *[]){values}, 1,
                                                   form->taps * part.channels,
                                                   1 / MX_INT16_ROW_GAIN, words, 0);
        for (int64_t word = 0; word < mx_chunk_words(form, part.channels); word++)
            memcpy(part.target + word * part.width + i, words + word, sizeof *words);
    }
}

typedef struct {
    const mx_gemm_weights *form;
    const float *source;
    float *target;
} job;

static void pack_panels(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_gemm_weights *form = work->form;
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t group = panel / form->panels, filter = panel % form->panels * form->width;
        chunk part = {
            .source = work->source + group * form->group_stride + filter * form->filter_stride,
            .filters = mx_smaller(form->width, form->filters - filter),
            .target = work->target + group * form->group_words + filter * form->words,
        };
        part.width = mx_round_up(part.filters, mx_lanes(form->instructions));
        if (part.filters < part.width)
            memset(part.target, 0, (size_t)(form->words * part.width) * sizeof(float));
        for (int64_t channel = 0; channel < form->channels; channel += form->chunk) {
            if (channel) part.source += form->chunk * form->channel_stride;
            part.channels = mx_smaller(form->chunk, form->channels - channel);
            (form->product == MX_FLOATS ? pack_floats : pack_int16)(form, part);
            part.target += mx_chunk_words(form, part.channels) * part.width;
        }
    }
}

int mx_gemm_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_gemm_weights *form = parameters;
    const job work = {form, (const float *)operands[0], (float *)operands[1]};
    mx_parallel(threads, form->groups * form->panels, pack_panels, &work);
    return dnnl_success;
}

#include <dnnl.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "gemm.h"
#include "int16.h"
#include "int8.h"

enum { CHANNEL_BLOCK = 16, MOST_WIDTH = 64 };

/* Each chunk is summed on its own, and has its own scales. Errors grow with its depth, and in int16
 * that of floats would take DINOv2's past 1e-3. */
static int64_t chunk_depth(mx_product product) {
    if (mx_is_int8(product)) return MX_INT8_CHUNK_DEPTH;
    return product == MX_INT16 || product == MX_INT16_VNNI ? 192 : 384;
}

void mx_gemm_lay_out(mx_gemm_weights *weights) {
    const int64_t lanes = mx_lanes(weights->instructions);
    const int64_t vectors = mx_divide_up(weights->filters, lanes);
    weights->panels =
        mx_divide_up(vectors, mx_tile_vectors(weights->instructions, weights->product));
    weights->width = mx_divide_up(vectors, weights->panels) * lanes;

    const int64_t channels = weights->channels,
                  chunks = mx_divide_up(weights->taps * channels, chunk_depth(weights->product));
    weights->chunk =
        mx_smaller(mx_round_up(mx_divide_up(channels, chunks), CHANNEL_BLOCK), channels);
    const int64_t whole = (channels - 1) / weights->chunk;
    weights->words = whole * mx_chunk_words(weights, weights->chunk) +
                     mx_chunk_words(weights, channels - whole * weights->chunk);
    weights->group_words = vectors * lanes * weights->words;
}

/* Some filters' channels, and where they go. */
typedef struct {
    const void *source;
    const float *scales; /* in int8 */
    int64_t filters, channels;
    float *target;
    int64_t width;
} chunk;

/* A few channels at a time, so that either side may be the one whose filters lie together. */
static void pack_floats(const mx_gemm_weights *form, chunk part) {
    const float *source = part.source;
    for (int64_t first = 0; first < part.channels; first += CHANNEL_BLOCK) {
        const int64_t count = mx_smaller(CHANNEL_BLOCK, part.channels - first);
        for (int64_t tap = 0; tap < form->taps; tap++) {
            const float *from = source + tap * form->tap_stride + first * form->channel_stride;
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

static void pack_paired(const mx_gemm_weights *form, chunk part) {
    chunk elements = part;
    elements.target += MX_PAIRED_HEADER * part.width;
    pack_floats(form, elements);
    MX_CHOOSE(mx_pair_filters, form->instructions)(part.target, form->taps * part.channels,
                                                   part.width);
}

static void pack_int16(const mx_gemm_weights *form, chunk part) {
    float values[MX_SCALED_MOST_DEPTH], words[1 + MX_SCALED_MOST_DEPTH / 2 + MX_SCALED_SLACK];
    const float *source = part.source;
    for (int64_t i = 0; i < part.filters; i++, source += form->filter_stride) {
        for (int64_t tap = 0; tap < form->taps; tap++)
            for (int64_t c = 0; c < part.channels; c++)
                values[tap * part.channels + c] =
                    source[tap * form->tap_stride + c * form->channel_stride];
        MX_CHOOSE(mx_to_int16, form->instructions)((const float *[]){values}, 1,
                                                   form->taps * part.channels,
                                                   1 / MX_INT16_ROW_GAIN, words, 0);
        for (int64_t word = 0; word < mx_chunk_words(form, part.channels); word++)
            memcpy(part.target + word * part.width + i, words + word, sizeof *words);
    }
}

static void pack_int8(const mx_gemm_weights *form, chunk part) {
    const uint8_t *source = part.source;
    float *words = part.target + mx_header_words(form->product) * part.width;
    int32_t starts[MOST_WIDTH] = {0};
    memset(part.target, 0,
           (size_t)(mx_chunk_words(form, part.channels) * part.width) * sizeof(float));
    for (int64_t c = 0; c < part.channels; c++, source += form->channel_stride) {
        for (int64_t i = 0; i < part.filters; i++) {
            const int8_t weight = (int8_t)(source[i * form->filter_stride] - MX_INT8_ZERO);
            starts[i] -= MX_INT8_ZERO * weight;
            if (form->product == MX_INT8_VNNI)
                ((int8_t *)(words + c / 4 * part.width + i))[c % 4] = weight;
            else
                memcpy((int16_t *)(words + c / 2 * part.width + i) + c % 2, &(int16_t){weight}, 2);
        }
    }
    memcpy(part.target, part.scales, (size_t)part.filters * sizeof(float));
    if (form->product == MX_INT8_VNNI)
        memcpy(part.target + part.width, starts, (size_t)part.filters * sizeof *starts);
}

typedef struct {
    const mx_gemm_weights *form;
    const char *source;
    const float *scales;
    float *target;
} job;

static void pack_panels(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_gemm_weights *form = work->form;
    const bool is_int8 = mx_is_int8(form->product);
    const int64_t element = is_int8 ? 1 : sizeof(float);
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t group = panel / form->panels, filter = panel % form->panels * form->width;
        const int64_t first = group * form->group_stride + filter * form->filter_stride;
        chunk part = {
            .scales = is_int8 ? work->scales + filter : NULL,
            .filters = mx_smaller(form->width, form->filters - filter),
            .target = work->target + group * form->group_words + filter * form->words,
        };
        part.width = mx_round_up(part.filters, mx_lanes(form->instructions));
        if (part.filters < part.width)
            memset(part.target, 0, (size_t)(form->words * part.width) * sizeof(float));
        for (int64_t channel = 0; channel < form->channels; channel += form->chunk) {
            part.source = work->source + (first + channel * form->channel_stride) * element;
            part.channels = mx_smaller(form->chunk, form->channels - channel);
            if (is_int8)
                pack_int8(form, part);
            else if (form->product == MX_PAIRED)
                pack_paired(form, part);
            else
                (form->product == MX_FLOATS ? pack_floats : pack_int16)(form, part);
            part.target += mx_chunk_words(form, part.channels) * part.width;
        }
    }
}

int mx_gemm_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_gemm_weights *form = parameters;
    job work = {.form = form, .source = *operands++};
    work.scales = mx_is_int8(form->product) ? (const float *)*operands++ : NULL;
    work.target = (float *)*operands;
    mx_parallel(threads, form->groups * form->panels, pack_panels, &work);
    return dnnl_success;
}

#include <dnnl.h>

#include "core/parallel.h"
#include "stages.h"

int64_t mx_winograd_filters_bytes(const mx_winograd_filters *form) {
    return mx_divide_up(form->filters, SLICE) * words_of(form) * product_bytes(form);
}

typedef union {
    float floats[MOST_TAPS][SLICE];
    int16_t pairs[MOST_TAPS][SLICE][2];
} taps;

/* One channel of one segment, of the filters from `first` on. */
static inline void gather(bool is_int8, const mx_winograd_filters *form, const char *source,
                          int64_t first, int64_t segment, int64_t channel, taps *target) {
    const int height = tap_rows(form->rows), width = tap_columns(form->rows, form->columns);
    const int64_t down = mx_divide_up(form->kernel[1], height),
                  across = mx_divide_up(form->kernel[2], width);
    const int64_t top = segment / across % down * height, left = segment % across * width;
    const int64_t filters = mx_smaller(SLICE, form->filters - first), step = form->filter_stride;
    source += form->origin + first * step + channel * form->channel_stride +
              segment / across / down * form->tap_strides[0];
    for (int64_t y = top; y < mx_smaller(top + height, form->kernel[1]); y++) {
        for (int64_t x = left; x < mx_smaller(left + width, form->kernel[2]); x++) {
            const char *cells = source + y * form->tap_strides[1] + x * form->tap_strides[2];
            const int64_t tap = (y - top) * width + x - left;
            for (int64_t filter = 0; filter < filters; filter++) {
                if (is_int8)
                    target->pairs[tap][filter][channel % 2] =
                        *(const int8_t *)(cells + filter * step);
                else
                    target->floats[tap][filter] = *(const float *)(cells + filter * step);
            }
        }
    }
}

typedef struct {
    mx_winograd_filters form;
    const char *source;
    char *target;
} job;

static void transform_words(const void *context, int64_t begin, int64_t end) {
    const job work = *(const job *)context;
    const mx_winograd_filters *form = &work.form;
    const int64_t words = words_of(form), step = words * SLICE * WORD;
    for (int64_t row = begin; row < end; row++) {
        const int64_t slice = row / words, word = row % words, first = slice * SLICE;
        taps gathered = {0};
        if (!form->is_int8)
            gather(false, form, work.source, first, word / form->channels, word % form->channels,
                   &gathered);
        else
            for (int64_t channel = 2 * word; channel < mx_smaller(2 * word + 2, form->channels);)
                gather(true, form, work.source, first, 0, channel++, &gathered);
        char *target = work.target + slice * cells_of(form) * step + word * SLICE * WORD;
        stages_for(form)->filters(form, &gathered, target, step);
    }
}

int mx_winograd_filters_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd_filters *form = parameters;
    if (!stages_for(form)->filters) return dnnl_unimplemented;
    mx_parallel(threads, mx_divide_up(form->filters, SLICE) * words_of(form), transform_words,
                &(job){*form, operands[0], operands[1]});
    return dnnl_success;
}

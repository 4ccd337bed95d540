#include <dnnl.h>
#include <string.h>

#include "core/parallel.h"
#include "stages.h"

int64_t mx_winograd_filters_bytes(const mx_winograd_filters *form) {
    return mx_divide_up(form->filters, SLICE) * words_of(form) * product_bytes(form);
}

typedef union {
    float floats[9][SLICE];
    int16_t pairs[9][SLICE][2];
} taps;

/* One channel of the filters from `first` on. */
static inline void gather(bool is_int8, const mx_winograd_filters *form, const char *source,
                          int64_t first, int64_t channel, taps *target) {
    source += form->origin + channel * form->channel_stride;
    for (int64_t filter = 0; filter < mx_smaller(SLICE, form->filters - first); filter++) {
        const char *kernel = source + (first + filter) * form->filter_stride;
        for (int tap = 0; tap < 9; tap++) {
            const void *cell = kernel + tap / 3 * form->row_stride + tap % 3 * form->column_stride;
            if (is_int8)
                target->pairs[tap][filter][channel % 2] = *(const int8_t *)cell;
            else
                target->floats[tap][filter] = *(const float *)cell;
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
        taps gathered;
        if (form->is_int8 || first + SLICE > form->filters) memset(&gathered, 0, sizeof gathered);
        if (!form->is_int8)
            gather(false, form, work.source, first, word, &gathered);
        else
            for (int64_t channel = 2 * word; channel < mx_smaller(2 * word + 2, form->channels);)
                gather(true, form, work.source, first, channel++, &gathered);
        char *target = work.target + slice * cells_of(form) * step + word * SLICE * WORD;
        stages_for(form)->filters(form->tile, &gathered, target, step);
    }
}

int mx_winograd_filters_routine(const void *parameters, char *const *operands, int threads) {
    const mx_winograd_filters *form = parameters;
    if (!stages_for(form)) return dnnl_unimplemented;
    mx_parallel(threads, mx_divide_up(form->filters, SLICE) * words_of(form), transform_words,
                &(job){*form, operands[0], operands[1]});
    return dnnl_success;
}

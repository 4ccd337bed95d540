/* Slides along a row with 64 channels at a time. A column of the window is three bytes of a word,
 * so it takes one instruction, and is put together once for the three results that read it. */
#include <dnnl.h>
#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "direct.h"

enum { LANES = 16, PARTS = 4, SLICE = PARTS * LANES };

/* Channels are in the order that unpacking leaves them in, and packing undoes. */
typedef struct {
    int8_t weights[3][PARTS][LANES][4];
    int32_t start[PARTS][LANES]; /* what cancels the zero point */
    float scales[PARTS][LANES], bias[PARTS][LANES];
} slice;

int64_t mx_depthwise_packed_bytes(const mx_direct_weights *form) {
    return mx_divide_up(form->filters, SLICE) * (int64_t)sizeof(slice);
}

int mx_depthwise_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_direct_weights *form = parameters;
    slice *slices = memset(operands[3], 0, (size_t)mx_depthwise_packed_bytes(form));
    for (int64_t filter = 0; filter < form->filters; filter++) {
        const int8_t *source = (const int8_t *)operands[0] + filter * form->filter_stride;
        const int64_t part = filter / 4 % PARTS, lane = filter % SLICE / 16 * 4 + filter % 4;
        slice *target = &slices[filter / SLICE];
        for (int y = 0; y < 3; y++) {
            for (int x = 0; x < 3; x++) {
                const int8_t weight = source[y * form->row_stride + x * form->column_stride];
                target->weights[x][part][lane][y] = weight;
                target->start[part][lane] -= weight * form->zero;
            }
        }
        target->scales[part][lane] = ((const float *)operands[1])[filter];
        target->bias[part][lane] = ((const float *)operands[2])[filter] + form->shift;
    }
    (void)threads;
    return dnnl_success;
}

#ifdef __x86_64__
#include "vectors.h"

typedef struct {
    __m512i parts[PARTS];
} column;

/* Three rows of the input, from one channel on. A row of padding is NULL. */
typedef struct {
    const uint8_t *rows[3];
    int64_t width, channels, count;
    __m512i padding;
} strip;

INLINE column column_at(const strip *from, int64_t x) {
    __m512i cells[3];
    UNROLLED (int y = 0; y < 3; y++)
        cells[y] = from->rows[y] && x >= 0 && x < from->width
                       ? load_bytes(from->rows[y] + x * from->channels, from->count)
                       : from->padding;
    /* The fourth byte of each word meets a weight of 0. */
    const __m512i low = _mm512_unpacklo_epi8(cells[0], cells[1]);
    const __m512i high = _mm512_unpackhi_epi8(cells[0], cells[1]);
    const __m512i low_end = _mm512_unpacklo_epi8(cells[2], cells[2]);
    const __m512i high_end = _mm512_unpackhi_epi8(cells[2], cells[2]);
    return (column){{_mm512_unpacklo_epi16(low, low_end), _mm512_unpackhi_epi16(low, low_end),
                     _mm512_unpacklo_epi16(high, high_end), _mm512_unpackhi_epi16(high, high_end)}};
}

INLINE void slide(int stride, strip from, mx_direct_axis across, const slice *filters,
                  uint8_t *result) {
    column window[3];
    int64_t x = -across.before;
    UNROLLED (int i = stride; i < 3; i++) window[i] = column_at(&from, x++);
    for (int64_t cell = 0; cell < across.out_size; cell++, result += from.channels) {
        UNROLLED (int i = 0; i < 3; i++)
            window[i] = i + stride < 3 ? window[i + stride] : column_at(&from, x++);
        __m512 y[PARTS];
        UNROLLED (int part = 0; part < PARTS; part++) {
            __m512i sums = _mm512_loadu_si512(filters->start[part]);
            UNROLLED (int i = 0; i < 3; i++)
                sums = dot(MX_INT8, sums, window[i].parts[part],
                           _mm512_loadu_si512(filters->weights[i][part]));
            y[part] = scaled(sums, filters->scales[part], filters->bias[part]);
        }
        const __m512i bytes =
            _mm512_packus_epi16(nearest_shorts(y[0], y[1]), nearest_shorts(y[2], y[3]));
        store_bytes(result, bytes, from.count);
    }
}

typedef struct {
    const mx_direct_convolution *conv;
    const uint8_t *input;
    const slice *slices;
    uint8_t *result;
} job;

/* Rows are numbered through the batch. */
TARGET static void convolve_row(const job *work, int64_t row) {
    const mx_direct_axis down = work->conv->down, across = work->conv->across;
    const int64_t channels = work->conv->weights.filters, line = across.size * channels;
    const uint8_t *image = work->input + row / down.out_size * down.size * line;
    const int64_t top = row % down.out_size * down.stride - down.before;
    for (int64_t first = 0; first < channels; first += SLICE) {
        strip from = {{NULL}, across.size, channels, mx_smaller(SLICE, channels - first),
                      _mm512_set1_epi8((char)work->conv->weights.zero)};
        for (int y = 0; y < 3; y++)
            if (top + y >= 0 && top + y < down.size)
                from.rows[y] = image + (top + y) * line + first;
        const slice *filters = &work->slices[first / SLICE];
        uint8_t *result = work->result + row * across.out_size * channels + first;
        if (across.stride == 1)
            slide(1, from, across, filters, result);
        else
            slide(2, from, across, filters, result);
    }
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const int64_t block = work->conv->block, rows = work->conv->batch * work->conv->down.out_size;
    for (int64_t task; (task = mx_next_task(tasks, worker)) >= 0;)
        for (int64_t row = task * block; row < mx_smaller((task + 1) * block, rows); row++)
            convolve_row(work, row);
    return dnnl_success;
}

int mx_depthwise_routine(const void *parameters, char *const *operands, int threads) {
    const mx_direct_convolution *conv = parameters;
    const job work = {conv, (const uint8_t *)operands[0], (const slice *)operands[1],
                      (uint8_t *)operands[2]};
    const int64_t tasks = mx_divide_up(conv->batch * conv->down.out_size, conv->block);
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
#else
int mx_depthwise_routine(const void *parameters, char *const *operands, int threads) {
    (void)parameters, (void)operands, (void)threads;
    return dnnl_unimplemented;
}
#endif

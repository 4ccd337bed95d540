/* A matrix product whose rows are windows of the input. A task is one block of pixels with one
 * slice of the filters. */
#include <dnnl.h>
#include <string.h>

#include "counting.h"
#include "int8.h"
#include "parallel.h"

enum { LANES = 16, SLICE = 2 * LANES, ROWS = 8, CHUNK = 32, LINE = 64 };

/* Filters are in the order that nearest_shorts undoes. */
typedef struct {
    int32_t start[SLICE]; /* what cancels the zero point */
    float scales[SLICE], bias[SLICE];
    int8_t weights[][SLICE][4];
} slice;

static int64_t depth_of(const mx_int8_weights *form) {
    return mx_round_up(form->height * form->width * form->channels, 4);
}

static int64_t slice_bytes(const mx_int8_weights *form) {
    return (int64_t)sizeof(slice) + depth_of(form) * SLICE;
}

int64_t mx_int8_dense_packed_bytes(const mx_int8_weights *form) {
    return mx_divide_up(form->filters, SLICE) * slice_bytes(form);
}

typedef struct {
    const mx_int8_weights *form;
    char *const *operands;
} packing;

static void pack_filter(const packing *work, int64_t filter, slice *target) {
    const mx_int8_weights *form = work->form;
    const int8_t *source = (const int8_t *)work->operands[0] + filter * form->filter_stride;
    const int64_t lane = filter / 4 % 2 * LANES + filter % SLICE / 8 * 4 + filter % 4;
    int64_t term = 0, total = 0;
    for (int64_t y = 0; y < form->height; y++) {
        for (int64_t x = 0; x < form->width; x++) {
            const int8_t *tap = source + y * form->row_stride + x * form->column_stride;
            for (int64_t channel = 0; channel < form->channels; channel++, term++)
                total += target->weights[term / 4][lane][term % 4] =
                    tap[channel * form->channel_stride];
        }
    }
    target->start[lane] = (int32_t)(-total * form->zero);
    target->scales[lane] = ((const float *)work->operands[1])[filter];
    target->bias[lane] = ((const float *)work->operands[2])[filter] + form->shift;
}

static void pack_slices(const void *context, int64_t begin, int64_t end) {
    const packing *work = context;
    const int64_t bytes = slice_bytes(work->form);
    char *packed = work->operands[3];
    memset(packed + begin * bytes, 0, (size_t)((end - begin) * bytes));
    for (int64_t f = begin * SLICE; f < mx_smaller(end * SLICE, work->form->filters); f++)
        pack_filter(work, f, (slice *)(packed + f / SLICE * bytes));
}

int mx_int8_dense_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_int8_weights *form = parameters;
    mx_parallel(threads, mx_divide_up(form->filters, SLICE), pack_slices,
                &(packing){form, operands});
    return dnnl_success;
}

/* Whether the input's pixels are the rows, just as they lie. */
static bool reads_in_place(const mx_int8_convolution *conv) {
    const mx_int8_axis *down = &conv->down, *across = &conv->across;
    return conv->weights.height * conv->weights.width == 1 && conv->weights.channels % 4 == 0 &&
           down->stride == 1 && down->size == down->out_size && across->stride == 1 &&
           across->size == across->out_size;
}

static int64_t worker_bytes(const mx_int8_convolution *conv) {
    int64_t rows = reads_in_place(conv) ? 0 : conv->block * depth_of(&conv->weights);
    return mx_round_up(rows + CHUNK, LINE);
}

int64_t mx_int8_dense_scratch_bytes(const mx_int8_convolution *conv) {
    return conv->workers * worker_bytes(conv);
}

#ifdef __x86_64__
#include "int8_vectors.h"

typedef struct {
    const mx_int8_convolution *conv;
    const uint8_t *input, *addend;
    const char *packed;
    uint8_t *result, *scratch;
    int64_t pixels, slices;
} job;

/* A window, which may reach into the padding. Distances across count bytes. */
typedef struct {
    const uint8_t *image;
    int64_t top, left, height, run, image_height, line;
} window;

INLINE void copy_window(window from, uint8_t zero, uint8_t *row) {
    const int64_t first = from.top * from.line + from.left, span = mx_round_up(from.run, CHUNK);
    if (from.top >= 0 && from.top + from.height <= from.image_height && from.left >= 0 &&
        from.left + span <= from.line) {
        /* Whole chunks are fastest. What they copy too much is written over next, or unused. */
        for (int64_t y = 0; y < from.height; y++) {
            int64_t x = 0;
            do memcpy(row + y * from.run + x, from.image + first + y * from.line + x, CHUNK);
            while ((x += CHUNK) < span);
        }
        return;
    }
    const int64_t x0 = mx_larger(-from.left, 0), x1 = mx_smaller(from.run, from.line - from.left);
    const int64_t y1 = x0 < x1 ? mx_smaller(from.height, from.image_height - from.top) : 0;
    memset(row, zero, (size_t)(from.height * from.run));
    for (int64_t y = mx_larger(-from.top, 0); y < y1; y++)
        memcpy(row + y * from.run + x0, from.image + (first + y * from.line + x0),
               (size_t)(x1 - x0));
}

/* Copies the windows of `count` pixels into rows, each of whole words. */
TARGET static void unfold(const job *work, int64_t first, int64_t count, uint8_t *rows) {
    const mx_int8_weights form = work->conv->weights;
    const mx_int8_axis down = work->conv->down, across = work->conv->across;
    window from = {.height = form.height, .run = form.width * form.channels,
                   .image_height = down.size, .line = across.size * form.channels};
    for (int64_t y = first / across.out_size, x = first % across.out_size; count; y++, x = 0) {
        from.image = work->input + y / down.out_size * down.size * from.line;
        from.top = y % down.out_size * down.stride - down.before;
        for (; x < across.out_size && count; x++, count--, rows += depth_of(&form)) {
            from.left = (x * across.stride - across.before) * form.channels;
            copy_window(from, form.zero, rows);
        }
    }
}

/* Where a few rows come from and go to, with one slice. */
typedef struct {
    const uint8_t *rows, *addend;
    uint8_t *result;
    const slice *filters;
    int64_t depth, stride, count; /* of a row; of the result's rows; of filters */
    float addend_scale;
    uintptr_t ahead, pace; /* the weights to fetch meanwhile, and how fast */
} cursor;

INLINE void multiply_rows(int rows, cursor *at) {
    const slice *filters = at->filters;
    __m512i sums[ROWS][2];
    UNROLLED (int row = 0; row < rows; row++) {
        sums[row][0] = _mm512_loadu_si512(filters->start);
        sums[row][1] = _mm512_loadu_si512(filters->start + LANES);
    }
    for (int64_t word = 0; word < at->depth / 4; word++, at->ahead += at->pace) {
        const __m512i left = _mm512_loadu_si512(filters->weights[word][0]);
        const __m512i right = _mm512_loadu_si512(filters->weights[word][LANES]);
        __builtin_prefetch((const void *)at->ahead, 0, 2);
        UNROLLED (int row = 0; row < rows; row++) {
            int32_t data;
            memcpy(&data, at->rows + row * at->depth + 4 * word, sizeof data);
            sums[row][0] = dot(sums[row][0], _mm512_set1_epi32(data), left);
            sums[row][1] = dot(sums[row][1], _mm512_set1_epi32(data), right);
        }
    }
    at->rows += rows * at->depth;

    /* No store comes before the last load, since a masked one would hold up its neighbours. */
    __m256i bytes[ROWS];
    UNROLLED (int row = 0; row < rows; row++) {
        __m512 left = scaled(sums[row][0], filters->scales, filters->bias);
        __m512 right = scaled(sums[row][1], filters->scales + LANES, filters->bias + LANES);
        if (at->addend) {
            const __m512i shorts = _mm512_cvtepu8_epi16(load_half(at->addend, at->count));
            const __m512i zero = _mm512_setzero_si512();
            left += _mm512_cvtepi32_ps(_mm512_unpacklo_epi16(shorts, zero)) * at->addend_scale;
            right += _mm512_cvtepi32_ps(_mm512_unpackhi_epi16(shorts, zero)) * at->addend_scale;
            at->addend += at->stride;
        }
        bytes[row] = _mm512_cvtepi16_epi8(nearest_shorts(left, right));
    }
    UNROLLED (int row = 0; row < rows; row++, at->result += at->stride)
        store_half(at->result, bytes[row], at->count);
}

TARGET static void multiply(cursor at, int64_t pixels) {
    const int64_t passes = mx_divide_up(pixels, ROWS), most = mx_divide_up(pixels, passes);
    at.pace = (uintptr_t)mx_smaller(mx_divide_up(4 * SLICE, passes), LINE);
    for (; pixels > 0; pixels -= most)
        UNROLLED (int rows = ROWS; rows > 0; rows--) /* a constant in each call */
            if (rows == mx_smaller(most, pixels)) multiply_rows(rows, &at);
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_int8_convolution *conv = work->conv;
    const mx_int8_weights *form = &conv->weights;
    uint8_t *windows = work->scratch + worker * worker_bytes(conv);
    for (int64_t task, unfolded = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t first = task / work->slices * conv->block, number = task % work->slices;
        const int64_t pixels = mx_smaller(conv->block, work->pixels - first);
        const int64_t offset = first * form->filters + number * SLICE;
        const char *packed = work->packed + number * slice_bytes(form);
        if (!reads_in_place(conv) && first != unfolded)
            unfold(work, unfolded = first, pixels, windows);
        const cursor at = {
            .rows = reads_in_place(conv) ? work->input + first * form->channels : windows,
            .addend = work->addend ? work->addend + offset : NULL,
            .result = work->result + offset,
            .filters = (const slice *)packed,
            .depth = depth_of(form),
            .stride = form->filters,
            .count = mx_smaller(SLICE, form->filters - number * SLICE),
            .addend_scale = conv->addend_scale,
            .ahead = (uintptr_t)(packed + slice_bytes(form)),
        };
        multiply(at, pixels);
    }
    return dnnl_success;
}

int mx_int8_dense_routine(const void *parameters, char *const *operands, int threads) {
    const mx_int8_convolution *conv = parameters;
    char *const *written = operands + 2 + conv->has_addend;
    const job work = {
        .conv = conv,
        .input = (const uint8_t *)operands[0],
        .packed = operands[1],
        .addend = conv->has_addend ? (const uint8_t *)operands[2] : NULL,
        .result = (uint8_t *)written[0],
        .scratch = (uint8_t *)written[1],
        .pixels = conv->batch * conv->down.out_size * conv->across.out_size,
        .slices = mx_divide_up(conv->weights.filters, SLICE),
    };
    const int64_t tasks = mx_divide_up(work.pixels, conv->block) * work.slices;
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
#else
int mx_int8_dense_routine(const void *parameters, char *const *operands, int threads) {
    (void)parameters, (void)operands, (void)threads;
    return dnnl_unimplemented;
}
#endif

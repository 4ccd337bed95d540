/* A matrix product whose rows are windows of the input. A task is one block of pixels with one
 * slice of the filters. */
#include <dnnl.h>
#include <string.h>

#include "core/parallel.h"
#include "unfold.h"

enum { LANES = 16, SLICE = 2 * LANES, ROWS = 8, LINE = 64 };

typedef struct {
    union {
        int32_t cancels_zero[SLICE]; /* for int8 */
        float start[SLICE];          /* for bfloat16, the bias */
    };
    float scales[SLICE], bias[SLICE];
    char weights[][SLICE][4];
} slice;

static int64_t slice_bytes(const mx_direct_weights *form) {
    return (int64_t)sizeof(slice) + mx_row_bytes(form) * SLICE;
}

int64_t mx_dense_packed_bytes(const mx_direct_weights *form) {
    return mx_divide_up(form->filters, SLICE) * slice_bytes(form);
}

/* For int8, filters are in the order that nearest_shorts undoes. */
static int64_t lane_of(mx_direct_type type, int64_t filter) {
    return type == MX_INT8 ? filter / 4 % 2 * LANES + filter / 8 * 4 + filter % 4 : filter;
}

typedef struct {
    const mx_direct_weights *form;
    char *const *operands;
} packing;

static inline void pack_filter(mx_direct_type type, const packing *work, int64_t filter,
                               slice *target) {
    const mx_direct_weights form = *work->form;
    const char *source = work->operands[0] + filter * form.filter_stride;
    const int64_t lane = lane_of(type, filter % SLICE);
    int64_t byte = 0, total = 0;
    for (int64_t tap = 0; tap < form.height * form.width; tap++) {
        const char *weight =
            source + tap / form.width * form.row_stride + tap % form.width * form.column_stride;
        for (int64_t i = 0; i < form.channels; i++, weight += form.channel_stride, byte += type) {
            memcpy(&target->weights[byte / 4][lane][byte % 4], weight, type);
            total += (int8_t)*weight;
        }
    }
    target->scales[lane] = ((const float *)work->operands[1])[filter];
    target->bias[lane] = ((const float *)work->operands[2])[filter] + form.shift;
    if (type == MX_INT8)
        target->cancels_zero[lane] = (int32_t)(-total * form.zero);
    else
        target->start[lane] = target->bias[lane];
}

static void pack_slices(const void *context, int64_t begin, int64_t end) {
    const packing *work = context;
    const int64_t bytes = slice_bytes(work->form);
    char *packed = work->operands[3];
    memset(packed + begin * bytes, 0, (size_t)((end - begin) * bytes));
    for (int64_t f = begin * SLICE; f < mx_smaller(end * SLICE, work->form->filters); f++) {
        slice *target = (slice *)(packed + f / SLICE * bytes);
        if (work->form->type == MX_INT8)
            pack_filter(MX_INT8, work, f, target);
        else
            pack_filter(MX_BFLOAT16, work, f, target);
    }
}

int mx_dense_pack_routine(const void *parameters, char *const *operands, int threads) {
    const mx_direct_weights *form = parameters;
    mx_parallel(threads, mx_divide_up(form->filters, SLICE), pack_slices,
                &(packing){form, operands});
    return dnnl_success;
}

static int64_t worker_bytes(const mx_direct_convolution *conv) {
    int64_t rows = mx_lies_unfolded(conv) ? 0 : conv->block * mx_row_bytes(&conv->weights);
    return mx_round_up(rows + MX_UNFOLD_SLACK, LINE);
}

int64_t mx_dense_scratch_bytes(const mx_direct_convolution *conv) {
    return conv->workers * worker_bytes(conv);
}

#ifdef __x86_64__
#include "vectors.h"

/* Where a few rows come from and go to, with one slice. Distances count bytes. */
typedef struct {
    const uint8_t *rows, *addend;
    uint8_t *result;
    const slice *filters;
    int64_t depth, stride; /* of a row; of the result's rows */
    int64_t count;         /* of the slice's filters */
    float addend_scale, low, high;
    uintptr_t ahead, pace; /* the weights to fetch meanwhile, and how fast */
} cursor;

INLINE void sum_rows(mx_direct_type type, int rows, cursor *at, __m512i (*sums)[2]) {
    const slice *filters = at->filters;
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
            sums[row][0] = dot(type, sums[row][0], _mm512_set1_epi32(data), left);
            sums[row][1] = dot(type, sums[row][1], _mm512_set1_epi32(data), right);
        }
    }
    at->rows += rows * at->depth;
}

INLINE __m256i as_int8(const cursor *at, const __m512i *sums, const uint8_t *addend) {
    __m512 left = scaled(sums[0], at->filters->scales, at->filters->bias);
    __m512 right = scaled(sums[1], at->filters->scales + LANES, at->filters->bias + LANES);
    if (at->addend) {
        const __m512i shorts = _mm512_cvtepu8_epi16(load_half(addend, at->count));
        const __m512i zero = _mm512_setzero_si512();
        left += _mm512_cvtepi32_ps(_mm512_unpacklo_epi16(shorts, zero)) * at->addend_scale;
        right += _mm512_cvtepi32_ps(_mm512_unpackhi_epi16(shorts, zero)) * at->addend_scale;
    }
    return _mm512_cvtepi16_epi8(nearest_shorts(left, right));
}

/* One half of a slice, from bfloat16. A NaN passes, as the second operand of each limit. */
INLINE __m512 as_floats(mx_direct_type result, const cursor *at, const __m512i *sums,
                        const uint8_t *addend, int half) {
    const int64_t count = mx_smaller(at->count - half * LANES, LANES) * result;
    __m512 y = (__m512)sums[half];
    if (at->addend && count > 0) {
        addend += half * LANES * result;
        y += result == MX_FLOAT32 ? (__m512)load_bytes(addend, count)
                                 : from_bfloat16(load_half(addend, count));
    }
    return _mm512_min_ps(_mm512_set1_ps(at->high), _mm512_max_ps(_mm512_set1_ps(at->low), y));
}

INLINE void multiply_rows(mx_direct_type result, int rows, cursor *at) {
    __m512i y[ROWS][2];
    sum_rows(result == MX_INT8 ? MX_INT8 : MX_BFLOAT16, rows, at, y);

    /* No store comes before the last load, since a masked one would hold up its neighbours. */
    UNROLLED (int row = 0; row < rows; row++) {
        const uint8_t *addend = at->addend;
        if (result == MX_INT8)
            y[row][0] = _mm512_castsi256_si512(as_int8(at, y[row], addend));
        else
            UNROLLED (int half = 0; half < 2; half++)
                y[row][half] = (__m512i)as_floats(result, at, y[row], addend, half);
        if (addend) at->addend += at->stride;
    }
    const int64_t bytes = at->count * result;
    UNROLLED (int row = 0; row < rows; row++, at->result += at->stride) {
        if (result == MX_INT8) {
            store_half(at->result, _mm512_castsi512_si256(y[row][0]), bytes);
        } else if (result == MX_BFLOAT16) {
            store_bytes(at->result, to_bfloat16((__m512)y[row][0], (__m512)y[row][1]), bytes);
        } else {
            store_bytes(at->result, y[row][0], mx_smaller(bytes, 64));
            if (bytes > 64) store_bytes(at->result + 64, y[row][1], bytes - 64);
        }
    }
}

INLINE void multiply_as(mx_direct_type result, cursor at, int64_t pixels) {
    const int64_t passes = mx_divide_up(pixels, ROWS), most = mx_divide_up(pixels, passes);
    at.pace = (uintptr_t)mx_smaller(mx_divide_up(4 * SLICE, passes), LINE);
    for (; pixels > 0; pixels -= most)
        UNROLLED (int rows = ROWS; rows > 0; rows--) /* a constant in each call */
            if (rows == mx_smaller(most, pixels)) multiply_rows(result, rows, &at);
}

TARGET static void multiply(mx_direct_type result, cursor at, int64_t pixels) {
    if (result == MX_INT8) multiply_as(MX_INT8, at, pixels);
    if (result == MX_BFLOAT16) multiply_as(MX_BFLOAT16, at, pixels);
    if (result == MX_FLOAT32) multiply_as(MX_FLOAT32, at, pixels);
}

typedef struct {
    const mx_direct_convolution *conv;
    const uint8_t *input, *addend;
    const char *packed;
    uint8_t *result, *scratch;
    int64_t pixels, slices;
} job;

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_direct_convolution *conv = work->conv;
    const mx_direct_weights *form = &conv->weights;
    const mx_clamp limits = mx_last_clamp(&conv->epilogue);
    uint8_t *windows = mx_lies_unfolded(conv) ? NULL : work->scratch + worker * worker_bytes(conv);
    for (int64_t task, unfolded = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t first = task / work->slices * conv->block, number = task % work->slices;
        const int64_t pixels = mx_smaller(conv->block, work->pixels - first);
        const int64_t offset = (first * form->filters + number * SLICE) * conv->result;
        const char *packed = work->packed + number * slice_bytes(form);
        if (windows && first != unfolded)
            mx_unfold(conv, work->input, unfolded = first, pixels, windows);
        const cursor at = {
            .rows = windows ? windows : work->input + first * mx_row_bytes(form),
            .addend = work->addend ? work->addend + offset : NULL,
            .result = work->result + offset,
            .filters = (const slice *)packed,
            .depth = mx_row_bytes(form),
            .stride = form->filters * conv->result,
            .count = mx_smaller(SLICE, form->filters - number * SLICE),
            .addend_scale = conv->epilogue.addend_affine.scale,
            .low = limits.low,
            .high = limits.high,
            .ahead = (uintptr_t)(packed + slice_bytes(form)),
        };
        multiply(conv->result, at, pixels);
    }
    return dnnl_success;
}

int mx_dense_routine(const void *parameters, char *const *operands, int threads) {
    const mx_direct_convolution *conv = parameters;
    char *const *written = operands + 2 + conv->epilogue.has_addend;
    const job work = {
        .conv = conv,
        .input = (const uint8_t *)operands[0],
        .packed = operands[1],
        .addend = conv->epilogue.has_addend ? (const uint8_t *)operands[2] : NULL,
        .result = (uint8_t *)written[0],
        .scratch = (uint8_t *)written[1],
        .pixels = conv->batch * conv->down.out_size * conv->across.out_size,
        .slices = mx_divide_up(conv->weights.filters, SLICE),
    };
    const int64_t tasks = mx_divide_up(work.pixels, conv->block) * work.slices;
    return mx_share_tasks(threads, conv->workers, tasks, run_worker, &work);
}
#else
int mx_dense_routine(const void *parameters, char *const *operands, int threads) {
    (void)parameters, (void)operands, (void)threads;
    return dnnl_unimplemented;
}
#endif

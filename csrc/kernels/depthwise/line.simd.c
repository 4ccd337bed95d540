#include "core/counting.h"
#include "core/vectors.h"
#include "depthwise.h"

enum { PIXELS = 8, WIDEST = 7, BATCH = 8 };

/* Some neighbouring pixels of the result. */
typedef struct {
    const mx_depthwise *conv;
    const float *const *lines;
    int64_t column, pixels;
    uint32_t inside; /* a bit for each cell that their windows cover, unless it is padding */
} tile;

/* For a solid window, each cell is loaded once for all the pixels that it goes into. */
INLINE void slide(int kernel, int stride, const tile *at, const float *line, int64_t offset,
                  const float *weights, int64_t count, floats *sums) {
    const int64_t step = at->conv->across.input_stride;
    floats taps[WIDEST];
    UNROLLED (int tap = 0; tap < kernel; tap++) taps[tap] = load(weights + tap * LANES);
    UNROLLED (int cell = 0; cell < (PIXELS - 1) * stride + kernel; cell++, offset += step) {
        __asm__("" : "+r"(offset)); /* or every cell's offset is worked out ahead, and spilled */
        if (__builtin_expect(!(at->inside >> cell & 1), false)) continue;
        const floats x = load_part(line + offset, count);
        UNROLLED (int tap = cell % stride; tap < kernel; tap += stride)
            if (tap <= cell && cell - tap < PIXELS * stride)
                sums[(cell - tap) / stride] += x * taps[tap];
    }
}

INLINE void tap_by_tap(const tile *at, const float *line, const float *weights, int64_t count,
                       floats *sums) {
    const mx_window_axis *across = &at->conv->across;
    for (int64_t tap = 0; tap < across->kernel; tap++) {
        const floats weight = load(weights + tap * LANES);
        int64_t cell = mx_cell(across, at->column, tap);
        UNROLLED (int pixel = 0; pixel < PIXELS; pixel++, cell += across->stride)
            if (mx_is_inside(across, cell))
                sums[pixel] += load_part(line + cell * across->input_stride, count) * weight;
    }
}

INLINE void sum_lanes(int kernel, int stride, const tile *at, const float *weights, int64_t channel,
                      int64_t count, floats *sums) {
    const mx_window_axis *across = &at->conv->across;
    const int64_t lines = at->conv->down.kernel, taps = kernel ? kernel : across->kernel;
    const int64_t offset = mx_cell(across, at->column, 0) * across->input_stride + channel;
    weights += channel * (1 + lines * taps);
    UNROLLED (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = load(weights);
    weights += LANES;
    for (int64_t line = 0; line < lines; line++, weights += taps * LANES) {
        if (!at->lines[line]) continue;
        if (kernel)
            slide(kernel, stride, at, at->lines[line], offset, weights, count, sums);
        else
            tap_by_tap(at, at->lines[line] + channel, weights, count, sums);
    }
}

/* A `kernel` of 0 stands for any window. */
INLINE void convolve(int kernel, int stride, const mx_depthwise *conv, const float *const *lines,
                     const float *weights, const float *addend, float *result) {
    const mx_window_axis *across = &conv->across;
    const int64_t channels = conv->channels, step = across->result_stride;
    const bool only_clips = mx_is_simple(&conv->epilogue) && !addend;
    const mx_clamp limits = mx_last_clamp(&conv->epilogue);
    for (int64_t column = 0; column < across->positions;
         column += PIXELS, result += PIXELS * step) {
        tile at = {conv, lines, column, mx_smaller(PIXELS, across->positions - column), 0};
        if (kernel) {
            const int64_t first = mx_cell(across, column, 0), low = mx_larger(-first, 0);
            const int64_t high =
                mx_smaller(across->size - first, (at.pixels - 1) * stride + kernel);
            if (low < high) at.inside = (1u << high) - (1u << low);
        }
        for (int64_t first = 0; first < channels; first += BATCH * LANES) {
            const int64_t length = mx_smaller(BATCH * LANES, channels - first);
            floats staged[PIXELS][BATCH];
            for (int64_t channel = first, i = 0; channel < first + length; channel += LANES, i++) {
                const int64_t count = mx_smaller(LANES, channels - channel);
                floats sums[PIXELS];
                if (count == LANES)
                    sum_lanes(kernel, stride, &at, weights, channel, LANES, sums);
                else
                    sum_lanes(kernel, stride, &at, weights, channel, count, sums);
                if (!only_clips) {
                    UNROLLED (int pixel = 0; pixel < PIXELS; pixel++)
                        staged[pixel][i] = sums[pixel];
                    continue;
                }
                UNROLLED (int pixel = 0; pixel < PIXELS; pixel++)
                    if (pixel < at.pixels)
                        store_part(result + pixel * step + channel,
                                   clipped(sums[pixel], limits.low, limits.high), count);
            }
            if (only_clips) continue;
            const float *added = addend ? addend + column * across->addend_stride + first : NULL;
            VARIANT(mx_finish)(&conv->epilogue,
                               &(mx_sums){at.pixels, length, (float *)staged, added, result + first,
                                          BATCH * LANES, across->addend_stride, step});
        }
    }
}

void VARIANT(mx_depthwise_line)(const mx_depthwise *conv, const float *const *lines,
                                const float *weights, const float *addend, float *result) {
    const mx_window_axis *across = &conv->across;
    UNROLLED (int kernel = 3; kernel <= WIDEST; kernel += 2) {
        UNROLLED (int stride = 1; stride <= 2; stride++) {
            if (kernel == across->kernel && stride == across->stride && across->dilate == 1) {
                convolve(kernel, stride, conv, lines, weights, addend, result);
                return;
            }
        }
    }
    convolve(0, 0, conv, lines, weights, addend, result);
}

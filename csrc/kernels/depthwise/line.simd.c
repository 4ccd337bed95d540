#include "core/counting.h"
#include "core/vectors.h"
#include "depthwise.h"

enum { PIXELS = 8, WIDEST = 7, STAGED_VECTORS = 8 };

/* Some neighbouring pixels of the result. It is passed by value, so that no store can change it. */
typedef struct {
    mx_window_axis across;
    const float *const *lines;
    int64_t first_line, end_line, line_count;
    int64_t column, pixels;
    uint32_t inside; /* a bit for each cell that their windows cover, unless it is padding */
    float low, high;
} tile;

/* For a solid window, each cell is loaded once for all the pixels that it goes into. */
INLINE void slide(int kernel, int stride, tile at, const float *line, const float *weights,
                  int64_t count, floats *sums) {
    const uintptr_t step = (uintptr_t)at.across.input_stride * sizeof(float);
    uintptr_t address = (uintptr_t)line + (uintptr_t)(at.column * stride - at.across.before) * step;
    floats taps[WIDEST];
    UNROLLED (int tap = 0; tap < kernel; tap++) taps[tap] = load(weights + tap * LANES);
    UNROLLED (int cell = 0; cell < (PIXELS - 1) * stride + kernel; cell++, address += step) {
        HIDE(address);
        if (__builtin_expect(!(at.inside >> cell & 1), false)) continue;
        floats x = load_part((const float *)address, count);
        HIDE_VECTOR(x); /* or GCC loads it again for each tap */
        UNROLLED (int tap = 0; tap < kernel; tap++)
            if (tap <= cell && (cell - tap) % stride == 0 && cell - tap < PIXELS * stride)
                sums[(cell - tap) / stride] += x * taps[tap];
    }
}

INLINE void tap_by_tap(tile at, const float *line, const float *weights, int64_t count,
                       floats *sums) {
    for (int64_t tap = 0; tap < at.across.kernel; tap++) {
        const floats weight = load(weights + tap * LANES);
        int64_t cell = mx_cell(&at.across, at.column, tap);
        UNROLLED (int pixel = 0; pixel < PIXELS; pixel++, cell += at.across.stride)
            if (mx_is_inside(&at.across, cell))
                sums[pixel] += load_part(line + cell * at.across.input_stride, count) * weight;
    }
}

/* A `kernel` of 0 stands for any window. */
INLINE void convolve_lanes(int kernel, int stride, tile at, const float *weights, int64_t channel,
                           int64_t count, float *result, int64_t step) {
    const int64_t taps = kernel ? kernel : at.across.kernel;
    floats sums[PIXELS];
    weights += channel * (1 + at.line_count * taps);
    UNROLLED (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = load(weights);
    for (int64_t line = at.first_line; line < at.end_line; line++) {
        const float *of_line = weights + (1 + line * taps) * LANES;
        if (kernel)
            slide(kernel, stride, at, at.lines[line] + channel, of_line, count, sums);
        else
            tap_by_tap(at, at.lines[line] + channel, of_line, count, sums);
    }
    UNROLLED (int pixel = 0; pixel < PIXELS; pixel++, result += step) {
        HIDE(result);
        if (pixel < at.pixels) store_part(result, clipped(sums[pixel], at.low, at.high), count);
    }
}

INLINE void convolve_as(int kernel, int stride, tile at, const float *weights, int64_t channel,
                        int64_t end, float *result, int64_t step) {
    for (; channel + LANES <= end; channel += LANES, result += LANES)
        convolve_lanes(kernel, stride, at, weights, channel, LANES, result, step);
    if (channel < end)
        convolve_lanes(kernel, stride, at, weights, channel, end - channel, result, step);
}

INLINE void convolve_tile(int kernel, int stride, const mx_depthwise *conv, tile at,
                          bool only_clips, const float *weights, const float *addend,
                          float *result) {
    const int64_t channels = conv->channels, step = at.across.result_stride;
    result += at.column * step;
    for (int64_t first = 0, end; first < channels; first = end) {
        _Alignas(floats) float staged[PIXELS][STAGED_VECTORS * LANES];
        end = only_clips ? channels : mx_smaller(first + STAGED_VECTORS * LANES, channels);
        convolve_as(kernel, stride, at, weights, first, end, only_clips ? result : staged[0],
                    only_clips ? step : STAGED_VECTORS * LANES);
        if (only_clips) break;
        const float *added = addend ? addend + at.column * at.across.addend_stride + first : NULL;
        VARIANT(mx_finish)(&conv->epilogue,
                           &(mx_sums){at.pixels, end - first, staged[0], added, result + first,
                                      STAGED_VECTORS * LANES, at.across.addend_stride, step});
    }
}

INLINE void convolve(int kernel, int stride, const mx_depthwise *conv, tile at,
                     const float *weights, const float *addend, float *result) {
    const bool only_clips = mx_is_simple(&conv->epilogue) && !addend;
    if (only_clips)
        at.low = mx_last_clamp(&conv->epilogue).low, at.high = mx_last_clamp(&conv->epilogue).high;
    for (; at.column < at.across.positions; at.column += PIXELS) {
        const int64_t first = at.column * stride - at.across.before;
        const int64_t cells = (PIXELS - 1) * stride + kernel;
        if (kernel && first >= 0 && first + cells <= at.across.size &&
            at.column + PIXELS <= at.across.positions) {
            at.inside = (1u << cells) - 1, at.pixels = PIXELS; /* constants leave no branches */
            convolve_tile(kernel, stride, conv, at, only_clips, weights, addend, result);
            continue;
        }
        at.pixels = mx_smaller(PIXELS, at.across.positions - at.column);
        if (kernel) {
            const int64_t low = mx_larger(-first, 0);
            const int64_t high =
                mx_smaller(at.across.size - first, (at.pixels - 1) * stride + kernel);
            at.inside = low < high ? (1u << high) - (1u << low) : 0;
        }
        convolve_tile(kernel, stride, conv, at, only_clips, weights, addend, result);
    }
}

void VARIANT(mx_depthwise_line)(const mx_depthwise *conv, const float *const *lines,
                                const float *weights, const float *addend, float *result) {
    tile at = {conv->across,     lines,           0, conv->down.kernel, conv->down.kernel,
               .low = -INFINITY, .high = INFINITY};
    while (at.first_line < at.end_line && !lines[at.first_line]) at.first_line++;
    while (at.first_line < at.end_line && !lines[at.end_line - 1]) at.end_line--;
    const int64_t kernel = at.across.kernel, stride = at.across.dilate == 1 ? at.across.stride : 0;
    if (kernel == 3 && stride == 1)
        convolve(3, 1, conv, at, weights, addend, result);
    else if (kernel == 3 && stride == 2)
        convolve(3, 2, conv, at, weights, addend, result);
    else if (kernel == 5 && stride == 1)
        convolve(5, 1, conv, at, weights, addend, result);
    else if (kernel == 5 && stride == 2)
        convolve(5, 2, conv, at, weights, addend, result);
    else if (kernel == 7 && stride == 1)
        convolve(7, 1, conv, at, weights, addend, result);
    else
        convolve(0, 1, conv, at, weights, addend, result);
}

/* The stages on floats. The file that includes this one defines ROWS, what vectors.h
 * needs, and the name of the table, STAGES. */
#include "vectors.h"

typedef float word;
typedef float words __attribute__((vector_size(sizeof(floats)), aligned(WORD), may_alias));
#define DOT(sums, a, b) (sums += (a) * (b))
#include "products.h"

enum { WIDEST = 6 };

/* The larger tile interpolates at 0, ±A, ±B and infinity. These points round
 * several times less than the usual 1 and 2, and their powers are exact. */
static const float A = 0.625f, B = 1.5f;

/* Each of these three works along one axis. A tile takes two passes. */

INLINE void transform_filter(int tile, const floats *g, floats *u) {
    u[tile + 1] = g[2];
    if (tile == 2) {
        u[0] = g[0];
        u[1] = (g[0] + g[2] + g[1]) * 0.5f;
        u[2] = (g[0] + g[2] - g[1]) * 0.5f;
        return;
    }
    const float at_a = 1 / (2 * A * A * (A * A - B * B)), at_b = 1 / (2 * B * B * (B * B - A * A));
    floats even_a = g[0] + A * A * g[2], even_b = g[0] + B * B * g[2];
    u[0] = g[0] * (1 / (A * A * B * B));
    u[1] = (even_a + A * g[1]) * at_a;
    u[2] = (even_a - A * g[1]) * at_a;
    u[3] = (even_b + B * g[1]) * at_b;
    u[4] = (even_b - B * g[1]) * at_b;
}

INLINE void transform_input(int tile, const floats *d, floats *v) {
    if (tile == 2) {
        v[0] = d[0] - d[2], v[1] = d[1] + d[2], v[2] = d[2] - d[1], v[3] = d[3] - d[1];
        return;
    }
    floats even_a = d[4] - B * B * d[2], odd_a = d[3] - B * B * d[1];
    floats even_b = d[4] - A * A * d[2], odd_b = d[3] - A * A * d[1];
    v[0] = d[4] + A * A * B * B * d[0] - (A * A + B * B) * d[2];
    v[1] = even_a + A * odd_a;
    v[2] = even_a - A * odd_a;
    v[3] = even_b + B * odd_b;
    v[4] = even_b - B * odd_b;
    v[5] = d[5] + A * A * B * B * d[1] - (A * A + B * B) * d[3];
}

INLINE void transform_output(int tile, const floats *m, floats *y) {
    floats even_a = m[1] + m[2], odd_a = m[1] - m[2];
    if (tile == 2) {
        y[0] = m[0] + even_a, y[1] = odd_a + m[3];
        return;
    }
    floats even_b = m[3] + m[4], odd_b = m[3] - m[4];
    y[0] = m[0] + even_a + even_b;
    y[1] = A * odd_a + B * odd_b;
    y[2] = A * A * even_a + B * B * even_b;
    y[3] = m[5] + A * A * A * odd_a + B * B * B * odd_b;
}

INLINE void filter_lanes(int tile, const float *taps, char *target, int64_t step) {
    floats half[WIDEST][3], g[3], line[WIDEST];
    UNROLLED (int column = 0; column < 3; column++) {
        UNROLLED (int row = 0; row < 3; row++)
            g[row] = load(taps + (row * 3 + column) * SLICE, LANES);
        transform_filter(tile, g, line);
        UNROLLED (int row = 0; row < tile + 2; row++) half[row][column] = line[row];
    }
    UNROLLED (int row = 0; row < tile + 2; row++) {
        transform_filter(tile, half[row], line);
        UNROLLED (int column = 0; column < tile + 2; column++, target += step)
            store((float *)target, line[column], LANES);
    }
}

INLINE void input_lanes(int tile, const void *const *cells, int64_t channel, int64_t count,
                        char *target, int64_t step) {
    floats half[WIDEST][WIDEST], d[WIDEST], line[WIDEST];
    UNROLLED (int column = 0; column < tile + 2; column++) {
        UNROLLED (int row = 0; row < tile + 2; row++)
            d[row] = load((const float *)cells[row * (tile + 2) + column] + channel, count);
        transform_input(tile, d, line);
        UNROLLED (int row = 0; row < tile + 2; row++) half[row][column] = line[row];
    }
    UNROLLED (int row = 0; row < tile + 2; row++) {
        transform_input(tile, half[row], line);
        UNROLLED (int column = 0; column < tile + 2; column++, target += step)
            store((float *)target + channel, line[column], LANES);
    }
}

INLINE void result_lanes(int tile, const mx_winograd *conv, const float *products, mx_slice slice,
                         mx_patch patch, int64_t filter, int64_t count) {
    const int64_t width = conv->tiling.out_width, filters = conv->filters.filters;
    const mx_clamp before = conv->epilogue.before_addend, after = conv->epilogue.after_addend;
    floats half[WIDEST][WIDEST], m[WIDEST], line[WIDEST], bias = load(slice.bias + filter, count);
    UNROLLED (int row = 0; row < tile + 2; row++) {
        UNROLLED (int column = 0; column < tile + 2; column++, products += SLICE)
            m[column] = load(products + filter, LANES);
        transform_output(tile, m, line);
        UNROLLED (int column = 0; column < tile; column++) half[column][row] = line[column];
    }
    UNROLLED (int column = 0; column < tile; column++) {
        transform_output(tile, half[column], line);
        UNROLLED (int row = 0; row < tile; row++) {
            if (row >= patch.rows || column >= patch.columns) continue;
            const int64_t at = (patch.first + row * width + column) * filters + filter;
            floats y = clamp(&before, line[row] + bias);
            if (slice.addend) y = clamp(&after, y + load((const float *)slice.addend + at, count));
            store((float *)slice.result + at, y, count);
        }
    }
}

/* The functions below call those above with constants, which the compiler specialises for. */

TARGET static void filters(int tile, const void *taps, char *target, int64_t step) {
    for (int lane = 0; lane < SLICE; lane += LANES) {
        if (tile == 2)
            filter_lanes(2, (const float *)taps + lane, target + lane * WORD, step);
        else
            filter_lanes(4, (const float *)taps + lane, target + lane * WORD, step);
    }
}

INLINE void input_as(int tile, const mx_winograd *conv, const void *const *cells, char *target) {
    const int64_t channels = conv->filters.channels, step = cell_bytes(&conv->filters);
    int64_t channel = 0;
    for (; channel + LANES <= channels; channel += LANES)
        input_lanes(tile, cells, channel, LANES, target, step);
    if (channel < channels) input_lanes(tile, cells, channel, channels - channel, target, step);
}

TARGET static void input(const mx_winograd *conv, const void *const *cells, char *target) {
    if (conv->filters.tile == 2)
        input_as(2, conv, cells, target);
    else
        input_as(4, conv, cells, target);
}

INLINE void result_as(int tile, const mx_winograd *conv, const float *products, mx_slice slice,
                      mx_patch patch) {
    int64_t filter = 0;
    for (; filter + LANES <= slice.count; filter += LANES)
        result_lanes(tile, conv, products, slice, patch, filter, LANES);
    if (filter < slice.count)
        result_lanes(tile, conv, products, slice, patch, filter, slice.count - filter);
}

TARGET static void result(const mx_winograd *conv, const void *products, const mx_slice *slice,
                          mx_patch patch) {
    if (conv->filters.tile == 2)
        result_as(2, conv, products, *slice, patch);
    else
        result_as(4, conv, products, *slice, patch);
}

const mx_stages STAGES = {filters, input, multiply, result};

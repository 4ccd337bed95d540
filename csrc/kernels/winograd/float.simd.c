/* The stages on floats. */
#include "core/activations.h"
#include "stages.h"

#define SUMS (LANES == 16 ? 24 : LANES == 8 ? 12 : 8)
#define DOT(sums, a, b) (sums += (a) * (b))
typedef float word;
typedef float words __attribute__((vector_size(sizeof(floats)), aligned(WORD), may_alias));
#include "products.h"

enum { WIDEST = 8, TALLEST = 6 };

/* A transform of 2 + 2 * pairs cells interpolates at 0, at infinity, and at plus and minus each of
 * these. For two pairs they round several times less than the usual 1 and 2. Powers are exact. */
INLINE float point(int pairs, int i) {
    return (const float[][3]){{1}, {0.625f, 1.5f}, {0.5f, 1, 2}}[pairs - 1][i];
}

INLINE float power(float x, int exponent) {
    float product = 1;
    UNROLLED (int i = 0; i < exponent; i++) product *= x;
    return product;
}

/* The coefficient of u^degree in the product of (u - point^2) over all pairs but one, or all. */
INLINE float coefficient(int pairs, int left_out, int degree) {
    float terms[5] = {0, 1}; /* from u^-1 on */
    UNROLLED (int i = 0; i < pairs; i++)
        if (i != left_out)
            UNROLLED (int k = 4; k > 0; k--)
                terms[k] = terms[k - 1] - power(point(pairs, i), 2) * terms[k];
    return terms[1 + degree];
}

/* That polynomial, with every second value of `d` for the powers of u. */
INLINE floats combined(int pairs, int left_out, const floats *d) {
    const int degree = pairs - (left_out < pairs);
    floats sum = d[2 * degree];
    UNROLLED (int k = 0; k < degree; k++) sum += coefficient(pairs, left_out, k) * d[2 * k];
    return sum;
}

/* Each of these three works along one axis, and does nothing along one of a single cell. */

INLINE void transform_filter(int cells, int taps, const floats *g, floats *u) {
    const int pairs = cells / 2 - 1;
    u[cells - 1] = g[taps - 1];
    if (cells > 1) u[0] = g[0] * (1 / coefficient(pairs, pairs, 0));
    UNROLLED (int i = 0; i < pairs; i++) {
        const float p = point(pairs, i);
        float divisor = 0;
        floats parts[2] = {g[0], p * g[1]};
        UNROLLED (int k = 0; k < pairs; k++)
            divisor += 2 * coefficient(pairs, i, k) * power(p, 2 * k + 2);
        UNROLLED (int tap = 2; tap < taps; tap++) parts[tap % 2] += power(p, tap) * g[tap];
        u[1 + 2 * i] = (parts[0] + parts[1]) * (1 / divisor);
        u[2 + 2 * i] = (parts[0] - parts[1]) * (1 / divisor);
    }
}

INLINE void transform_input(int cells, const floats *d, floats *v) {
    const int pairs = cells / 2 - 1;
    v[0] = d[0];
    if (cells > 1) v[0] = combined(pairs, pairs, d), v[cells - 1] = combined(pairs, pairs, d + 1);
    UNROLLED (int i = 0; i < pairs; i++) {
        const floats even = combined(pairs, i, d + 2), odd = combined(pairs, i, d + 1);
        v[1 + 2 * i] = even + point(pairs, i) * odd;
        v[2 + 2 * i] = even - point(pairs, i) * odd;
    }
}

INLINE void transform_output(int cells, int results, const floats *m, floats *y) {
    const int pairs = cells / 2 - 1;
    UNROLLED (int k = 0; k < results; k++) {
        y[k] = k == 0 ? m[0] : k == results - 1 ? m[cells - 1] : splat(-0.0f);
        UNROLLED (int i = 0; i < pairs; i++)
            y[k] += power(point(pairs, i), k) *
                    (k % 2 ? m[1 + 2 * i] - m[2 + 2 * i] : m[1 + 2 * i] + m[2 + 2 * i]);
    }
}

INLINE void filter_lanes(int rows, int columns, const float *taps, char *target, int64_t step) {
    const int height = tap_rows(rows), width = tap_columns(rows, columns);
    floats half[TALLEST][WIDEST], g[3], line[WIDEST];
    UNROLLED (int column = 0; column < width; column++) {
        UNROLLED (int row = 0; row < height; row++)
            g[row] = load(taps + (row * width + column) * SLICE);
        transform_filter(cell_rows(rows), height, g, line);
        UNROLLED (int row = 0; row < cell_rows(rows); row++) half[row][column] = line[row];
    }
    UNROLLED (int row = 0; row < cell_rows(rows); row++) {
        transform_filter(cell_columns(rows), width, half[row], line);
        UNROLLED (int column = 0; column < cell_columns(rows); column++, target += step)
            store((float *)target, line[column]);
    }
}

INLINE void input_lanes(int rows, const void *const *cells, int64_t channel, int64_t count,
                        char *target, int64_t step) {
    const int height = cell_rows(rows), width = cell_columns(rows);
    floats half[TALLEST][WIDEST], d[TALLEST], line[WIDEST];
    UNROLLED (int column = 0; column < width; column++) {
        UNROLLED (int row = 0; row < height; row++)
            d[row] = load_part((const float *)cells[row * width + column] + channel, count);
        transform_input(height, d, line);
        UNROLLED (int row = 0; row < height; row++) half[row][column] = line[row];
    }
    UNROLLED (int row = 0; row < height; row++) {
        transform_input(width, half[row], line);
        UNROLLED (int column = 0; column < width; column++, target += step)
            store((float *)target + channel, line[column]);
    }
}

/* Those that the epilogue has yet to finish go to `staged`, which is (rows, columns, SLICE). */
INLINE void result_lanes(int rows, int columns, const mx_epilogue *epilogue, const float *products,
                         mx_slice slice, mx_patch patch, int64_t filter, int64_t count,
                         float *staged) {
    const mx_clamp limits = mx_last_clamp(epilogue);
    const floats bias = load_part(slice.bias + filter, count);
    floats half[WIDEST][TALLEST], m[WIDEST], line[WIDEST];
    UNROLLED (int row = 0; row < cell_rows(rows); row++) {
        UNROLLED (int column = 0; column < cell_columns(rows); column++, products += SLICE)
            m[column] = load(products + filter);
        transform_output(cell_columns(rows), columns, m, line);
        UNROLLED (int column = 0; column < columns; column++) half[column][row] = line[column];
    }
    UNROLLED (int column = 0; column < columns; column++) {
        transform_output(cell_rows(rows), rows, half[column], line);
        UNROLLED (int row = 0; row < rows; row++) {
            floats y = line[row] + bias;
            if (staged) {
                store(staged + (row * columns + column) * SLICE + filter, y);
            } else if (row < patch.rows && column < patch.columns) {
                if (slice.addend)
                    y += load_part((const float *)slice.addend +
                                       mx_offset_in(patch.addend, row, column) + filter,
                                   count);
                store_part((float *)slice.result + mx_offset_in(patch.result, row, column) + filter,
                           clipped(y, limits.low, limits.high), count);
            }
        }
    }
}

/* Runs a statement with the tile's `rows` and `columns` as constants. */
#define WITH_TILE(form, ...) \
    IF_CONSTANT(rows, 4, (form)->rows, enum { columns = 4 }; __VA_ARGS__) \
    IF_CONSTANT(rows, 2, (form)->rows, enum { columns = 2 }; __VA_ARGS__) \
    IF_CONSTANT(rows, 1, (form)->rows, \
                IF_CONSTANT(columns, 6, (form)->columns, __VA_ARGS__) \
                IF_CONSTANT(columns, 5, (form)->columns, __VA_ARGS__) \
                IF_CONSTANT(columns, 4, (form)->columns, __VA_ARGS__))

static void filters(const mx_winograd_filters *form, const void *taps, char *target, int64_t step) {
    for (int lane = 0; lane < SLICE; lane += LANES) {
        const float *source = (const float *)taps + lane;
        WITH_TILE(form, filter_lanes(rows, columns, source, target + lane * WORD, step))
    }
}

INLINE void input_as(int rows, int64_t channels, const void *const *cells, char *target,
                     int64_t step) {
    int64_t channel = 0;
    for (; channel + LANES <= channels; channel += LANES)
        input_lanes(rows, cells, channel, LANES, target, step);
    if (channel < channels) input_lanes(rows, cells, channel, channels - channel, target, step);
}

static void input(const mx_winograd *conv, const void *const *cells, char *target, int64_t step) {
    const int64_t channels = conv->filters.channels;
    IF_CONSTANT(rows, 4, conv->filters.rows, input_as(rows, channels, cells, target, step))
    IF_CONSTANT(rows, 2, conv->filters.rows, input_as(rows, channels, cells, target, step))
    IF_CONSTANT(rows, 1, conv->filters.rows, input_as(rows, channels, cells, target, step))
}

INLINE void result_as(int rows, int columns, const mx_epilogue *epilogue, const float *products,
                      mx_slice slice, mx_patch patch) {
    int64_t filter = 0;
    if (mx_is_simple(epilogue)) {
        for (; filter + LANES <= slice.count; filter += LANES)
            result_lanes(rows, columns, epilogue, products, slice, patch, filter, LANES, NULL);
        if (filter < slice.count)
            result_lanes(rows, columns, epilogue, products, slice, patch, filter,
                         slice.count - filter, NULL);
        return;
    }
    _Alignas(floats) float staged[16 * SLICE];
    for (; filter < slice.count; filter += LANES)
        result_lanes(rows, columns, epilogue, products, slice, patch, filter,
                     mx_smaller(LANES, slice.count - filter), staged);
    for (int64_t row = 0; row < patch.rows; row++) {
        const float *addend = slice.addend;
        VARIANT(mx_finish)(
            epilogue, &(mx_sums){patch.columns, slice.count, staged + row * columns * SLICE,
                                 addend ? addend + mx_offset_in(patch.addend, row, 0) : NULL,
                                 (float *)slice.result + mx_offset_in(patch.result, row, 0), SLICE,
                                 patch.addend.column_stride, patch.result.column_stride});
    }
}

static void result(const mx_winograd *conv, const void *products, const mx_slice *slice,
                   const mx_patch *patch) {
    WITH_TILE(&conv->filters, result_as(rows, columns, &conv->epilogue, products, *slice, *patch))
}

const mx_stages VARIANT(mx_float_stages) = {filters, input, multiply, result};

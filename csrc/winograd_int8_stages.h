/* The stages of winograd_int8.h. The file that includes this one defines what winograd_vectors.h
 * needs, the name of the table, STAGES, and:
 *
 *   ROWS                  how many tiles' sums the registers hold, at two vectors each
 *   DOT(sums, a, b)       adds the products of two pairs of shorts to each word
 *   SHORTS_AT, WORDS_AT   widen a vector's worth of bytes
 *   NEAREST_BYTES(y)      rounds and saturates floats, to the start of an __m128i */
#include "winograd_int8.h"
#include "winograd_vectors.h"

/* Unsigned, so that they may wrap around. */
typedef uint16_t shorts __attribute__((vector_size(sizeof(floats)), aligned(2), may_alias));
typedef uint32_t words __attribute__((vector_size(sizeof(floats)), aligned(4), may_alias));

enum { SIDE = 6, TILE = 4, CELLS = SIDE * SIDE, SHORTS = 2 * LANES, SLICE = MX_INT8_SLICE };

enum { AHEAD = 4096 }; /* bytes of weights, which come from far slower memory than the tiles */

static const uint32_t INVERSE_OF_225 = 0x87654321u;

/* Somewhere to read a whole vector from. A constant `count` is a whole vector's. */
INLINE const void *readable(const void *source, int64_t count, uint8_t *spare) {
    return __builtin_constant_p(count) ? source : memcpy(spare, source, (size_t)count);
}

INLINE void spread_input(const shorts *d, shorts *v) {
    shorts low = d[0] - d[2], middle = d[1] - d[3], high = d[2] - d[4];
    shorts even = 2 * (d[4] - d[2]) - 3 * d[3], odd = 2 * (d[3] - d[1]) - 3 * d[2];
    v[0] = 2 * (low - high) + 3 * middle;
    v[1] = even + odd;
    v[2] = even - odd;
    v[3] = -2 * high - middle;
    v[4] = 2 * middle - high;
    v[5] = 2 * (middle - d[3] + d[5]) + 3 * high;
}

INLINE void input_lanes(const void *const *cells, int64_t channel, int64_t count, uint8_t zero,
                        int64_t depth, int16_t *tile) {
    shorts half[SIDE][SIDE], d[SIDE], line[SIDE];
    uint8_t spare[SHORTS] = {0};
    UNROLLED (int column = 0; column < SIDE; column++) {
        UNROLLED (int row = 0; row < SIDE; row++) {
            const uint8_t *cell = cells[row * SIDE + column];
            d[row] = (shorts)SHORTS_AT(readable(cell + channel, count, spare));
        }
        spread_input(d, line);
        UNROLLED (int row = 0; row < SIDE; row++) half[row][column] = line[row];
    }
    tile += channel;
    UNROLLED (int row = 0; row < SIDE; row++) {
        spread_input(half[row], line);
        if (row == 1) line[1] -= (uint16_t)(36 * zero); /* a constant shows in no other cell */
        UNROLLED (int column = 0; column < SIDE; column++, tile += depth)
            *(shorts *)tile = line[column];
    }
}

TARGET static void input(const mx_winograd_int8 *conv, const void *const *cells, int64_t depth,
                         int16_t *tile) {
    const int64_t channels = conv->filters.channels;
    if (channels < SHORTS)
        input_lanes(cells, 0, channels, conv->zero, depth, tile);
    else /* the last vector may overlap the one before */
        for (int64_t channel = 0; channel < channels; channel += SHORTS)
            input_lanes(cells, mx_smaller(channel, channels - SHORTS), SHORTS, conv->zero, depth,
                        tile);
}

INLINE void multiply_rows(int rows, const int16_t *tiles, int64_t stride, const int16_t *weights,
                          int64_t pairs, uint32_t *products) {
    words sums[ROWS][2];
    UNROLLED (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = (words){0};
    for (int64_t pair = 0; pair < pairs; pair++, tiles += 2, weights += 2 * SLICE) {
        const words left = ((const words *)weights)[0], right = ((const words *)weights)[1];
        for (size_t byte = 0; byte < 2 * sizeof(words); byte += 64)
            __builtin_prefetch((const void *)((uintptr_t)weights + AHEAD + byte), 0, 2);
        UNROLLED (int row = 0; row < rows; row++) {
            uint32_t cell;
            memcpy(&cell, tiles + row * stride, sizeof cell);
            const words cells = (words){0} + cell;
            DOT(sums[row][0], cells, left);
            DOT(sums[row][1], cells, right);
        }
    }
    UNROLLED (int row = 0; row < rows; row++) {
        words *target = (words *)(products + row * CELLS * SLICE);
        target[0] = sums[row][0], target[1] = sums[row][1];
    }
}

TARGET static void multiply(const int16_t *tiles, int64_t count, int64_t stride, int64_t depth,
                            const int16_t *weights, int64_t pairs, uint32_t *products) {
    const int64_t most = mx_divide_up(count, mx_divide_up(count, ROWS));
    for (int cell = 0; cell < CELLS; cell++) {
        for (int64_t first = 0; first < count; first += most) {
            for (int filter = 0; filter < SLICE; filter += 2 * LANES) {
                const int16_t *a = tiles + first * stride + cell * depth;
                const int16_t *b = weights + 2 * (cell * pairs * SLICE + filter);
                uint32_t *c = products + (first * CELLS + cell) * SLICE + filter;
                UNROLLED (int rows = ROWS; rows > 0; rows--) /* a constant in each call */
                    if (rows == mx_smaller(most, count - first))
                        multiply_rows(rows, a, stride, b, pairs, c);
            }
        }
    }
}

INLINE void gather_result(const words *m, words *y) {
    words even = m[1] + m[2], odd = m[1] - m[2];
    y[0] = m[0] + even + m[3] + (m[4] << 3);
    y[1] = odd + (m[3] << 1) - (m[4] << 2);
    y[2] = even + (m[3] << 2) + (m[4] << 1);
    y[3] = m[5] + odd + (m[3] << 3) - m[4];
}

INLINE floats load_cell(bool as_bytes, const char *source, int64_t at, int64_t count) {
    if (!as_bytes) return load((const float *)source + at, count);
    uint8_t spare[LANES] = {0};
    return __builtin_convertvector((mask)WORDS_AT(readable(source + at, count, spare)), floats);
}

INLINE void store_cell(bool as_bytes, char *target, int64_t at, floats y, int64_t count) {
    if (as_bytes) {
        __m128i bytes = NEAREST_BYTES(y);
        memcpy(target + at, &bytes, (size_t)count);
    } else {
        store((float *)target + at, y, count);
    }
}

INLINE void result_lanes(const mx_winograd_int8 *conv, const uint32_t *products,
                         const mx_int8_slice *slice, mx_patch patch, int64_t filter,
                         int64_t count) {
    words half[TILE][SIDE], m[SIDE], line[TILE], sums[TILE * TILE];
    UNROLLED (int row = 0; row < SIDE; row++) {
        UNROLLED (int column = 0; column < SIDE; column++)
            m[column] = *(const words *)(products + (row * SIDE + column) * SLICE + filter);
        gather_result(m, line);
        UNROLLED (int column = 0; column < TILE; column++) half[column][row] = line[column];
    }
    UNROLLED (int column = 0; column < TILE; column++) {
        gather_result(half[column], line);
        UNROLLED (int row = 0; row < TILE; row++) sums[row * TILE + column] = line[row];
    }

    /* Copies, since a store of bytes could change anything that a pointer leads to. */
    const mx_ramp before = conv->before_addend, after = conv->after_addend;
    const mx_line of_addend = conv->of_addend, last = conv->last;
    const bool as_bytes = conv->stores_bytes;
    const int64_t filters = conv->filters.filters, width = conv->tiling.out_width;
    const char *addend = slice->addend;
    char *result = slice->result;
    const floats scale = load(slice->scales + filter, count) / 4;
    const floats bias = load(slice->bias + filter, count);
    for (int cell = 0; cell < TILE * TILE; cell++) {
        const int row = cell / TILE, column = cell % TILE;
        if (row >= patch.rows || column >= patch.columns) continue;
        const int64_t at = (patch.first + row * width + column) * filters + filter;
        floats y = __builtin_convertvector((mask)(sums[cell] * INVERSE_OF_225), floats);
        y = ramp(&before, y * scale + bias);
        if (addend) {
            y += load_cell(as_bytes, addend, at, count) * of_addend.scale + of_addend.shift;
            y = ramp(&after, y);
        }
        store_cell(as_bytes, result, at, y * last.scale + last.shift, count);
    }
}

TARGET static void result(const mx_winograd_int8 *conv, const uint32_t *products,
                          const mx_int8_slice *slice, mx_patch patch) {
    int64_t filter = 0;
    for (; filter + LANES <= slice->count; filter += LANES)
        result_lanes(conv, products, slice, patch, filter, LANES);
    if (filter < slice->count)
        result_lanes(conv, products, slice, patch, filter, slice->count - filter);
}

const mx_int8_stages STAGES = {input, multiply, result};

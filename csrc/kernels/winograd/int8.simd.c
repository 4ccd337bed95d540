/* The stages on int8, which give the very sums of the direct method.
 *
 * The transformed tiles and filters need 16 bits, which multiply half as fast as bytes, and there
 * are a quarter as many products. They interpolate at 0, 1, -1, 2, -1/2 and infinity, where
 *
 *   - 30 times the transform of the filters is integral, and applied twice just fits 16 bits;
 *   - the result comes out 900 times too large, and may wrap around on the way. 225 is odd, so it
 *     can be divided out modulo 2^32, and only four times the true sum has to fit. */
#include "core/activations.h"
#include "stages.h"

#if LANES == 4
const mx_stages VARIANT(mx_int8_stages) = {0};
#else
/* SHORTS_AT and WORDS_AT widen a vector's worth of bytes. `nearest_bytes` rounds and saturates. */
#if LANES == 16
#define SUMS 24
/* VNNI's. Given the intrinsic, GCC 12 copies every sum to another register and back. */
#define DOT(sums, a, b) __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#define SHORTS_AT(bytes) _mm512_cvtepu8_epi16(_mm256_loadu_si256(bytes))
#define WORDS_AT(bytes) _mm512_cvtepu8_epi32(_mm_loadu_si128(bytes))

INLINE __m128i nearest_bytes(floats y) {
    return _mm512_cvtusepi32_epi8(_mm512_cvtps_epu32(_mm512_max_ps(y, _mm512_setzero_ps())));
}
#else
#define SUMS 10
#define DOT(sums, a, b) (sums += (words)_mm256_madd_epi16((__m256i)(a), (__m256i)(b)))
#define SHORTS_AT(bytes) _mm256_cvtepu8_epi16(_mm_loadu_si128(bytes))
#define WORDS_AT(bytes) _mm256_cvtepu8_epi32(_mm_loadl_epi64(bytes))

INLINE __m128i nearest_bytes(floats y) {
    __m256i whole = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), y));
    __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    return _mm_packus_epi16(halves, halves);
}
#endif

/* Unsigned, so that they may wrap around. */
typedef uint32_t word;
typedef uint32_t words __attribute__((vector_size(sizeof(floats)), aligned(WORD), may_alias));
typedef uint16_t shorts __attribute__((vector_size(sizeof(floats)), aligned(2), may_alias));
#include "products.h"

enum { SIDE = 6, TILE = 4, SHORTS = 2 * LANES };

static const uint32_t INVERSE_OF_225 = 0x87654321u;

INLINE void transform_filter(const shorts *g, shorts *u) {
    u[0] = 15 * g[0];
    u[1] = -5 * (g[0] + g[1] + g[2]);
    u[2] = 5 * (g[0] - g[1] + g[2]);
    u[3] = g[0] + 2 * g[1] + 4 * g[2];
    u[4] = 2 * g[1] - 4 * g[0] - g[2];
    u[5] = 15 * g[2];
}

static void filters(const mx_winograd_filters *form, const void *taps, char *target, int64_t step) {
    (void)form;
    for (int part = 0; part < SLICE / LANES; part++) {
        shorts half[SIDE][3], g[3], line[SIDE];
        for (int column = 0; column < 3; column++) {
            for (int row = 0; row < 3; row++)
                g[row] = ((const shorts *)taps)[(row * 3 + column) * SLICE / LANES + part];
            transform_filter(g, line);
            for (int row = 0; row < SIDE; row++) half[row][column] = line[row];
        }
        for (int row = 0; row < SIDE; row++) {
            transform_filter(half[row], line);
            for (int column = 0; column < SIDE; column++)
                ((shorts *)(target + (row * SIDE + column) * step))[part] = line[column];
        }
    }
}

/* Somewhere to read a `whole` vector's bytes from, of which `source` has `count`. */
INLINE const void *readable(const void *source, int64_t count, int64_t whole, uint8_t *spare) {
    return count == whole ? source : memcpy(spare, source, (size_t)count);
}

INLINE void transform_input(const shorts *d, shorts *v) {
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
                        char *tile, int64_t step) {
    shorts half[SIDE][SIDE], d[SIDE], line[SIDE];
    uint8_t spare[SHORTS] = {0};
    UNROLLED (int column = 0; column < SIDE; column++) {
        UNROLLED (int row = 0; row < SIDE; row++) {
            const uint8_t *cell = cells[row * SIDE + column];
            d[row] = (shorts)SHORTS_AT(readable(cell + channel, count, SHORTS, spare));
        }
        transform_input(d, line);
        UNROLLED (int row = 0; row < SIDE; row++) half[row][column] = line[row];
    }
    tile += channel * sizeof(int16_t);
    UNROLLED (int row = 0; row < SIDE; row++) {
        transform_input(half[row], line);
        if (row == 1) line[1] -= (uint16_t)(36 * zero); /* a constant shows in no other cell */
        UNROLLED (int column = 0; column < SIDE; column++, tile += step)
            *(shorts *)tile = line[column];
    }
}

static void input(const mx_winograd *conv, const void *const *cells, char *tile, int64_t step) {
    const int64_t channels = conv->filters.channels;
    if (channels < SHORTS)
        input_lanes(cells, 0, channels, conv->zero, tile, step);
    else /* the last vector may overlap the one before */
        for (int64_t first = 0; first < channels; first += SHORTS)
            input_lanes(cells, mx_smaller(first, channels - SHORTS), SHORTS, conv->zero, tile,
                        step);
}

INLINE void transform_output(const words *m, words *y) {
    words even = m[1] + m[2], odd = m[1] - m[2];
    y[0] = m[0] + even + m[3] + (m[4] << 3);
    y[1] = odd + (m[3] << 1) - (m[4] << 2);
    y[2] = even + (m[3] << 2) + (m[4] << 1);
    y[3] = m[5] + odd + (m[3] << 3) - m[4];
}

INLINE floats load_cell(bool as_int8, const char *source, int64_t at, int64_t count) {
    if (!as_int8) return load_part((const float *)source + at, count);
    uint8_t spare[LANES] = {0};
    const void *bytes = readable(source + at, count, LANES, spare);
    return __builtin_convertvector((ints)WORDS_AT(bytes), floats);
}

INLINE void store_cell(bool as_int8, char *target, int64_t at, floats y, int64_t count) {
    if (as_int8) {
        __m128i bytes = nearest_bytes(y);
        memcpy(target + at, &bytes, (size_t)count);
    } else {
        store_part((float *)target + at, y, count);
    }
}

INLINE void result_lanes(const mx_winograd *conv, const uint32_t *products, const mx_slice *slice,
                         mx_patch patch, int64_t filter, int64_t count) {
    words half[TILE][SIDE], m[SIDE], line[TILE], sums[TILE * TILE];
    UNROLLED (int row = 0; row < SIDE; row++) {
        UNROLLED (int column = 0; column < SIDE; column++)
            m[column] = *(const words *)(products + (row * SIDE + column) * SLICE + filter);
        transform_output(m, line);
        UNROLLED (int column = 0; column < TILE; column++) half[column][row] = line[column];
    }
    UNROLLED (int column = 0; column < TILE; column++) {
        transform_output(half[column], line);
        UNROLLED (int row = 0; row < TILE; row++) sums[row * TILE + column] = line[row];
    }

    /* Copies, since a store of bytes could change anything that a pointer leads to. */
    const mx_clamp before = conv->epilogue.before_addend, after = conv->epilogue.after_addend;
    const mx_affine of_addend = conv->epilogue.addend_affine, output = conv->epilogue.output;
    const bool as_int8 = conv->stores_int8;
    const char *addend = slice->addend;
    char *result = slice->result;
    const floats scale = load_part(slice->scales + filter, count) / 4;
    const floats bias = load_part(slice->bias + filter, count);
    for (int cell = 0; cell < TILE * TILE; cell++) {
        const int row = cell / TILE, column = cell % TILE;
        if (row >= patch.rows || column >= patch.columns) continue;
        floats y = __builtin_convertvector((ints)(sums[cell] * INVERSE_OF_225), floats);
        y = clamped(&before, y * scale + bias);
        if (addend) {
            const int64_t at = mx_offset_in(patch.addend, row, column) + filter;
            y += load_cell(as_int8, addend, at, count) * of_addend.scale + of_addend.shift;
            y = clamped(&after, y);
        }
        store_cell(as_int8, result, mx_offset_in(patch.result, row, column) + filter,
                   y * output.scale + output.shift, count);
    }
}

static void result(const mx_winograd *conv, const void *products, const mx_slice *slice,
                   const mx_patch *patch) {
    int64_t filter = 0;
    for (; filter + LANES <= slice->count; filter += LANES)
        result_lanes(conv, products, slice, *patch, filter, LANES);
    if (filter < slice->count)
        result_lanes(conv, products, slice, *patch, filter, slice->count - filter);
}

const mx_stages VARIANT(mx_int8_stages) = {filters, input, multiply, result};
#endif

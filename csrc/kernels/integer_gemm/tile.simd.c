#include "tile.h"

#include "core/counting.h"
#include "core/vectors.h"

typedef uint32_t words __attribute__((vector_size(sizeof(floats)), aligned(MX_WORD), may_alias));

/* `dot` adds to each word the products of its elements. */
#if LANES == 16
typedef uint8_t element;
enum { ROWS = 8 };

INLINE words dot(words sums, words data, words weights) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
    return sums;
}
#else
typedef uint16_t element __attribute__((may_alias));
enum { ROWS = 5 };

INLINE words dot(words sums, words data, words weights) {
#ifdef INTRINSIC
    typedef long long operand __attribute__((vector_size(sizeof(words))));
    return sums + (words)INTRINSIC(madd_epi16)((operand)data, (operand)weights);
#else
    const ints low = (ints)(weights << 16) >> 16, high = (ints)weights >> 16;
    return sums + (data & UINT16_MAX) * (words)low + (data >> 16) * (words)high;
#endif
}
#endif

enum { VECTORS = 2, SLICE = VECTORS * LANES, PER_WORD = MX_WORD / sizeof(element), LINE = 64 };

static void pack_row(const uint8_t *restrict bytes, int64_t count, uint8_t sign,
                     uint32_t *restrict row) {
    element *elements = (element *)(row + MX_ROW_HEADER);
    uint32_t total = 0;
    row[MX_ROW_HEADER + (count - 1) / PER_WORD] = 0;
    for (int64_t i = 0; i < count; i++) total += elements[i] = (uint8_t)(bytes[i] ^ sign);
    row[0] = total;
}

typedef struct {
    mx_integer_tile tile;
    words start[VECTORS]; /* of each sum, which cancels the data's zero point */
    bool has_zero_points; /* among the weights */
    float scales[SLICE], bias[SLICE];
    uintptr_t ahead, pace; /* the weights to fetch meanwhile, and how fast */
} cursor;

INLINE void store_bytes(char *target, floats y, mx_qparams q, int64_t count) {
    const floats low = splat((float)-q.zero), steps = y / q.scale;
    const floats kept = at_most(choose(steps > low, steps, low), low + UINT8_MAX);
    const ints whole = (ints)(kept + 0x1.8p23f) + q.zero; /* which rounds, into the low bits */
#if LANES == 8
    const __m256i lows = _mm256_shuffle_epi8((__m256i)whole, _mm256_set1_epi32(0x0C080400));
    const __m128i bytes =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(lows), _mm256_extracti128_si256(lows, 1));
#else
    typedef uint8_t lanes __attribute__((vector_size(LANES)));
    const lanes bytes = __builtin_convertvector(whole, lanes);
#endif
    if (count == LANES)
        memcpy(target, &bytes, LANES);
    else
        memcpy(target, &bytes, (size_t)count);
}

INLINE void store_row(int kind, const cursor *at, const words *sums, uint32_t total, char *result) {
    const mx_integer_output *output = &at->tile.output;
    UNROLLED (int v = 0; v < VECTORS; v++) {
        const int64_t first = v * LANES, count = mx_smaller(at->tile.filters - first, LANES);
        words sum = sums[v];
        if (count <= 0) break;
        if (at->has_zero_points) sum -= ((const words *)at->tile.slice)[v] * total;
        floats y = __builtin_convertvector((ints)sum, floats);
        y = y * load(at->scales + first) + load(at->bias + first);
        y = clipped(y, output->low, output->high);
        if (kind == MX_ROUNDED)
            store_bytes(result + first, y, output->qparams, count);
        else
            store_part((float *)result + first, kind == MX_SUMS ? (floats)sum : y, count);
    }
}

INLINE void multiply_rows(int kind, int rows, cursor *at) {
    const int64_t length = MX_ROW_HEADER + at->tile.words;
    const words *weights = (const words *)at->tile.slice + MX_SLICE_HEADER * VECTORS;
    const uint32_t *data = at->tile.rows;
    words sums[ROWS][VECTORS];
    UNROLLED (int row = 0; row < rows; row++)
        sums[row][0] = at->start[0], sums[row][1] = at->start[1];
    for (int64_t word = MX_ROW_HEADER; word < length; word++, weights += VECTORS) {
        const words left = weights[0], right = weights[1];
        __builtin_prefetch((const void *)(at->ahead += at->pace), 0, 2);
        UNROLLED (int row = 0; row < rows; row++) {
            const words each = (words){0} + data[row * length + word];
            sums[row][0] = dot(sums[row][0], each, left);
            sums[row][1] = dot(sums[row][1], each, right);
        }
    }
    UNROLLED (int row = 0; row < rows; row++)
        store_row(kind, at, sums[row], data[row * length], at->tile.result + row * at->tile.stride);
    at->tile.rows += rows * length, at->tile.result += rows * at->tile.stride;
}

INLINE void multiply_as(int kind, cursor at) {
    const int64_t passes = mx_divide_up(at.tile.count, ROWS);
    const int64_t most = mx_divide_up(at.tile.count, passes);
    at.pace = (uintptr_t)mx_smaller(mx_divide_up(SLICE * MX_WORD, passes), LINE);
    for (int64_t left = at.tile.count; left > 0; left -= most)
        UNROLLED (int rows = ROWS; rows > 0; rows--) /* a constant in each call */
            if (rows == mx_smaller(most, left)) multiply_rows(kind, rows, &at);
}

static void multiply(const mx_integer_tile *tile) {
    cursor at = {.tile = *tile};
    at.ahead = (uintptr_t)(tile->slice + (MX_SLICE_HEADER + tile->words) * SLICE);
    for (int v = 0; v < VECTORS; v++)
        at.start[v] = ((const words *)tile->slice)[VECTORS + v] * -tile->zero;
    for (int f = 0; f < SLICE; f++) at.has_zero_points |= tile->slice[f] != 0;
    if (tile->output.kind != MX_SUMS) {
        memcpy(at.scales, tile->scales, (size_t)tile->filters * sizeof(float));
        memcpy(at.bias, tile->bias, (size_t)tile->filters * sizeof(float));
    }
    UNROLLED (int kind = MX_SUMS; kind <= MX_ROUNDED; kind++)
        if (kind == (int)tile->output.kind) multiply_as(kind, at);
}

const mx_integer_variant VARIANT(mx_integer) = {sizeof(element), SLICE, pack_row, multiply};

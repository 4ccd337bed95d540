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
    float scales[SLICE], bias[SLICE];
    uintptr_t ahead, pace; /* the weights to fetch meanwhile, and how fast */
} cursor;

INLINE void store_row(const cursor *at, const words *sums, uint32_t total, uint32_t *result) {
    const words *header = (const words *)at->tile.slice;
    UNROLLED (int v = 0; v < VECTORS; v++) {
        const int64_t first = v * LANES, count = mx_smaller(at->tile.filters - first, LANES);
        const ints sum = (ints)(sums[v] - header[v] * total - header[VECTORS + v] * at->tile.zero);
        floats y = (floats)sum;
        if (at->tile.scales)
            y = __builtin_convertvector(sum, floats) * load(at->scales + first) +
                load(at->bias + first);
        if (count > 0) store_part((float *)result + first, y, count);
    }
}

INLINE void multiply_rows(int rows, cursor *at) {
    const int64_t length = MX_ROW_HEADER + at->tile.words;
    const words *weights = (const words *)at->tile.slice + MX_SLICE_HEADER * VECTORS;
    const uint32_t *data = at->tile.rows;
    uintptr_t ahead = at->ahead;
    words sums[ROWS][VECTORS];
    UNROLLED (int row = 0; row < rows; row++) sums[row][0] = sums[row][1] = (words){0};
    for (int64_t word = MX_ROW_HEADER; word < length; word++, weights += VECTORS) {
        const words left = weights[0], right = weights[1];
        __builtin_prefetch((const void *)(ahead += at->pace), 0, 2);
        UNROLLED (int row = 0; row < rows; row++) {
            const words each = (words){0} + data[row * length + word];
            sums[row][0] = dot(sums[row][0], each, left);
            sums[row][1] = dot(sums[row][1], each, right);
        }
    }
    UNROLLED (int row = 0; row < rows; row++)
        store_row(at, sums[row], data[row * length], at->tile.result + row * at->tile.stride);
    at->ahead = ahead;
}

static void multiply(const mx_integer_tile *tile) {
    const int64_t passes = mx_divide_up(tile->count, ROWS);
    const int64_t most = mx_divide_up(tile->count, passes);
    cursor at = {
        .tile = *tile,
        .ahead = (uintptr_t)(tile->slice + (MX_SLICE_HEADER + tile->words) * SLICE),
        .pace = (uintptr_t)mx_smaller(mx_divide_up(SLICE * MX_WORD, passes), LINE),
    };
    if (tile->scales) {
        memcpy(at.scales, tile->scales, (size_t)tile->filters * sizeof(float));
        memcpy(at.bias, tile->bias, (size_t)tile->filters * sizeof(float));
    }
    for (int64_t first = 0; first < tile->count; first += most) {
        at.tile.rows = tile->rows + first * (MX_ROW_HEADER + tile->words);
        at.tile.result = tile->result + first * tile->stride;
        UNROLLED (int rows = ROWS; rows > 0; rows--) /* a constant in each call */
            if (rows == mx_smaller(most, tile->count - first)) multiply_rows(rows, &at);
    }
}

const mx_integer_variant VARIANT(mx_integer) = {sizeof(element), SLICE, pack_row, multiply};

/* Copies of small matrices of any type, which gather and scatter a program's tiles. */
#include "core/vectors.h"
#include "functions.h"

/* In pieces of `piece` bytes, of which the last may overlap the one before. */
INLINE void copy_rows(mx_matrix to, mx_matrix from, int64_t rows, int64_t bytes, int64_t piece) {
    for (; rows--; to.data += to.row_stride, from.data += from.row_stride) {
        for (int64_t at = 0; at < bytes - piece; at += piece)
            memcpy(to.data + at, from.data + at, (size_t)piece);
        memcpy(to.data + bytes - piece, from.data + bytes - piece, (size_t)piece);
    }
}

INLINE void fill_rows(mx_matrix to, mx_matrix from, int64_t rows, int64_t columns) {
    for (; rows--; to.data += to.row_stride, from.data += from.row_stride) {
        int32_t bits;
        memcpy(&bits, from.data, sizeof bits);
        const ints lanes = bits + (ints){0};
        for (int64_t at = 0; at < columns - LANES; at += LANES)
            memcpy(to.data + at * to.stride, &lanes, sizeof lanes);
        memcpy(to.data + (columns - LANES) * to.stride, &lanes, sizeof lanes);
    }
}

INLINE void copy_elements(mx_matrix to, mx_matrix from, int64_t rows, int64_t columns,
                          size_t size) {
    for (; rows--; to.data += to.row_stride, from.data += from.row_stride)
#pragma GCC unroll 4
        for (int64_t i = 0; i < columns; i++)
            memcpy(to.data + i * to.stride, from.data + i * from.stride, size);
}

static mx_matrix transposed(mx_matrix x) { return (mx_matrix){x.data, x.stride, x.row_stride}; }

void VARIANT(mx_move_tile)(mx_matrix to, mx_matrix from, int64_t rows, int64_t columns, int size) {
    const int64_t bytes = columns * size;
    if (to.stride == size && from.stride == size && bytes >= 8) {
        if (bytes >= (int64_t)sizeof(floats)) copy_rows(to, from, rows, bytes, sizeof(floats));
        else if (bytes >= 16) copy_rows(to, from, rows, bytes, 16);
        else copy_rows(to, from, rows, bytes, 8);
    } else if (to.stride == size && from.stride == 0 && size == sizeof(float) && columns >= LANES) {
        fill_rows(to, from, rows, columns);
    } else if (columns < rows) {
        VARIANT(mx_move_tile)(transposed(to), transposed(from), columns, rows, size);
    } else {
        switch (size) { /* a constant size compiles to one move */
        case 1: copy_elements(to, from, rows, columns, 1); break;
        case 2: copy_elements(to, from, rows, columns, 2); break;
        case 4: copy_elements(to, from, rows, columns, 4); break;
        case 8: copy_elements(to, from, rows, columns, 8); break;
        default: copy_elements(to, from, rows, columns, (size_t)size);
        }
    }
}

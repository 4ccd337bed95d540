/* What element-wise programs call. */
#ifndef MX_FUNCTIONS_H
#define MX_FUNCTIONS_H

#include <stdint.h>

/* Functions take whole chunks of elements, so none of them has a loop for what is left over. */
enum { MX_CHUNK = 16 };

/* The target may be the very memory of a source whose elements are as wide. */
typedef struct {
    int64_t count;
    char *target;
    const char *sources[3];
    int64_t masks[3]; /* of positions: -1, or MX_CHUNK - 1 for a source of one repeated chunk */
    float alpha, beta;
} mx_call;

typedef void mx_function(const mx_call *call);

typedef struct {
    const char *name;
    mx_function *function;
} mx_named_function;

/* It ends with one that has no name. */
typedef const mx_named_function mx_function_list[];

/* Rows of elements. The strides are in bytes. */
typedef struct {
    char *data;
    int64_t row_stride, stride;
} mx_matrix;

typedef void mx_move(mx_matrix to, mx_matrix from, int64_t rows, int64_t columns, int itemsize);

#endif

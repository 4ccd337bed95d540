/* Gathers and scatters. One routine checks the indices and turns them into byte offsets, which
 * nothing outside the plan can change, and the others move elements by those. */
#ifndef MX_GATHER_H
#define MX_GATHER_H

#include <stdint.h>

#include "core/layout.h"

/* From (count, coordinates) indices of 4 or 8 bytes to `count` offsets. A negative index counts
 * from the end. Returns dnnl_invalid_arguments if any is out of range. */
typedef struct {
    int64_t count;
    int itemsize, coordinates;
    int64_t sizes[MX_MAX_AXES], strides[MX_MAX_AXES]; /* of the axes that they address */
} mx_locate;

int mx_locate_routine(const void *locate, char *const *operands, int threads);

typedef struct {
    int64_t size;
    int64_t stride;        /* in the indexed array, in bytes */
    int64_t offset_stride; /* among the offsets, in elements */
} mx_gather_axis;

/* All but the first are for floats. */
typedef enum {
    MX_SCATTER_ASSIGN,
    MX_SCATTER_ADD,
    MX_SCATTER_MULTIPLY,
    MX_SCATTER_MAX,
    MX_SCATTER_MIN
} mx_scatter_kind;

/* A row-major array of chunks, and where each lies in the indexed array: at its own position by
 * the axes' strides, plus its offset. It has at least one axis, and none is empty. */
typedef struct {
    int ndim;
    mx_scatter_kind kind;
    int64_t chunk; /* bytes */
    mx_gather_axis axes[MX_MAX_AXES];
} mx_gather;

/* Operands: the indexed array, the offsets, the result. */
int mx_gather_routine(const void *gather, char *const *operands, int threads);

/* Operands: the updates, the offsets, the indexed array. Updates apply in order, on one thread. */
int mx_scatter_routine(const void *gather, char *const *operands, int threads);

#endif

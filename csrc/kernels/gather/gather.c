#include "gather.h"

#include <dnnl_types.h>
#include <stdatomic.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "core/simd.h"

typedef struct {
    const mx_locate *locate;
    const char *indices;
    int64_t *offsets;
    atomic_bool *is_refused;
} locating;

/* Unsigned arithmetic lets a wild index wrap, and so the loop needs no branch. */
MX_INLINE bool locate_as(int itemsize, int coordinates, const locating *work, int64_t begin,
                         int64_t end) {
    int64_t *restrict offsets = work->offsets;
    const char *restrict indices = work->indices;
    uint64_t outside = 0;
    for (int axis = 0; axis < coordinates; axis++) {
        const uint64_t size = (uint64_t)work->locate->sizes[axis];
        const uint64_t stride = (uint64_t)work->locate->strides[axis];
        for (int64_t i = begin; i < end; i++) {
            int32_t narrow;
            int64_t index;
            memcpy(itemsize == 4 ? (void *)&narrow : (void *)&index,
                   indices + (i * coordinates + axis) * itemsize, (size_t)itemsize);
            if (itemsize == 4) index = narrow;
            const uint64_t position = (uint64_t)index + (index < 0 ? size : 0);
            outside |= position >= size;
            offsets[i] = (int64_t)((axis ? (uint64_t)offsets[i] : 0) + position * stride);
        }
    }
    return outside;
}

MX_VECTORISED static void locate_tasks(const void *context, int64_t begin, int64_t end) {
    const locating *work = context;
    const int coordinates = work->locate->coordinates;
    const bool is_narrow = work->locate->itemsize == 4;
    const bool is_outside = is_narrow          ? locate_as(4, coordinates, work, begin, end)
                            : coordinates == 1 ? locate_as(8, 1, work, begin, end)
                                               : locate_as(8, coordinates, work, begin, end);
    if (is_outside) atomic_store(work->is_refused, true);
}

int mx_locate_routine(const void *parameters, char *const *operands, int threads) {
    atomic_bool is_refused = false;
    const locating work = {parameters, operands[0], (int64_t *)operands[1], &is_refused};
    mx_parallel(threads, work.locate->count, locate_tasks, &work);
    return is_refused ? dnnl_invalid_arguments : dnnl_success;
}

typedef struct {
    const mx_gather *gather;
    char *indexed, *dense;
    const int64_t *offsets;
    bool scatters;
} moving;

/* A stretch of the last axis. */
typedef struct {
    char *indexed, *dense;
    const int64_t *offsets;
    int64_t count, stride, offset_stride;
} run;

MX_INLINE char *place(run row, int64_t i) {
    return row.indexed + i * row.stride + row.offsets[i * row.offset_stride];
}

MX_INLINE void copy_chunks(bool scatters, run row, size_t chunk) {
    if (scatters)
        for (int64_t i = 0; i < row.count; i++) memcpy(place(row, i), row.dense + i * chunk, chunk);
    else
        for (int64_t i = 0; i < row.count; i++) memcpy(row.dense + i * chunk, place(row, i), chunk);
}

MX_INLINE void combine_chunks(mx_scatter_kind kind, run row, int64_t width) {
    for (int64_t i = 0; i < row.count; i++) {
        float *restrict target = (float *)place(row, i);
        const float *restrict updates = (const float *)row.dense + i * width;
        for (int64_t j = 0; j < width; j++) {
            const float a = target[j], b = updates[j];
            const bool stays = (kind == MX_SCATTER_MAX ? a > b : a < b) || a != a;
            target[j] = kind == MX_SCATTER_ADD        ? a + b
                        : kind == MX_SCATTER_MULTIPLY ? a * b
                        : stays                       ? a
                                                      : b;
        }
    }
}

MX_INLINE void move_run(const moving *work, run row) {
    const int64_t chunk = work->gather->chunk, width = chunk / (int64_t)sizeof(float);
    switch (work->gather->kind) {
    case MX_SCATTER_ADD: combine_chunks(MX_SCATTER_ADD, row, width); return;
    case MX_SCATTER_MULTIPLY: combine_chunks(MX_SCATTER_MULTIPLY, row, width); return;
    case MX_SCATTER_MAX: combine_chunks(MX_SCATTER_MAX, row, width); return;
    case MX_SCATTER_MIN: combine_chunks(MX_SCATTER_MIN, row, width); return;
    case MX_SCATTER_ASSIGN: break;
    }
    switch (chunk) { /* a copy of a known size is one instruction */
    case 1: copy_chunks(work->scatters, row, 1); break;
    case 2: copy_chunks(work->scatters, row, 2); break;
    case 4: copy_chunks(work->scatters, row, 4); break;
    case 8: copy_chunks(work->scatters, row, 8); break;
    case 16: copy_chunks(work->scatters, row, 16); break;
    default: copy_chunks(work->scatters, row, (size_t)chunk);
    }
}

MX_VECTORISED static void move_chunks(const void *context, int64_t begin, int64_t end) {
    const moving *work = context;
    const int last = work->gather->ndim - 1;
    const mx_gather_axis *axes = work->gather->axes;
    int64_t position[MX_MAX_AXES];
    for (int64_t axis = last, rest = begin; axis >= 0; rest /= axes[axis--].size)
        position[axis] = rest % axes[axis].size;

    while (begin < end) {
        run row = {work->indexed,     work->dense + begin * work->gather->chunk,
                   work->offsets,     mx_smaller(axes[last].size - position[last], end - begin),
                   axes[last].stride, axes[last].offset_stride};
        for (int axis = 0; axis <= last; axis++) {
            row.indexed += position[axis] * axes[axis].stride;
            row.offsets += position[axis] * axes[axis].offset_stride;
        }
        move_run(work, row);
        begin += row.count, position[last] = 0;
        for (int axis = last - 1; axis >= 0 && ++position[axis] == axes[axis].size; axis--)
            position[axis] = 0;
    }
}

static int move(const moving *work, int threads) {
    int64_t count = 1;
    for (int axis = 0; axis < work->gather->ndim; axis++) count *= work->gather->axes[axis].size;
    mx_parallel(threads, count, move_chunks, work);
    return dnnl_success;
}

int mx_gather_routine(const void *gather, char *const *operands, int threads) {
    const moving work = {gather, operands[0], operands[2], (int64_t *)operands[1], false};
    return move(&work, threads);
}

int mx_scatter_routine(const void *gather, char *const *operands, int threads) {
    (void)threads; /* two updates may meet in one place */
    return move(&(moving){gather, operands[2], operands[0], (int64_t *)operands[1], true}, 1);
}

#include "remap.h"

#include <string.h>

#include "parallel.h"

void mx_remap_prepare(mx_remap *remap) {
    const int64_t *offsets = remap->offsets[remap->ndim - 1];
    int64_t length = remap->shape[remap->ndim - 1];
    remap->run_begin = remap->run_end = 0;
    for (int64_t begin = 0, end; begin < length; begin = end) {
        end = begin + 1;
        if (offsets[begin] < 0) continue;
        while (end < length && offsets[end] == offsets[end - 1] + remap->chunk) end++;
        if (end - begin > remap->run_end - remap->run_begin)
            remap->run_begin = begin, remap->run_end = end;
    }
}

static void fill(const mx_remap *remap, char *target, int64_t bytes) {
    memcpy(target, remap->fill, (size_t)remap->itemsize);
    for (int64_t done = remap->itemsize; done < bytes; done *= 2)
        memcpy(target + done, target, (size_t)(done < bytes - done ? done : bytes - done));
}

/* Inlined with a constant `chunk`, the copy becomes one move. */
static inline void pick(const mx_remap *remap, const char *source, char *row, int64_t begin,
                        int64_t end, int64_t chunk) {
    const int64_t *offsets = remap->offsets[remap->ndim - 1];
    for (int64_t i = begin; i < end; i++) {
        if (offsets[i] < 0)
            fill(remap, row + i * chunk, chunk);
        else
            memcpy(row + i * chunk, source + offsets[i], (size_t)chunk);
    }
}

static void pick_any(const mx_remap *remap, const char *source, char *row, int64_t begin,
                     int64_t end) {
    if (remap->chunk == 4)
        pick(remap, source, row, begin, end, 4);
    else
        pick(remap, source, row, begin, end, remap->chunk);
}

typedef struct {
    const mx_remap *remap;
    const char *source;
    char *target;
} job;

static void remap_rows(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_remap *remap = work->remap;
    const int last = remap->ndim - 1;
    const int64_t length = remap->shape[last], row_bytes = length * remap->chunk;

    int64_t index[MX_MAX_AXES], rest = begin, previous = -1;
    for (int axis = last - 1; axis >= 0; axis--) {
        index[axis] = rest % remap->shape[axis];
        rest /= remap->shape[axis];
    }
    for (int64_t number = begin; number < end; number++) {
        char *row = work->target + number * row_bytes;
        int64_t offset = 0;
        for (int axis = 0; axis < last && offset >= 0; axis++) {
            int64_t part = remap->offsets[axis][index[axis]];
            offset = part < 0 ? -1 : offset + part;
        }
        if (offset < 0) {
            fill(remap, row, row_bytes);
        } else if (offset == previous) {
            memcpy(row, row - row_bytes, (size_t)row_bytes);
        } else {
            const char *source = work->source + offset;
            pick_any(remap, source, row, 0, remap->run_begin);
            if (remap->run_end > remap->run_begin)
                memcpy(row + remap->run_begin * remap->chunk,
                       source + remap->offsets[last][remap->run_begin],
                       (size_t)((remap->run_end - remap->run_begin) * remap->chunk));
            pick_any(remap, source, row, remap->run_end, length);
        }
        previous = offset;
        for (int axis = last - 1; axis >= 0 && ++index[axis] == remap->shape[axis]; axis--)
            index[axis] = 0;
    }
}

int mx_remap_routine(const void *parameters, char *const *operands, int threads) {
    const mx_remap *remap = parameters;
    int64_t rows = 1;
    for (int axis = 0; axis < remap->ndim - 1; axis++) rows *= remap->shape[axis];
    mx_parallel(threads, rows, remap_rows, &(job){remap, operands[0], operands[1]});
    return 0;
}

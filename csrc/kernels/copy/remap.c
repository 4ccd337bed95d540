#include "remap.h"

#include <string.h>

#include "core/counting.h"
#include "core/parallel.h"

enum { WINDOW = 4096, CACHED_BYTES = 16 << 10, WORTH_DOUBLING = 64, FEW = 8 };

/* The run that holds `*cell`, which becomes a cell of that run. */
static inline const mx_run *find_run(const mx_remap_axis *axis, int64_t *cell) {
    const mx_run *run = axis->runs;
    if (*cell >= axis->period) *cell %= axis->period;
    while (*cell >= run->length) *cell -= run++->length;
    return run;
}

static void divide(const mx_run *run, int64_t first, int64_t count, int64_t *positions) {
    const int64_t divisor = run->divisor, gap = run->kind == MX_RUN_SPARSE ? -1 : 0;
    const int64_t part = (run->step % divisor + divisor) % divisor;
    const int64_t whole = (run->step - part) / divisor;
    const __int128 dividend = run->start + (__int128)first * run->step;
    int64_t quotient = (int64_t)(dividend / divisor), remainder = (int64_t)(dividend % divisor);
    for (int64_t i = 0; i < count; i++) {
        positions[i] = remainder ? quotient | gap : quotient;
        const bool carries = (remainder += part) >= divisor;
        quotient += whole + carries, remainder -= carries ? divisor : 0;
    }
}

static int64_t round_cell(const mx_remap_axis *axis, const mx_run *run, int64_t cell) {
    const float x = (float)mx_coordinate(&run->coordinates, cell) + run->bias;
    return mx_clamp_cell(run->rounds_up ? -mx_floor(-x) : mx_floor(x), axis->source_size);
}

static bool is_strided(const mx_run *run) {
    return (run->kind == MX_RUN_LINEAR || run->kind == MX_RUN_SPARSE) && run->divisor == 1;
}

static inline int64_t position_of(const mx_remap_axis *axis, int64_t cell) {
    const mx_run *run = find_run(axis, &cell);
    if (is_strided(run)) return run->start + cell * run->step;
    if (run->kind == MX_RUN_LISTED) return run->list[cell];
    if (run->kind == MX_RUN_ROUNDED) return round_cell(axis, run, cell);
    const __int128 dividend = run->start + (__int128)cell * run->step;
    const int64_t quotient = (int64_t)(dividend / run->divisor);
    return run->kind == MX_RUN_SPARSE && (__int128)quotient * run->divisor != dividend ? -1
                                                                                       : quotient;
}

/* Some positions of the last axis. Rows no longer than this work them out once between them. */
typedef struct {
    const mx_run *run;
    int64_t first, count, positions[WINDOW];
} window;

static const int64_t *positions_of(const mx_remap_axis *axis, const mx_run *run, int64_t first,
                                   int64_t count, window *known) {
    if (run->kind == MX_RUN_LISTED) return run->list + first;
    if (known->run == run && known->first == first && known->count >= count)
        return known->positions;
    known->run = run, known->first = first, known->count = count;
    if (run->kind == MX_RUN_ROUNDED)
        for (int64_t i = 0; i < count; i++) known->positions[i] = round_cell(axis, run, first + i);
    else
        divide(run, first, count, known->positions);
    return known->positions;
}

/* Extends the first `done` bytes to `bytes`, by copies of a stretch that stays in the cache. */
static void repeat(char *target, int64_t done, int64_t bytes) {
    for (int64_t stretch = done; done < bytes;) {
        memcpy(target + done, target, (size_t)mx_smaller(stretch, bytes - done));
        done += stretch;
        if (stretch < CACHED_BYTES) stretch = done;
    }
}

/* Inlined with a constant `chunk`, each copy becomes one move. */
static inline void stride_by(char *target, const char *source, int64_t stride, int64_t count,
                             int64_t chunk) {
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * chunk, source + i * stride, (size_t)chunk);
}

static void copy_many(char *target, const char *source, int64_t stride, int64_t count,
                      int64_t chunk) {
    const int64_t copied = stride == 0 ? mx_smaller(count, WORTH_DOUBLING) : count;
    if (chunk == 4)
        stride_by(target, source, stride, copied, 4);
    else if (chunk == 1)
        stride_by(target, source, stride, copied, 1);
    else
        stride_by(target, source, stride, copied, chunk);
    if (copied < count) repeat(target, copied * chunk, count * chunk);
}

/* A short row is padded by a few cells, which a call would cost more than. */
__attribute__((always_inline)) static inline void
copy_strided(char *target, const char *source, int64_t stride, int64_t count, int64_t chunk) {
    if (chunk == 4 && count <= FEW) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < FEW && i < count; i++)
            memcpy(target + i * 4, source + i * stride, 4);
    } else if (stride == chunk) {
        memcpy(target, source, (size_t)(count * chunk));
    } else {
        copy_many(target, source, stride, count, chunk);
    }
}

static inline void fill(const mx_remap *remap, char *target, int64_t chunks) {
    const int64_t count = chunks * (remap->chunk >> __builtin_ctzll((uint64_t)remap->itemsize));
    copy_strided(target, remap->fill, 0, count, remap->itemsize);
}

static inline void pick_by(const mx_remap *remap, char *target, const char *source,
                           const int64_t *positions, int64_t count, int64_t chunk) {
    const int64_t stride = remap->axes[remap->ndim - 1].source_stride;
    const char *filling = chunk == remap->itemsize ? remap->fill : NULL;
    for (int64_t i = 0; i < count; i++, target += chunk) {
        if (positions[i] >= 0)
            memcpy(target, source + positions[i] * stride, (size_t)chunk);
        else if (filling)
            memcpy(target, filling, (size_t)chunk);
        else
            fill(remap, target, 1);
    }
}

__attribute__((always_inline)) static inline void copy_run(const mx_remap *remap, char *target,
                                                           const char *source, const mx_run *run,
                                                           int64_t first, int64_t count,
                                                           window *known) {
    const mx_remap_axis *axis = &remap->axes[remap->ndim - 1];
    const int64_t chunk = remap->chunk, stride = axis->source_stride;
    if (is_strided(run) && run->start < 0) {
        fill(remap, target, count);
    } else if (is_strided(run)) {
        source += (run->start + first * run->step) * stride;
        copy_strided(target, source, run->step * stride, count, chunk);
    } else {
        for (int64_t done = 0; done < count; done += WINDOW) {
            const int64_t part = mx_smaller(count - done, WINDOW);
            const int64_t *positions = positions_of(axis, run, first + done, part, known);
            if (chunk == 4)
                pick_by(remap, target + done * 4, source, positions, part, 4);
            else
                pick_by(remap, target + done * chunk, source, positions, part, chunk);
        }
    }
}

/* `count` cells of the last axis, from `first` on. */
static void copy_row(const mx_remap *remap, char *target, const char *source, int64_t first,
                     int64_t count, window *known) {
    const mx_remap_axis *axis = &remap->axes[remap->ndim - 1];
    const int64_t distinct = mx_smaller(count, axis->period);
    const int64_t chunk = remap->chunk;
    const mx_run *run = find_run(axis, &first);
    for (int64_t done = 0, part; done < distinct; done += part, first = 0) {
        part = mx_smaller(run->length - first, distinct - done);
        copy_run(remap, target + done * chunk, source, run, first, part, known);
        if (++run == axis->runs + axis->run_count) run = axis->runs;
    }
    if (distinct < count) repeat(target, distinct * chunk, count * chunk);
}

typedef struct {
    const mx_remap *remap;
    const char *source;
    char *target;
} job;

/* Threads share out chunks, not rows, as there may be just one long row. */
static void remap_chunks(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    const mx_remap *remap = work->remap;
    const mx_remap_axis *axes = remap->axes;
    const int last = remap->ndim - 1;
    const int64_t length = axes[last].length, row_bytes = length * remap->chunk;
    window known;
    known.run = NULL;

    int64_t index[MX_MAX_AXES], rest = begin;
    for (int axis = last; axis >= 0; rest /= axes[axis--].length)
        index[axis] = rest % axes[axis].length;

    int64_t offsets[MX_MAX_AXES] = {0}; /* what the axes before each one add up to, or -1 */
    int64_t first = index[last], previous = -1;
    for (int changed = 0; begin < end; first = 0) {
        for (int axis = changed; axis < last; axis++) {
            const int64_t position = offsets[axis] < 0 ? -1 : position_of(&axes[axis], index[axis]);
            offsets[axis + 1] =
                position < 0 ? -1 : offsets[axis] + position * axes[axis].source_stride;
        }
        const int64_t count = mx_smaller(length - first, end - begin), offset = offsets[last];
        char *target = work->target + begin * remap->chunk;
        if (offset < 0)
            fill(remap, target, count);
        else if (offset == previous)
            memcpy(target, target - row_bytes, (size_t)(count * remap->chunk));
        else
            copy_row(remap, target, work->source + offset, first, count, &known);
        previous = first == 0 ? offset : -1;
        begin += count;
        changed = last - 1;
        while (changed >= 0 && ++index[changed] == axes[changed].length) index[changed--] = 0;
    }
}

int mx_remap_routine(const void *parameters, char *const *operands, int threads) {
    const mx_remap *remap = parameters;
    int64_t chunks = 1;
    for (int axis = 0; axis < remap->ndim; axis++) chunks *= remap->axes[axis].length;
    mx_parallel(threads, chunks, remap_chunks, &(job){remap, operands[0], operands[1]});
    return 0;
}

#include "pieces.h"

#include <stdatomic.h>

#include "parallel.h"

typedef struct {
    const mx_pieces *pieces;
    char *const *operands;
    atomic_int *status;
} job;

static dnnl_status_t run_worker(const job *work, int64_t worker) {
    const mx_pieces *pieces = work->pieces;
    const int scratch = pieces->operand_count - 1;
    mx_runner *runners[MX_MOST_PIECE_PROGRAMS] = {NULL};
    char *slots[MX_MOST_PIECE_OPERANDS];
    slots[scratch] = work->operands[scratch] + worker * pieces->scratch_bytes;

    /* A fixed share keeps a thread on the rows that it wrote in the step before. */
    int64_t piece = pieces->count * worker / pieces->workers;
    int64_t end = pieces->count * (worker + 1) / pieces->workers;
    dnnl_status_t status = dnnl_success;
    for (; piece < end && status == dnnl_success; piece++) {
        const int64_t *row = pieces->table + piece * pieces->operand_count;
        mx_runner **runner = &runners[row[0]];
        if (!*runner) status = mx_runner_create(pieces->programs[row[0]], pieces->engine, runner);
        for (int i = 0; i < scratch; i++) slots[i] = work->operands[i] + row[1 + i];
        if (status == dnnl_success) status = mx_replay(*runner, slots, &(int){0}, 0, NULL);
    }
    for (int i = 0; i < pieces->program_count; i++) mx_runner_destroy(runners[i]);
    return status;
}

static void run_workers(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    for (int64_t worker = begin; worker < end; worker++) {
        dnnl_status_t status = run_worker(work, worker);
        if (status != dnnl_success) atomic_store(work->status, (int)status);
    }
}

int mx_pieces_routine(const void *parameters, char *const *operands, int threads) {
    const mx_pieces *pieces = parameters;
    atomic_int status = dnnl_success;
    mx_parallel(threads, pieces->workers, run_workers, &(job){pieces, operands, &status});
    return atomic_load(&status);
}

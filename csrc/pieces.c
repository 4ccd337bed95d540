#include "pieces.h"

#include "parallel.h"

typedef struct {
    const mx_pieces *pieces;
    char *const *operands;
} job;

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_pieces *pieces = work->pieces;
    const int scratch = pieces->operand_count - 1;
    mx_runner *runners[MX_MOST_PIECE_PROGRAMS] = {NULL};
    char *slots[MX_MOST_PIECE_OPERANDS];
    slots[scratch] = work->operands[scratch] + worker * pieces->scratch_bytes;

    dnnl_status_t status = dnnl_success;
    for (int64_t piece; status == dnnl_success && (piece = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t *row = pieces->table + piece * pieces->operand_count;
        mx_runner **runner = &runners[row[0]];
        if (!*runner) status = mx_runner_create(pieces->programs[row[0]], pieces->engine, runner);
        for (int i = 0; i < scratch; i++) slots[i] = work->operands[i] + row[1 + i];
        if (status == dnnl_success) status = mx_replay(*runner, slots, &(int){0}, 0, NULL);
    }
    for (int i = 0; i < pieces->program_count; i++) mx_runner_destroy(runners[i]);
    return (int)status;
}

int mx_pieces_routine(const void *parameters, char *const *operands, int threads) {
    const mx_pieces *pieces = parameters;
    job work = {pieces, operands};
    return mx_share_tasks(threads, pieces->workers, pieces->count, run_worker, &work);
}

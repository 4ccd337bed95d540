#include "tiles.h"

#include "parallel.h"

typedef struct {
    const mx_tile_loop *loop;
    char *const *operands;
} job;

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_tile_loop *loop = work->loop;
    const int scratch = loop->operand_count - 1;
    mx_runner *runners[MX_MOST_TILE_PROGRAMS] = {NULL};
    char *slots[MX_MOST_TILE_OPERANDS];
    slots[scratch] = work->operands[scratch] + worker * loop->scratch_bytes;

    dnnl_status_t status = dnnl_success;
    for (int64_t tile; status == dnnl_success && (tile = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t *row = loop->table + tile * loop->operand_count;
        mx_runner **runner = &runners[row[0]];
        if (!*runner) status = mx_runner_create(loop->programs[row[0]], loop->engine, runner);
        for (int i = 0; i < scratch; i++) slots[i] = work->operands[i] + row[1 + i];
        if (status == dnnl_success) status = mx_replay(*runner, slots, &(int){0}, 0, NULL);
    }
    for (int i = 0; i < loop->program_count; i++) mx_runner_destroy(runners[i]);
    return (int)status;
}

int mx_tile_loop_routine(const void *parameters, char *const *operands, int threads) {
    const mx_tile_loop *loop = parameters;
    job work = {loop, operands};
    return mx_share_tasks(threads, loop->workers, loop->count, run_worker, &work);
}

#include "attention.h"

#include <dnnl.h>

#include "core/counting.h"
#include "core/parallel.h"
#include "kernels/gemm/gemm.h"

int64_t mx_attention_worker_bytes(const mx_attention *attention) {
    const int64_t rows = attention->depth + attention->value_depth + 2 * MX_ATTENTION_KEYS;
    return rows * MX_ATTENTION_QUERIES * (int64_t)sizeof(float);
}

typedef struct {
    const mx_attention *attention;
    char *const *operands;
    int64_t vectors, blocks; /* of one head's queries */
} job;

static float *head_of(char *array, mx_head_strides strides, int64_t sample, int64_t head) {
    return (float *)array + sample * strides.batch + head * strides.head;
}

static int run_worker(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    const mx_attention *attention = work->attention;
    char *const *inputs = work->operands, *const *outputs = inputs + 3 + attention->has_mask;
    float *scratch = (float *)(outputs[1] + worker * mx_attention_worker_bytes(attention));
    const int64_t lanes = mx_lanes(attention->instructions);
    for (int64_t task; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t block = task % work->blocks, head = task / work->blocks % attention->heads;
        const int64_t sample = task / work->blocks / attention->heads;
        const int64_t first = block * work->vectors / work->blocks * lanes;
        const int64_t end = (block + 1) * work->vectors / work->blocks * lanes;
        const mx_queries queries = {
            .q = head_of(inputs[0], attention->q, sample, head),
            .k = head_of(inputs[1], attention->k, sample, head / attention->group),
            .v = head_of(inputs[2], attention->v, sample, head / attention->group),
            .mask = attention->has_mask ? head_of(inputs[3], attention->mask, sample, head) : NULL,
            .result = head_of(outputs[0], attention->result, sample, head),
            .first = first,
            .count = mx_smaller(end, attention->queries) - first,
        };
        MX_CHOOSE(mx_attend, attention->instructions)(attention, &queries, scratch);
    }
    return dnnl_success;
}

int mx_attention_routine(const void *parameters, char *const *operands, int threads) {
    const mx_attention *attention = parameters;
    const int64_t vectors = mx_divide_up(attention->queries, mx_lanes(attention->instructions));
    const job work = {attention, operands, vectors,
                      mx_divide_up(vectors, mx_tile_vectors(attention->instructions))};
    const int64_t tasks = attention->batch * attention->heads * work.blocks;
    return mx_share_tasks(threads, attention->workers, tasks, run_worker, &work);
}

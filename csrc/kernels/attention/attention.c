#include "attention.h"

#include <dnnl.h>

#include "core/counting.h"
#include "core/parallel.h"

/* Gives the floats of all parts. They are only counted if `memory` is NULL. */
static int64_t divide_scratch(const mx_attention *attention, float *memory,
                              mx_attention_scratch *parts) {
    const int64_t width = MX_ATTENTION_QUERIES, block = MX_ATTENTION_KEYS, depth = attention->depth,
                  value_depth = attention->value_depth;
    const int64_t keys = mx_attention_copies(attention) ? attention->keys : 0,
                  words = mx_copied_words(attention, depth);
    const int64_t sizes[] = {
        (depth + 1) * width,
        value_depth * width,
        block * width,
        mx_larger(mx_larger(block, words) * width, value_depth * block),
        keys * words,
        mx_divide_up(keys, block) * value_depth * mx_copied_words(attention, block),
    };
    float **places[] = {&parts->q, &parts->y, &parts->scores, &parts->spare, &parts->k, &parts->v};
    int64_t total = 0;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; total += mx_round_up(sizes[i++], 16))
        if (memory) *places[i] = memory + total;
    return total;
}

int64_t mx_attention_worker_bytes(const mx_attention *attention) {
    return divide_scratch(attention, NULL, &(mx_attention_scratch){0}) * (int64_t)sizeof(float);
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
    mx_attention_scratch scratch;
    divide_scratch(attention, (float *)(outputs[1] + worker * mx_attention_worker_bytes(attention)),
                   &scratch);
    const int64_t lanes = mx_lanes(attention->instructions);
    for (int64_t task, known = -1; (task = mx_next_task(tasks, worker)) >= 0;) {
        const int64_t block = task % work->blocks, head = task / work->blocks % attention->heads;
        const int64_t sample = task / work->blocks / attention->heads;
        const int64_t first = block * work->vectors / work->blocks * lanes;
        const int64_t end = (block + 1) * work->vectors / work->blocks * lanes;
        const int64_t shared = task / work->blocks / attention->group;
        const mx_queries queries = {
            .q = head_of(inputs[0], attention->q, sample, head),
            .k = head_of(inputs[1], attention->k, sample, head / attention->group),
            .v = head_of(inputs[2], attention->v, sample, head / attention->group),
            .mask = attention->has_mask ? head_of(inputs[3], attention->mask, sample, head) : NULL,
            .result = head_of(outputs[0], attention->result, sample, head),
            .first = first,
            .count = mx_smaller(end, attention->queries) - first,
            .has_new_keys = shared != known,
        };
        known = shared;
        MX_CHOOSE(mx_attend, attention->instructions)(attention, &queries, &scratch);
    }
    return dnnl_success;
}

int mx_attention_routine(const void *parameters, char *const *operands, int threads) {
    const mx_attention *attention = parameters;
    const int64_t vectors = mx_divide_up(attention->queries, mx_lanes(attention->instructions));
    const job work = {
        attention, operands, vectors,
        mx_divide_up(vectors, mx_tile_vectors(attention->instructions, attention->product))};
    const int64_t tasks = attention->batch * attention->heads * work.blocks;
    return mx_share_tasks(threads, attention->workers, tasks, run_worker, &work);
}

#include "optimizer.h"

#include "core/counting.h"
#include "core/parallel.h"
#include "core/vectors.h"

enum { TASK_FLOATS = 1 << 15 };

typedef struct {
    const mx_parameter *parameters;
    mx_update_rule rule;
    /* Works on a stretch of one parameter, and returns 0 unless that fails. */
    int (*visit)(const mx_update_rule *rule, mx_parameter stretch);
} job;

static int64_t tasks_of(const mx_parameter *p) { return mx_divide_up(p->count, TASK_FLOATS); }

static mx_parameter stretch_of(const mx_parameter *p, int64_t task) {
    while (task >= tasks_of(p)) task -= tasks_of(p++);
    const int64_t at = task * TASK_FLOATS, rest = p->count - at;
    return (mx_parameter){p->values + at, p->gradient + at, p->first ? p->first + at : NULL,
                          p->second ? p->second + at : NULL, mx_smaller(rest, TASK_FLOATS)};
}

static int work_on(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    int status = 0;
    for (int64_t task; !status && (task = mx_next_task(tasks, worker)) >= 0;)
        status = work->visit(&work->rule, stretch_of(work->parameters, task));
    return status;
}

static int run(job work, int64_t count, int threads) {
    int64_t tasks = 0;
    for (int64_t i = 0; i < count; i++) tasks += tasks_of(&work.parameters[i]);
    return mx_share_tasks(threads, threads, tasks, work_on, &work);
}

static int check_stretch(const mx_update_rule *rule, mx_parameter p) {
    (void)rule;
    ints is_bad = {0};
    int64_t i = 0;
    for (; i + LANES <= p.count; i += LANES)
        is_bad |= ~(magnitude(load(p.gradient + i)) < INFINITY);
    is_bad |= ~(magnitude(load_part(p.gradient + i, p.count - i)) < INFINITY);
    return sum_of_lanes(choose(is_bad, splat(1), splat(0))) > 0;
}

INLINE void update_vector(mx_update_rule rule, mx_parameter p, int64_t at, int64_t width) {
    const floats values = load_part(p.values + at, width), g = load_part(p.gradient + at, width);
    floats step = (float)rule.decay * values;
    if (p.second) {
        floats m = load_part(p.first + at, width), v = load_part(p.second + at, width);
        m += (float)(1 - rule.beta1) * (g - m);
        v = (float)rule.beta2 * v + (float)(1 - rule.beta2) * g * g;
        store_part(p.first + at, m, width), store_part(p.second + at, v, width);
        step += (float)rule.rate * m / (square_root(v) + (float)rule.eps);
    } else {
        step += g;
        if (p.first) {
            step += (float)rule.beta1 * load_part(p.first + at, width);
            store_part(p.first + at, step, width);
        }
        step *= (float)rule.rate;
    }
    store_part(p.values + at, values - step, width);
}

static int update_stretch(const mx_update_rule *shared, mx_parameter p) {
    const mx_update_rule rule = *shared;
    int64_t at = 0;
    for (; at + LANES <= p.count; at += LANES) update_vector(rule, p, at, LANES);
    if (at < p.count) update_vector(rule, p, at, p.count - at);
    return 0;
}

static bool are_finite(const mx_parameter *parameters, int64_t count, int threads) {
    return !run((job){.parameters = parameters, .visit = check_stretch}, count, threads);
}

static void update(mx_update_rule rule, const mx_parameter *parameters, int64_t count,
                   int threads) {
    /* The moments of a weight that gets no gradient decay into denormals, which are slow. */
    const bool was_flushing = mx_flushes_denormals();
    mx_flush_denormals(threads, true);
    run((job){parameters, rule, update_stretch}, count, threads);
    mx_flush_denormals(threads, was_flushing);
}

const mx_optimizer VARIANT(mx_optimizer_kernels) = {are_finite, update};

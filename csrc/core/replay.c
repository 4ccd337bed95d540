#define _POSIX_C_SOURCE 200809L
#include "replay.h"

#include <stdlib.h>
#include <time.h>

#include "contention.h"
#include "openmp.h"
#include "parallel.h"

struct mx_runner {
    const mx_program *program;
    int operand_count; /* a copy, as the program may be freed first */
    int team;
    bool is_brief; /* too much so to be worth a system call that looks for stalls */
    dnnl_stream_t stream;
    dnnl_exec_arg_t *arguments;
    char **addresses;
};

static dnnl_status_t create_handles(mx_runner *runner, dnnl_engine_t engine) {
    size_t count = (size_t)runner->program->operand_count + 1;
    runner->arguments = calloc(count, sizeof *runner->arguments);
    runner->addresses = calloc(count, sizeof *runner->addresses);
    if (!runner->arguments || !runner->addresses) return dnnl_out_of_memory;
    runner->operand_count = runner->program->operand_count;

    dnnl_status_t status = dnnl_stream_create(&runner->stream, engine, dnnl_stream_default_flags);
    for (int i = 0; i < runner->operand_count && status == dnnl_success; i++) {
        const mx_operand *operand = &runner->program->operands[i];
        runner->arguments[i].arg = operand->role;
        if (operand->desc)
            status = dnnl_memory_create(&runner->arguments[i].memory, operand->desc, engine,
                                        DNNL_MEMORY_NONE);
    }
    return status;
}

static int most_threads(const mx_program *program) {
    int most = 1;
    for (int i = 0; i < program->step_count; i++)
        if (program->steps[i].threads > most) most = program->steps[i].threads;
    return most;
}

dnnl_status_t mx_runner_create(const mx_program *program, dnnl_engine_t engine,
                               mx_runner **runner) {
    *runner = calloc(1, sizeof **runner);
    if (!*runner) return dnnl_out_of_memory;
    (*runner)->program = program;
    (*runner)->team = most_threads(program);
    dnnl_status_t status = create_handles(*runner, engine);
    if (status != dnnl_success) {
        mx_runner_destroy(*runner);
        *runner = NULL;
    }
    return status;
}

void mx_runner_destroy(mx_runner *runner) {
    if (!runner) return;
    for (int i = 0; i < runner->operand_count; i++)
        if (runner->arguments[i].memory) dnnl_memory_destroy(runner->arguments[i].memory);
    if (runner->stream) dnnl_stream_destroy(runner->stream);
    free(runner->arguments);
    free(runner->addresses);
    free(runner);
}

static dnnl_status_t run_step(mx_runner *runner, const mx_step *step, char *const *slots,
                              int threads) {
    const mx_operand *operands = runner->program->operands + step->first_operand;
    dnnl_exec_arg_t *arguments = runner->arguments + step->first_operand;
    char **addresses = runner->addresses + step->first_operand;

    for (int i = 0; i < step->operand_count; i++) {
        char *address = slots[operands[i].slot] + operands[i].offset;
        if (step->primitive && address != addresses[i]) {
            dnnl_status_t status = dnnl_memory_set_data_handle(arguments[i].memory, address);
            if (status != dnnl_success) return status;
        }
        addresses[i] = address;
    }
    if (step->routine) return (dnnl_status_t)step->routine(step->parameters, addresses, threads);
    /* An OpenMP stream is synchronous, so there is nothing to wait for. */
    return dnnl_primitive_execute(step->primitive, runner->stream, step->operand_count, arguments);
}

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static const double BRIEF = 50e-6, WATCHED_STRETCH = 1e-3;
static _Thread_local mx_contention contention; /* each caller has a team of its own */

/* The stretch of time in which stalls are being counted. */
typedef struct {
    double start, running;
    bool had_team;
} stretch;

static stretch next_stretch(stretch last, int team, double now) {
    const double running = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    if (last.had_team)
        mx_note_progress(&contention, team, now, now - last.start, running - last.running);
    return (stretch){now, running, false};
}

dnnl_status_t mx_replay(mx_runner *runner, char *const *slots, int *next, double patience,
                        double *seconds) {
    const mx_program *program = runner->program;
    const int callers_threads = omp_get_max_threads();
    const bool callers_dynamic = omp_get_dynamic();
    const bool timed = seconds || patience > 0 || runner->team > 1;
    const bool watches = runner->team > 1 && !runner->is_brief;
    const double start = timed ? seconds_on(CLOCK_MONOTONIC) : 0;
    double latest = start;
    stretch watched = watches ? next_stretch((stretch){0}, 0, start) : (stretch){0};
    const int first = *next;
    int threads = callers_threads, flushing_threads = 0;
    dnnl_status_t status = dnnl_success;

    /* A primitive has divided its work among an exact number of threads. Our routines give the same
     * results on fewer. */
    if (callers_dynamic) omp_set_dynamic(false);
    const bool callers_flushing = mx_flushes_denormals();

    while (*next < program->step_count && (patience <= 0 || latest - start < patience)) {
        const mx_step *step = &program->steps[*next];
        if (!step->primitive && !step->routine) break;
        int team = step->threads;
        if (step->routine && team > 1) team = mx_granted_threads(&contention, team, latest);
        if (step->threads != threads) omp_set_num_threads(threads = step->threads);
        if (program->flushes_denormals && team > flushing_threads)
            mx_flush_denormals(flushing_threads = team, true);
        status = run_step(runner, step, slots, team);
        if (status != dnnl_success) break;
        if (timed) {
            double finished = seconds_on(CLOCK_MONOTONIC);
            if (seconds) seconds[*next] = finished - latest;
            latest = finished;
        }
        watched.had_team |= team > 1;
        if (watches && latest - watched.start > WATCHED_STRETCH)
            watched = next_stretch(watched, runner->team, latest);
        ++*next;
    }

    if (flushing_threads) mx_flush_denormals(flushing_threads, callers_flushing);
    if (watches && watched.had_team)
        next_stretch(watched, runner->team, seconds_on(CLOCK_MONOTONIC));
    runner->is_brief = first == 0 && *next == program->step_count && latest - start < BRIEF;
    if (callers_dynamic) omp_set_dynamic(true);
    if (threads != callers_threads) omp_set_num_threads(callers_threads);
    return status;
}

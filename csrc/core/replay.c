#define _POSIX_C_SOURCE 200809L
#include "replay.h"

#include <stdlib.h>
#include <time.h>

#include "openmp.h"
#include "parallel.h"

struct mx_runner {
    const mx_program *program;
    int operand_count; /* a copy, as the program may be freed first */
    int team;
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

static dnnl_status_t run_step(mx_runner *runner, const mx_step *step, char *const *slots) {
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
    if (step->routine)
        return (dnnl_status_t)step->routine(step->parameters, addresses, step->threads);
    /* An OpenMP stream is synchronous, so there is nothing to wait for. */
    return dnnl_primitive_execute(step->primitive, runner->stream, step->operand_count, arguments);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

dnnl_status_t mx_replay(mx_runner *runner, char *const *slots, int *next, double patience,
                        double *seconds) {
    const mx_program *program = runner->program;
    const int callers_threads = omp_get_max_threads();
    const bool callers_dynamic = omp_get_dynamic();
    const bool timed = seconds || patience > 0;
    const double start = timed ? now() : 0;
    double latest = start;
    int threads = callers_threads;
    dnnl_status_t status = dnnl_success;

    /* A primitive has divided its work among an exact number of threads. */
    if (callers_dynamic) omp_set_dynamic(false);
    const bool callers_flushing = mx_flushes_denormals();
    if (program->flushes_denormals) mx_flush_denormals(runner->team, true);

    while (*next < program->step_count && (patience <= 0 || latest - start < patience)) {
        const mx_step *step = &program->steps[*next];
        if (!step->primitive && !step->routine) break;
        if (step->threads != threads) omp_set_num_threads(threads = step->threads);
        status = run_step(runner, step, slots);
        if (status != dnnl_success) break;
        if (timed) {
            double finished = now();
            if (seconds) seconds[*next] = finished - latest;
            latest = finished;
        }
        ++*next;
    }

    if (program->flushes_denormals) mx_flush_denormals(runner->team, callers_flushing);
    if (callers_dynamic) omp_set_dynamic(true);
    if (threads != callers_threads) omp_set_num_threads(callers_threads);
    return status;
}

/* Replay: runs a fixed list of steps over memory that each call supplies. */
#ifndef MX_REPLAY_H
#define MX_REPLAY_H

#include <dnnl.h>
#include <stdbool.h>
#include <stddef.h>

/* One of our own kernels. Returns a dnnl_status_t. */
typedef int (*mx_routine)(const void *parameters, char *const *operands, int threads);

typedef struct {
    int role; /* oneDNN's name for the argument */
    int slot;
    size_t offset;
    const_dnnl_memory_desc_t desc; /* NULL unless the step is a primitive */
} mx_operand;

/* A step with neither primitive nor routine belongs to the caller. */
typedef struct {
    const_dnnl_primitive_t primitive;
    mx_routine routine;
    const void *parameters;
    int threads;
    int first_operand, operand_count;
} mx_step;

/* Never changes, so any number of threads may replay it at once. */
typedef struct {
    int step_count, operand_count;
    mx_step *steps;
    mx_operand *operands;
    bool flushes_denormals; /* they count as zero, since many CPUs take 100 times longer on them */
} mx_program;

/* The stream and memory objects of one running call. */
typedef struct mx_runner mx_runner;

dnnl_status_t mx_runner_create(const mx_program *program, dnnl_engine_t engine, mx_runner **runner);
void mx_runner_destroy(mx_runner *runner);

/* Runs from step `*next` and advances it: to the end, to a step that belongs to
 * the caller, to one that fails, or until `patience` seconds have passed (0 for
 * no limit). `seconds`, if given, receives each step's time. OpenMP's settings and
 * the treatment of denormals are left as they were. */
dnnl_status_t mx_replay(mx_runner *runner, char *const *slots, int *next, double patience,
                        double *seconds);

#endif

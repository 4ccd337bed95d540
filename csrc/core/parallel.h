/* A parallel loop on oneDNN's pool of threads. */
#ifndef MX_PARALLEL_H
#define MX_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

typedef void (*mx_task)(const void *context, int64_t begin, int64_t end);

/* Gives each thread one stretch of [0, count). */
void mx_parallel(int threads, int64_t count, mx_task task, const void *context);

/* Tasks that workers share. Each starts on a stretch of its own, whose data it is likely to hold
 * from the step before, and then helps the others, as cores are seldom equally fast. */
typedef struct mx_tasks mx_tasks;

/* The next task for a worker, or -1 when none is left. */
int64_t mx_next_task(mx_tasks *tasks, int worker);

typedef int (*mx_worker)(const void *context, mx_tasks *tasks, int worker);

/* Runs every worker, on as many threads as there are. Returns 0, or one worker's failure. */
int mx_share_tasks(int threads, int workers, int64_t count, mx_worker worker, const void *context);

/* Whether the calling thread treats denormal inputs and results as zero. */
bool mx_flushes_denormals(void);

/* Sets that for the calling thread and the rest of its team. It does nothing except on x86. */
void mx_flush_denormals(int threads, bool flush);

#endif

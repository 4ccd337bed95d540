/* A parallel loop on oneDNN's pool of threads. */
#ifndef MX_PARALLEL_H
#define MX_PARALLEL_H

#include <stdbool.h>
#include <stdint.h>

typedef void (*mx_task)(const void *context, int64_t begin, int64_t end);

/* Gives each thread one stretch of [0, count). */
void mx_parallel(int threads, int64_t count, mx_task task, const void *context);

typedef int (*mx_worker)(const void *context, int64_t number);

/* Runs every worker, though there be fewer threads. Returns 0, or what one that failed returned. */
int mx_parallel_workers(int threads, int count, mx_worker worker, const void *context);

/* Whether the calling thread treats denormal inputs and results as zero. */
bool mx_flushes_denormals(void);

/* Sets that for the calling thread and the rest of its team. It does nothing except on x86. */
void mx_flush_denormals(int threads, bool flush);

#endif

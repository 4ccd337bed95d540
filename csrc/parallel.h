/* A parallel loop on oneDNN's pool of threads. */
#ifndef MX_PARALLEL_H
#define MX_PARALLEL_H

#include <stdint.h>

typedef void (*mx_task)(const void *context, int64_t begin, int64_t end);

/* Gives each thread one stretch of [0, count). */
void mx_parallel(int threads, int64_t count, mx_task task, const void *context);

#endif

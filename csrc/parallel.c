#include "parallel.h"

#include <stdatomic.h>

#include "openmp.h"

typedef struct {
    mx_task task;
    const void *context;
    int64_t count;
} loop;

static void run_share(void *shared) {
    const loop *work = shared;
    /* The runtime may grant fewer threads than were asked for. */
    int64_t team = omp_get_num_threads(), member = omp_get_thread_num();
    int64_t share = work->count / team, extra = work->count % team;
    int64_t begin = member * share + (member < extra ? member : extra);
    int64_t end = begin + share + (member < extra);
    if (begin < end) work->task(work->context, begin, end);
}

void mx_parallel(int threads, int64_t count, mx_task task, const void *context) {
    if (threads > 1 && count > 1)
        GOMP_parallel(run_share, &(loop){task, context, count}, (unsigned)threads, 0);
    else if (count > 0)
        task(context, 0, count);
}

typedef struct {
    mx_worker worker;
    const void *context;
    atomic_int *status;
} crew;

static void run_workers(const void *context, int64_t begin, int64_t end) {
    const crew *work = context;
    for (int64_t number = begin; number < end; number++) {
        int status = work->worker(work->context, number);
        if (status) atomic_store(work->status, status);
    }
}

int mx_parallel_workers(int threads, int count, mx_worker worker, const void *context) {
    atomic_int status = 0;
    mx_parallel(threads, count, run_workers, &(crew){worker, context, &status});
    return atomic_load(&status);
}

#ifdef __SSE__
#include <xmmintrin.h>

enum { FLUSH_TO_ZERO = 1 << 15, DENORMALS_ARE_ZERO = 1 << 6 };
enum { FLUSHING = FLUSH_TO_ZERO | DENORMALS_ARE_ZERO };

static void set_flushing(const void *flush, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    _mm_setcsr(*(const bool *)flush ? _mm_getcsr() | FLUSHING : _mm_getcsr() & ~(unsigned)FLUSHING);
}

bool mx_flushes_denormals(void) { return _mm_getcsr() & FLUSHING; }

void mx_flush_denormals(int threads, bool flush) {
    mx_parallel(threads, threads, set_flushing, &flush);
}
#else
bool mx_flushes_denormals(void) { return false; }
void mx_flush_denormals(int threads, bool flush) { (void)threads, (void)flush; }
#endif

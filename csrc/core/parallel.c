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
    _Alignas(64) _Atomic int64_t next; /* on a cache line of its own */
    int64_t end;
} stretch;

struct mx_tasks {
    stretch *stretches;
    int workers;
    mx_worker worker;
    const void *context;
    atomic_int status;
};

int64_t mx_next_task(mx_tasks *tasks, int worker) {
    for (int turn = 0; turn < tasks->workers; turn++) {
        stretch *from = &tasks->stretches[(worker + turn) % tasks->workers];
        if (atomic_load(&from->next) >= from->end) continue;
        int64_t task = atomic_fetch_add(&from->next, 1);
        if (task < from->end) return task;
    }
    return -1;
}

static void run_workers(const void *context, int64_t begin, int64_t end) {
    mx_tasks *tasks = *(mx_tasks *const *)context;
    for (int worker = (int)begin; worker < end; worker++) {
        int status = tasks->worker(tasks->context, tasks, worker);
        if (status) atomic_store(&tasks->status, status);
    }
}

int mx_share_tasks(int threads, int workers, int64_t count, mx_worker worker, const void *context) {
    stretch stretches[workers];
    for (int i = 0; i < workers; i++) {
        atomic_init(&stretches[i].next, count * i / workers);
        stretches[i].end = count * (i + 1) / workers;
    }
    mx_tasks tasks = {stretches, workers, worker, context, 0}, *shared = &tasks;
    mx_parallel(threads, workers, run_workers, &shared);
    return atomic_load(&tasks.status);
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
    /* LLVM's runtime undoes what the caller's own thread sets within a parallel region. */
    set_flushing(&flush, 0, 1);
    if (threads > 1) mx_parallel(threads, threads, set_flushing, &flush);
}
#else
bool mx_flushes_denormals(void) { return false; }
void mx_flush_denormals(int threads, bool flush) { (void)threads, (void)flush; }
#endif

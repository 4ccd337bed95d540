#define _DEFAULT_SOURCE
#include "pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* ASan must be told which bytes of a pooled buffer are in use. Without it these do nothing. */
#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#endif

enum { MAPPED_FROM = 1 << 17, HUGE_PAGE = 1 << 21, SMALLEST = 4 * MX_POOL_ALIGNMENT };

/* A fresh huge page can cost twice as much as small ones on a virtual machine, and weights gain
 * nothing from it. So they are for the arenas of large batches only. */
enum { HUGE_FROM = 16 * HUGE_PAGE };

/* The first bytes of an idle buffer. */
typedef struct mx_idle {
    struct mx_idle *older;
    uint64_t since;
} idle_buffer;

/* Four classes for each doubling, so that at most a fifth of a buffer is spare. */
static int class_of(size_t size) {
    size_t last = (size < SMALLEST ? SMALLEST : size) - 1;
    int shift = 61 - __builtin_clzll(last);
    return 4 * shift + (int)(last >> shift) - 4;
}

static size_t capacity_of(int size_class) { return (size_t)(size_class % 4 + 5) << size_class / 4; }

static bool has_room(size_t bytes) {
    if (bytes == 0) return true;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/* Large buffers bypass malloc, which might never hand them back to the system. */
static void *allocate(size_t capacity, size_t headroom) {
    if (capacity < MAPPED_FROM) return aligned_alloc(MX_POOL_ALIGNMENT, capacity);
    if (!has_room(capacity + headroom)) return NULL;
    size_t slack = capacity >= HUGE_FROM ? HUGE_PAGE : 0;
    char *mapped =
        mmap(NULL, capacity + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) return NULL;
    if (slack == 0) return mapped;

    size_t head = -(uintptr_t)mapped % HUGE_PAGE;
    if (head > 0) munmap(mapped, head);
    munmap(mapped + head + capacity, slack - head);
    madvise(mapped + head, capacity, MADV_HUGEPAGE);
    return mapped + head;
}

static void release(void *buffer, size_t capacity) {
    ASAN_UNPOISON_MEMORY_REGION(buffer, capacity);
    if (capacity < MAPPED_FROM) free(buffer);
    else munmap(buffer, capacity);
}

static void *pop(mx_pool *pool, idle_buffer **list, size_t capacity) {
    idle_buffer *buffer = *list;
    *list = buffer->older;
    pool->idle_bytes -= capacity;
    return buffer;
}

static void shrink_to(mx_pool *pool, size_t bytes) {
    while (pool->idle_bytes > bytes) {
        int oldest = -1;
        for (int i = 0; i < MX_POOL_CLASSES; i++)
            if (pool->idle[i] && (oldest < 0 || pool->idle[i]->since < pool->idle[oldest]->since))
                oldest = i;
        release(pop(pool, &pool->idle[oldest], capacity_of(oldest)), capacity_of(oldest));
    }
}

static void release_stale(mx_pool *pool) {
    for (int i = 0; i < MX_POOL_CLASSES; i++) {
        idle_buffer **stale = &pool->idle[i];
        while (*stale && pool->clock - (*stale)->since <= MX_POOL_PATIENCE)
            stale = &(*stale)->older;
        while (*stale) release(pop(pool, stale, capacity_of(i)), capacity_of(i));
    }
}

void *mx_pool_take(mx_pool *pool, size_t size) {
    if (size > SIZE_MAX / 4) return NULL;
    int size_class = class_of(size);
    size_t capacity = capacity_of(size_class);
    idle_buffer **list = &pool->idle[size_class];
    void *buffer = *list ? pop(pool, list, capacity) : allocate(capacity, pool->headroom);
    if (!buffer) {
        mx_pool_clear(pool);
        if (!(buffer = allocate(capacity, pool->headroom))) return NULL;
    }
    ASAN_POISON_MEMORY_REGION(buffer, capacity);
    ASAN_UNPOISON_MEMORY_REGION(buffer, size);
    if (pool->poisons) memset(buffer, 0xFF, size);
    return buffer;
}

void mx_pool_give(mx_pool *pool, void *buffer, size_t size) {
    int size_class = class_of(size);
    size_t capacity = capacity_of(size_class);
    if (capacity > pool->limit) {
        release(buffer, capacity);
        return;
    }
    shrink_to(pool, pool->limit - capacity);
    ASAN_POISON_MEMORY_REGION(buffer, capacity);
    ASAN_UNPOISON_MEMORY_REGION(buffer, sizeof(idle_buffer));
    *(idle_buffer *)buffer = (idle_buffer){pool->idle[size_class], ++pool->clock};
    pool->idle[size_class] = buffer;
    pool->idle_bytes += capacity;
    if (pool->clock % (MX_POOL_PATIENCE / 8) == 0) release_stale(pool);
}

void mx_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

void mx_pool_clear(mx_pool *pool) {
    shrink_to(pool, 0);
    mx_trim_heap();
}

bool mx_pool_make_room(mx_pool *pool) {
    if (has_room(pool->headroom)) return true;
    mx_pool_clear(pool);
    return has_room(pool->headroom);
}

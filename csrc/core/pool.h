/* A bounded pool of buffers. Fresh pages cost more to fault in than most
 * kernels take to fill them, so freed buffers wait here for the next call.
 *
 * The pool has no lock: its owner serialises the calls. */
#ifndef MX_POOL_H
#define MX_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MX_POOL_ALIGNMENT = 64, MX_POOL_CLASSES = 4 * 64, MX_POOL_PATIENCE = 1 << 13 };

/* Zero it and set `limit` to start. */
typedef struct {
    size_t limit;    /* the most bytes kept idle */
    size_t headroom; /* bytes of address space that a large buffer must leave to others */
    bool poisons;    /* for tests: every byte handed out is 0xFF, so every float is a NaN */
    size_t idle_bytes;
    uint64_t clock;
    struct mx_idle *idle[MX_POOL_CLASSES]; /* for each size, the newest first */
} mx_pool;

/* At least `size` bytes with any contents, or NULL. */
void *mx_pool_take(mx_pool *pool, size_t size);

/* Returns a buffer, with the size it was asked for. To stay within its limit the
 * pool first frees the sizes that were used longest ago. It also frees a buffer that
 * was not among the last MX_POOL_PATIENCE returns, so an odd call or a burst leaves no mark. */
void mx_pool_give(mx_pool *pool, void *buffer, size_t size);

/* Hands the idle buffers back to the system, and whatever else malloc has to spare. */
void mx_pool_clear(mx_pool *pool);

/* Whether `headroom` more bytes could be had, if need be after clearing the pool. */
bool mx_pool_make_room(mx_pool *pool);

/* Hands malloc's free pages back to the system. It keeps each thread's for that thread alone. */
void mx_trim_heap(void);

#endif

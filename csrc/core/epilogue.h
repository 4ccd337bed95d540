/* What a kernel does to each result before it stores it:
 *
 *     output(after_addend(before_addend(y) + addend_affine(addend)))
 *
 * Without an addend that is output(before_addend(y)). Each kernel's header says which parts it
 * applies. The addend has the result's type, and may be the result's very memory. */
#ifndef MX_EPILOGUE_H
#define MX_EPILOGUE_H

#include <math.h>
#include <stdbool.h>

/* clip(x > 0 ? x : slope * x, low, high): relu, leaky relu and clipping. */
typedef struct {
    bool applies;
    float slope, low, high;
} mx_clamp;

typedef struct {
    float scale, shift;
} mx_affine;

typedef struct {
    bool has_addend;
    mx_clamp before_addend, after_addend;
    mx_affine addend_affine, output;
} mx_epilogue;

/* The clamp that comes last. If none applies, its limits are infinite. */
static inline mx_clamp mx_last_clamp(const mx_epilogue *epilogue) {
    const mx_clamp last = epilogue->has_addend ? epilogue->after_addend : epilogue->before_addend;
    return last.applies ? last : (mx_clamp){false, 1, -INFINITY, INFINITY};
}

#endif

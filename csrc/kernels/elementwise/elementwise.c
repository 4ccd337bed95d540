#include "elementwise.h"

#include "core/parallel.h"
#include "core/simd.h"
#include "power.h"

/* Further kinds, for powers whose one exponent is only known when they run. */
enum { SQUARE = MX_ELEMENTWISE_PRELU + 1, CUBE, ROOT };

void mx_elementwise_prepare(mx_elementwise *op) {
    int64_t *shape = op->shape, *a = op->a_strides, *b = op->b_strides;
    int64_t *target = op->target_strides;
    int last = 0;
    for (int axis = 1; axis < op->ndim; axis++) {
        int64_t size = shape[axis];
        if (size == 1) continue;
        bool adjoins = a[last] == a[axis] * size && b[last] == b[axis] * size &&
                       target[last] == target[axis] * size;
        if (shape[last] == 1 || adjoins)
            shape[last] *= size;
        else
            shape[++last] = size;
        a[last] = a[axis], b[last] = b[axis], target[last] = target[axis];
    }
    if (target[last] != 1) { /* then each element is a row */
        shape[++last] = 1;
        a[last] = b[last] = target[last] = 0;
    }
    op->ndim = last + 1;
}

MX_INLINE mx_floats apply(int kind, mx_floats a, mx_floats b) {
    switch (kind) {
    case MX_ELEMENTWISE_COPY: return a;
    case MX_ELEMENTWISE_ADD: return a + b;
    case MX_ELEMENTWISE_SUBTRACT: return a - b;
    case MX_ELEMENTWISE_MULTIPLY: return a * b;
    case MX_ELEMENTWISE_DIVIDE: return a / b;
    case MX_ELEMENTWISE_MAXIMUM: return mx_max(a, b);
    case MX_ELEMENTWISE_MINIMUM: return mx_min(a, b);
    case MX_ELEMENTWISE_PRELU: return mx_select(a > 0, a, a * b);
    case SQUARE: return a * a;
    case CUBE: return a * a * a;
    case ROOT: return mx_sqrt(a);
    default: __builtin_unreachable();
    }
}

MX_INLINE void apply_row(int kind, const float *a, int64_t a_step, const float *b, int64_t b_step,
                         float *target, int64_t count) {
    const mx_floats a_first = mx_load(a, 0), b_first = mx_load(b, 0);
    int64_t i = 0;
#pragma GCC unroll 2
    for (; i + MX_LANES <= count; i += MX_LANES)
        mx_store(target + i, apply(kind, a_step ? mx_load(a + i * a_step, a_step) : a_first,
                                   b_step ? mx_load(b + i * b_step, b_step) : b_first));
    for (; i < count; i++)
        target[i] = apply(kind, mx_load(a + i * a_step, 0), mx_load(b + i * b_step, 0))[0];
}

MX_INLINE void apply_any_row(int kind, const float *a, int64_t a_step, const float *b,
                             int64_t b_step, float *target, int64_t count) {
    if (kind == MX_ELEMENTWISE_POWER)
        mx_power(a, a_step, b, b_step, target, count);
    else if (a_step == 1 && b_step == 1)
        apply_row(kind, a, 1, b, 1, target, count);
    else if (a_step == 1 && b_step == 0)
        apply_row(kind, a, 1, b, 0, target, count);
    else if (a_step == 0 && b_step == 1)
        apply_row(kind, a, 0, b, 1, target, count);
    else
        apply_row(kind, a, a_step, b, b_step, target, count);
}

typedef struct {
    const mx_elementwise *op;
    int kind;
    const float *a, *b;
    float *target;
} job;

MX_INLINE void apply_as(int kind, const job *work, int64_t begin, int64_t end) {
    const int64_t *shape = work->op->shape;
    const int64_t *a_strides = work->op->a_strides, *b_strides = work->op->b_strides;
    const int64_t *target_strides = work->op->target_strides;
    const int last = work->op->ndim - 1;
    const int64_t length = shape[last], a_step = a_strides[last], b_step = b_strides[last];

    int64_t index[MX_MAX_AXES], a_row = 0, b_row = 0, target_row = 0;
    int64_t column = begin % length, rest = begin / length;
    for (int axis = last - 1; axis >= 0; rest /= shape[axis--]) {
        index[axis] = rest % shape[axis];
        a_row += index[axis] * a_strides[axis], b_row += index[axis] * b_strides[axis];
        target_row += index[axis] * target_strides[axis];
    }
    while (begin < end) {
        const float *a = work->a + a_row + column * a_step, *b = work->b + b_row + column * b_step;
        float *target = work->target + target_row + column;
        int64_t count = length - column < end - begin ? length - column : end - begin, rows = 1;
        if (last > 0 && count == length) { /* short rows are taken many at a time */
            rows = shape[last - 1] - index[last - 1];
            if (rows * length > end - begin) rows = (end - begin) / length;
        }
        const int outer = last > 0 ? last - 1 : 0;
        const int64_t a_down = a_strides[outer], b_down = b_strides[outer];
        const int64_t target_down = target_strides[outer];
        for (int64_t row = 0; row < rows; row++)
            apply_any_row(kind, a + row * a_down, a_step, b + row * b_down, b_step,
                          target + row * target_down, count);
        begin += rows * count, column = 0;

        for (int axis = last - 1; axis >= 0; axis--, rows = 1) {
            a_row += rows * a_strides[axis], b_row += rows * b_strides[axis];
            target_row += rows * target_strides[axis];
            if ((index[axis] += rows) < shape[axis]) break;
            index[axis] = 0;
            a_row -= shape[axis] * a_strides[axis], b_row -= shape[axis] * b_strides[axis];
            target_row -= shape[axis] * target_strides[axis];
        }
    }
}

MX_VECTORISED static void apply_elements(const void *context, int64_t begin, int64_t end) {
    const job *work = context;
    switch (work->kind) {
    case MX_ELEMENTWISE_COPY: apply_as(MX_ELEMENTWISE_COPY, work, begin, end); break;
    case MX_ELEMENTWISE_ADD: apply_as(MX_ELEMENTWISE_ADD, work, begin, end); break;
    case MX_ELEMENTWISE_SUBTRACT: apply_as(MX_ELEMENTWISE_SUBTRACT, work, begin, end); break;
    case MX_ELEMENTWISE_MULTIPLY: apply_as(MX_ELEMENTWISE_MULTIPLY, work, begin, end); break;
    case MX_ELEMENTWISE_DIVIDE: apply_as(MX_ELEMENTWISE_DIVIDE, work, begin, end); break;
    case MX_ELEMENTWISE_MAXIMUM: apply_as(MX_ELEMENTWISE_MAXIMUM, work, begin, end); break;
    case MX_ELEMENTWISE_MINIMUM: apply_as(MX_ELEMENTWISE_MINIMUM, work, begin, end); break;
    case MX_ELEMENTWISE_POWER: apply_as(MX_ELEMENTWISE_POWER, work, begin, end); break;
    case MX_ELEMENTWISE_PRELU: apply_as(MX_ELEMENTWISE_PRELU, work, begin, end); break;
    case SQUARE: apply_as(SQUARE, work, begin, end); break;
    case CUBE: apply_as(CUBE, work, begin, end); break;
    case ROOT: apply_as(ROOT, work, begin, end); break;
    }
}

int mx_elementwise_routine(const void *parameters, char *const *operands, int threads) {
    const mx_elementwise *op = parameters;
    job work = {op, op->kind, (const float *)operands[0], (const float *)operands[1],
                (float *)operands[2]};
    int64_t count = 1;
    bool b_varies = false;
    for (int axis = 0; axis < op->ndim; axis++) {
        count *= op->shape[axis];
        b_varies |= op->b_strides[axis] != 0;
    }
    if (work.kind == MX_ELEMENTWISE_POWER && !b_varies)
        work.kind = *work.b == 2 ? SQUARE : *work.b == 3 ? CUBE : *work.b == .5f ? ROOT : work.kind;
    mx_parallel(threads, count, apply_elements, &work);
    return 0;
}

#include "kernels/pooling/pooling.h"

#include <string.h>

#include "floats.h"
#include "variants.h"

/* No dilation is larger than the input, so every window holds a cell. */
static mx_pool_axis random_axis(int longest) {
    const int size = random_int(1, longest), kernel = random_int(1, 3), stride = random_int(1, 3);
    const int dilate = size > 1 ? random_int(1, 2) : 1, before = random_int(0, kernel - 1) * dilate;
    return (mx_pool_axis){size, random_int(1, (size + before - 1) / stride + 1),
                          kernel, stride, dilate, before};
}

/* The maximum over the axes from `first` on. `cell` numbers what the earlier ones chose. */
static float defined(const mx_pooling *pool, const float *x, const int64_t *window, int first,
                     int64_t cell) {
    if (first == 3) return x[cell * pool->channels];
    const mx_pool_axis axis = pool->axes[first];
    float largest = -INFINITY;
    for (int64_t tap = 0; tap < axis.kernel; tap++) {
        const int64_t at = window[first] * axis.stride - axis.before + tap * axis.dilate;
        if (at < 0 || at >= axis.size) continue;
        const float value = defined(pool, x, window, first + 1, cell * axis.size + at);
        if (isnan(value) || value > largest) largest = value;
    }
    return largest;
}

TEST(any_window_keeps_nan_and_minus_infinity_in_both_types) {
    FOR_EACH_VARIANT (variant) for (int trial = 0; trial < 600; trial++) {
        const int64_t channels = random_int(1, 40), item = trial % 2 ? 4 : 2;
        const mx_pooling pool = {random_int(1, 2), channels,
                                 item == 4 ? MX_POOL_MAX : MX_POOL_MAX_BFLOAT16,
                                 {random_axis(2), random_axis(4), random_axis(20)},
                                 channels * item, channels * item};
        int64_t count = pool.images * pool.channels, results = count;
        for (int i = 0; i < 3; i++) count *= pool.axes[i].size, results *= pool.axes[i].out_size;
        float *x = random_floats(count);
        char *source = malloc((size_t)count * item), *target = malloc((size_t)results * item);
        memset(target, 0x55, (size_t)results * item);
        for (int64_t i = 0; i < count; i++) {
            const float odd[] = {NAN, -NAN, INFINITY, -INFINITY, -INFINITY, -INFINITY};
            if (random_int(0, 7) == 0) x[i] = odd[random_int(0, 5)];
            memcpy(source + i * item, (char *)&x[i] + 4 - item, item);
        }
        MX_CHOOSE(mx_pooling_routine, variant)(&pool, (char *[]){source, target}, random_int(1, 3));

        for (int64_t i = 0; i < results; i++) {
            int64_t window[3], rest = i / pool.channels;
            for (int axis = 2; axis >= 0; rest /= pool.axes[axis--].out_size)
                window[axis] = rest % pool.axes[axis].out_size;
            float got = 0;
            memcpy((char *)&got + 4 - item, target + i * item, item);
            CHECK(same_float(got, defined(&pool, x + i % pool.channels, window, 0, rest)));
        }
        free(x), free(source), free(target);
    }
}

#include "kernels/optimizer/optimizer.h"

#include <string.h>

#include "floats.h"
#include "variants.h"

enum { COUNT = 4 };

static float *copy_of(const float *values, int64_t count) {
    return memcpy(random_floats(count), values, (size_t)count * sizeof *values);
}

static mx_parameter random_parameter(int64_t count, int moments) {
    mx_parameter p = {random_floats(count), random_floats(count), NULL, NULL, count};
    if (moments > 0) p.first = random_floats(count);
    if (moments > 1) p.second = random_floats(count);
    for (int64_t i = 0; p.second && i < count; i++) p.second[i] = fabsf(p.second[i]) + 1;
    return p;
}

static void release(mx_parameter p) {
    free(p.values), free((void *)p.gradient), free(p.first), free(p.second);
}

static void check_update(mx_update_rule r, mx_parameter before, mx_parameter after) {
    for (int64_t i = 0; i < before.count; i++) {
        const double p = before.values[i], g = after.gradient[i];
        double m = before.first ? r.beta1 * before.first[i] : 0, want;
        if (before.second) {
            const double v = r.beta2 * before.second[i] + (1 - r.beta2) * g * g;
            m += (1 - r.beta1) * g;
            want = p * (1 - r.decay) - r.rate * m / (sqrt(v) + r.eps);
            CHECK(fabs(after.second[i] - v) < 1e-5);
        } else {
            m += g + r.decay * p;
            want = p - r.rate * m;
        }
        CHECK(fabs(after.values[i] - want) < 1e-5);
        CHECK(!after.first || fabs(after.first[i] - m) < 1e-5);
    }
}

TEST(every_element_is_updated_once) {
    const mx_update_rule rule = {0.1, 0.05, 0.9, 0.99, 1e-3};
    FOR_EACH_VARIANT(variant) for (int moments = 0; moments < 3; moments++) {
        const int64_t sizes[COUNT] = {random_int(1, 40), 0, 70001, 32768};
        mx_parameter before[COUNT], after[COUNT];
        for (int n = 0; n < COUNT; n++) {
            const mx_parameter p = after[n] = random_parameter(sizes[n], moments);
            before[n] = (mx_parameter){copy_of(p.values, p.count), NULL,
                                       p.first ? copy_of(p.first, p.count) : NULL,
                                       p.second ? copy_of(p.second, p.count) : NULL, p.count};
        }
        MX_OPTIMIZER(variant)->update(rule, after, COUNT, random_int(1, 3));
        for (int n = 0; n < COUNT; n++)
            check_update(rule, before[n], after[n]), release(before[n]), release(after[n]);
    }
}

TEST(one_bad_gradient_is_found_anywhere) {
    FOR_EACH_VARIANT(variant) for (int trial = 0; trial < 30; trial++) {
        const mx_parameter all[] = {random_parameter(random_int(1, 40), 0), random_parameter(40003, 0)};
        const mx_parameter p = all[trial % 2];
        const float bad[] = {NAN, INFINITY, -INFINITY};
        CHECK(MX_OPTIMIZER(variant)->are_finite(all, 2, 2));
        ((float *)p.gradient)[trial < 6 ? p.count - 1 : random_int(0, (int)p.count - 1)] = bad[trial % 3];
        CHECK(!MX_OPTIMIZER(variant)->are_finite(all, 2, random_int(1, 3)));
        release(all[0]), release(all[1]);
    }
}

#include "kernels/attention/attention.h"

#include "floats.h"
#include "variants.h"

static double definition(const mx_attention *it, float *const *arrays, int64_t head, int64_t query,
                         int64_t column) {
    const float *q = arrays[0] + head * it->q.head + query * it->q.row;
    double total = 0, sum = 0;
    for (int64_t key = 0; key < it->keys && !(it->is_causal && key > query); key++) {
        double score = 0;
        for (int64_t i = 0; i < it->depth; i++) score += q[i] * arrays[1][key * it->k.row + i];
        const double weight = exp(score * it->scale + arrays[3][query * it->mask.row + key]);
        total += weight, sum += weight * arrays[2][key * it->v.row + column];
    }
    return sum / total;
}

TEST(heads_that_share_their_keys_match_the_definition) {
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 18; round++) {
            const mx_product product = (mx_product)(round / 6);
            if (!multiplies(variant, product)) continue;
            const int64_t queries = random_int(1, 70) + (round % 6 > 3) * 3 * MX_ATTENTION_QUERIES;
            const int64_t keys = random_int(1, 200);
            const int64_t depth = random_int(1, 20), width = random_int(1, 19);
            const mx_attention it = {
                variant,
                1,
                2,
                queries,
                keys,
                depth,
                width,
                .group = 2,
                .q = {0, depth, 2 * depth},
                .k.row = depth,
                .v.row = width,
                .mask.row = round % 2 * keys,
                .result = {0, queries * width, width},
                .scale = 0.0625f,
                .has_mask = true,
                .is_causal = round % 3 == 0,
                .workers = 2,
                .product = product,
            };
            float *arrays[] = {
                random_floats(2 * queries * depth),
                random_floats(keys * depth),
                random_floats(keys * width),
                random_floats((queries - 1) * it.mask.row + keys),
                random_floats(2 * queries * width),
                aligned_alloc(64, (size_t)(2 * mx_attention_worker_bytes(&it))),
            };
            mx_attention_routine(&it, (char **)arrays, 2);
            for (int64_t at = 0; at < 2 * queries * width; at++) {
                const double expected =
                    definition(&it, arrays, at / width / queries, at / width % queries, at % width);
                CHECK(fabs(arrays[4][at] - expected) < (product == MX_FLOATS ? 1e-5 : 2e-3));
            }
            for (int i = 0; i < 6; i++) free(arrays[i]);
        }
    }
}

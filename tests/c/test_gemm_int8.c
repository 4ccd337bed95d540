#include "kernels/gemm/int8.h"

#include "floats.h"
#include "variants.h"

static bool runs(mx_instructions variant, mx_product product) {
    return product == MX_INT8 || (variant != MX_PORTABLE && multiplies(variant, MX_INT16_VNNI));
}

/* Rows of integers whose largest is 127 are their own bytes, times a scale of 127. */
static void check_product(mx_gemm_weights form, int64_t rows) {
    const int64_t depth = form.channels, filters = form.filters;
    mx_gemm_lay_out(&form);
    float *x = random_floats(rows * depth), *scales = random_floats(filters);
    float *packed = random_floats(form.group_words), *y = random_floats(rows * filters);
    uint8_t *weights = malloc((size_t)(depth * filters));
    for (int64_t i = 0; i < depth * filters; i++) weights[i] = (uint8_t)random_int(0, 255);
    for (int64_t i = 0; i < rows * depth; i++) x[i] = (float)random_int(-127, 127);
    for (int64_t i = 0; i < rows; i++) x[i * depth + random_int(0, (int)depth - 1)] = -127;
    for (int64_t i = 0; i < filters; i++) scales[i] = (float)random_int(1, 2);
    mx_gemm_pack_routine(&form, (char **)(void *[]){weights, scales, packed}, 2);

    const mx_window_axis none = {1, 1, 1, 1, 1, 0, 0, 0, 0};
    mx_gemm gemm = {.weights = form,
                    .axes = {none, none, none, none},
                    .inner_groups = 1,
                    .epilogue = {.output.scale = 1},
                    .workers = random_int(1, 3)};
    gemm.axes[0].size = gemm.axes[0].positions = rows;
    gemm.axes[0].input_stride = depth, gemm.axes[0].result_stride = filters;
    mx_gemm_prepare(&gemm, random_int(0, 1) ? 1 << 20 : 1 << 10);
    float *scratch = random_floats(gemm.workers * gemm.worker_bytes / 4);
    mx_gemm_routine(&gemm, (char **)(void *[]){x, packed, y, scratch}, 2);
    for (int64_t at = 0; at < rows * filters; at++) {
        double sum = 0;
        for (int64_t c = 0; c < depth; c++)
            sum += x[at / filters * depth + c] *
                   (weights[c * form.channel_stride + at % filters * form.filter_stride] -
                    MX_INT8_ZERO);
        CHECK(fabs(y[at] / scales[at % filters] / 127 - sum) < 0.5);
    }
    free(x), free(scales), free(packed), free(y), free(weights), free(scratch);
}

TEST(int8_has_exact_sums) {
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 40; round++) {
            const int64_t filters = random_int(1, 70),
                          depth = round % 5 ? random_int(1, 40) : MX_INT8_CHUNK_DEPTH + 3;
            const mx_gemm_weights form = {variant, 1, filters, depth, 1,
                                          .filter_stride = round % 3 ? 1 : depth,
                                          .channel_stride = round % 3 ? filters : 1,
                                          .product = round % 2 ? MX_INT8 : MX_INT8_VNNI};
            if (runs(variant, form.product)) check_product(form, random_int(1, 40));
        }
    }
}

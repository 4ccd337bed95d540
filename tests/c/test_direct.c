#include "kernels/direct/direct.h"

#include <string.h>

#include "int8_layers.h"

static void check_layer(mx_direct_convolution form, bool is_depthwise) {
    SKIP_UNLESS(CPU_HAS("avx512vnni"));
    layer made = random_layer(form, is_depthwise);
    const mx_direct_weights *w = &made.form.weights;
    char *packed =
        random_bytes(is_depthwise ? mx_depthwise_packed_bytes(w) : mx_dense_packed_bytes(w));
    char *scratch = random_bytes(mx_dense_scratch_bytes(&made.form));
    char *result = memcpy(malloc((size_t)made.results), made.addend, (size_t)made.results);

    char *sources[] = {(char *)made.weights, (char *)made.scales, (char *)made.bias, packed};
    char *operands[] = {(char *)made.input, packed, result,
                        form.epilogue.has_addend ? result : scratch, scratch};
    (is_depthwise ? mx_depthwise_pack_routine : mx_dense_pack_routine)(w, sources, 2);
    (is_depthwise ? mx_depthwise_routine : mx_dense_routine)(&made.form, operands, 2);

    for (int64_t i = 0; i < made.results; i++)
        CHECK_EQUAL((uint8_t)result[i], defined_byte(&made, i));
    free(packed), free(scratch), free(result), free_layer(&made);
}

TEST(pixels_are_multiplied_where_they_lie) {
    for (int trial = 0; trial < 60; trial++) {
        mx_direct_convolution form = {
            .weights = {.channels = 4 * random_int(1, 20), random_int(1, 70), 1, 1},
            .down = random_axis(1, 1, 0, 6),
            .across = random_axis(1, 1, 0, 6),
            .epilogue.has_addend = trial % 2,
        };
        check_layer(form, false);
    }
}

TEST(any_window_is_unfolded) {
    for (int trial = 0; trial < 150; trial++) {
        const int height = random_int(1, 5), width = random_int(1, 5);
        mx_direct_convolution form = {
            .weights = {.channels = random_int(1, 15), random_int(1, 40), height, width},
            .down = random_axis(height, random_int(1, 3), trial % 7, 7),
            .across = random_axis(width, random_int(1, 3), trial % 7, 24),
            .epilogue.has_addend = trial % 2,
        };
        check_layer(form, false);
    }
}

/* Small integers, whose products and sums bfloat16 and floats hold exactly. */
static uint16_t *as_bfloat16(const void *bytes, bool is_signed, int64_t count) {
    uint16_t *halves = malloc((size_t)count * sizeof *halves);
    for (int64_t i = 0; i < count; i++) {
        float value = is_signed ? ((const int8_t *)bytes)[i] : ((const uint8_t *)bytes)[i];
        memcpy(&halves[i], (char *)&value + 2, 2);
    }
    return halves;
}

TEST(bfloat16_is_summed_in_floats_then_clipped) {
    SKIP_UNLESS(CPU_HAS("avx512bf16"));
    for (int trial = 0; trial < 100; trial++) {
        const int side = trial % 3 ? random_int(1, 3) : 1, padding = trial % 3;
        layer made = random_layer(
            (mx_direct_convolution){
                .weights = {.channels = random_int(1, 9), random_int(1, 70), side, side},
                .down = random_axis(side, random_int(1, 1 + padding), padding, 5),
                .across = random_axis(side, random_int(1, 1 + padding), padding, 20),
            },
            false);
        made.form.weights.zero = 0, made.form.weights.shift = 0;
        mx_direct_convolution form = made.form;
        mx_direct_weights *w = &form.weights;
        const int64_t cells = form.batch * form.down.size * form.across.size * w->channels;
        uint16_t *input = as_bfloat16(made.input, false, cells);
        uint16_t *weights = as_bfloat16(made.weights, true, w->filters * w->filter_stride);
        w->filter_stride *= 2, w->channel_stride *= 2, w->row_stride *= 2, w->column_stride *= 2;
        w->type = MX_BFLOAT16, form.result = MX_FLOAT32, form.epilogue.has_addend = trial % 2;
        const mx_clamp limits = {true, 1, -20000, 30000};
        *(trial % 2 ? &form.epilogue.after_addend : &form.epilogue.before_addend) = limits;

        float *result = malloc((size_t)made.results * sizeof *result);
        for (int64_t i = 0; i < made.results; i++) result[i] = made.addend[i];
        char *packed = random_bytes(mx_dense_packed_bytes(w));
        const size_t scratch_bytes = (size_t)mx_dense_scratch_bytes(&form);
        char *scratch = memset(malloc(scratch_bytes), 0xFF, scratch_bytes); /* NaNs */
        char *sources[] = {(char *)weights, (char *)made.scales, (char *)made.bias, packed};
        char *operands[] = {(char *)input, packed, (char *)result,
                            form.epilogue.has_addend ? (char *)result : scratch, scratch};
        mx_dense_pack_routine(w, sources, 2);
        mx_dense_routine(&form, operands, 2);

        for (int64_t i = 0; i < made.results; i++) {
            double y = (double)defined_sum(&made, i) + made.bias[i % w->filters];
            y += form.epilogue.has_addend * made.addend[i];
            CHECK(result[i] == fmin(fmax(y, limits.low), limits.high));
        }
        free(input), free(weights), free(result), free(packed), free(scratch), free_layer(&made);
    }
}

TEST(each_channel_has_its_own_window) {
    for (int trial = 0; trial < 150; trial++) {
        mx_direct_convolution form = {
            .weights = {.channels = 1, random_int(1, 140), 3, 3},
            .down = random_axis(3, random_int(1, 3), trial % 5, 6),
            .across = random_axis(3, random_int(1, 2), trial % 5, 9),
        };
        check_layer(form, true);
    }
}

#include "int8.h"

#include <string.h>

#include "int8_layers.h"

static void check_layer(mx_int8_convolution form, bool is_depthwise) {
    SKIP_UNLESS(CPU_HAS("avx512vnni"));
    layer made = random_layer(form, is_depthwise);
    const mx_int8_weights *w = &made.form.weights;
    char *packed = random_bytes(is_depthwise ? mx_int8_depthwise_packed_bytes(w)
                                             : mx_int8_dense_packed_bytes(w));
    char *scratch = random_bytes(mx_int8_dense_scratch_bytes(&made.form));
    char *result = memcpy(malloc((size_t)made.results), made.addend, (size_t)made.results);

    char *sources[] = {(char *)made.weights, (char *)made.scales, (char *)made.bias, packed};
    char *operands[] = {(char *)made.input, packed, result, form.has_addend ? result : scratch,
                        scratch};
    (is_depthwise ? mx_int8_depthwise_pack_routine : mx_int8_dense_pack_routine)(w, sources, 2);
    (is_depthwise ? mx_int8_depthwise_routine : mx_int8_dense_routine)(&made.form, operands, 2);

    for (int64_t i = 0; i < made.results; i++)
        CHECK_EQUAL((uint8_t)result[i], defined_byte(&made, i));
    free(packed), free(scratch), free(result), free_layer(&made);
}

TEST(pixels_are_multiplied_where_they_lie) {
    for (int trial = 0; trial < 60; trial++) {
        mx_int8_convolution form = {
            .weights = {.channels = 4 * random_int(1, 20), random_int(1, 70), 1, 1},
            .down = random_axis(1, 1, 0, 6),
            .across = random_axis(1, 1, 0, 6),
            .has_addend = trial % 2,
        };
        check_layer(form, false);
    }
}

TEST(any_window_is_unfolded) {
    for (int trial = 0; trial < 150; trial++) {
        const int height = random_int(1, 5), width = random_int(1, 5);
        mx_int8_convolution form = {
            .weights = {.channels = random_int(1, 15), random_int(1, 40), height, width},
            .down = random_axis(height, random_int(1, 3), trial % 7, 7),
            .across = random_axis(width, random_int(1, 3), trial % 7, 24),
            .has_addend = trial % 2,
        };
        check_layer(form, false);
    }
}

TEST(each_channel_has_its_own_window) {
    for (int trial = 0; trial < 150; trial++) {
        mx_int8_convolution form = {
            .weights = {.channels = 1, random_int(1, 140), 3, 3},
            .down = random_axis(3, random_int(1, 3), trial % 5, 6),
            .across = random_axis(3, random_int(1, 2), trial % 5, 9),
        };
        check_layer(form, true);
    }
}

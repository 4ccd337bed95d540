#include "kernels/gemm/gemm.h"

#include <string.h>

#include "floats.h"
#include "kernels/depthwise/depthwise.h"
#include "kernels/winograd/winograd.h"
#include "variants.h"
#include "windows.h"

/* A dense convolution of a batch of images, with weights as (groups, filters, channels, taps). */
typedef struct {
    mx_gemm gemm;
    float *weights, *packed, *bias;
} layer;

static mx_window_axis random_axis(int64_t size, int64_t kernel, int most_stride) {
    mx_window_axis axis = {
        size, 0, kernel, random_int(1, most_stride), random_int(1, 2), kernel / 2, 0, 0, 0};
    if (random_int(0, 2)) axis.dilate = 1;
    axis.positions = (size - 1) / axis.stride + 1;
    return axis;
}

static int64_t pixels_of(const layer *made) {
    const mx_window_axis *axes = made->gemm.axes;
    return axes[0].positions * axes[2].positions * axes[3].positions;
}

static int64_t results_of(const layer *made) {
    return pixels_of(made) * made->gemm.weights.groups * made->gemm.weights.filters;
}

static layer random_layer(mx_gemm_weights form, const int64_t *shape, int64_t kernel,
                          int most_stride) {
    form.taps = kernel * kernel, form.tap_stride = 1, form.channel_stride = form.taps;
    form.filter_stride = form.channels * form.taps,
    form.group_stride = form.filters * form.filter_stride;
    mx_gemm_lay_out(&form);
    layer made = {.gemm = {
                      .weights = form,
                      .axes = {{shape[0], shape[0], 1, 1, 1, 0, 0, 0, 0},
                               {1, 1, 1, 1, 1, 0, 0, 0, 0},
                               random_axis(shape[1], kernel, most_stride),
                               random_axis(shape[2], kernel, most_stride)},
                      .input_group_stride = form.channels,
                      .inner_groups = form.groups,
                      .group_strides = {0, form.filters},
                      .has_bias = true,
                      .epilogue = {.before_addend = {true, 1, -8, 8}, .output.scale = 1},
                      .workers = random_int(1, 3),
                  }};
    make_dense(made.gemm.axes, form.groups * form.channels, form.groups * form.filters);
    made.weights = random_floats(form.groups * form.group_stride);
    for (int64_t i = 0; form.product == MX_PAIRED && i < form.groups * form.group_stride; i++)
        made.weights[i] += random_int(0, 300) ? 0.1f : 0; /* so that most filters are paired */
    made.bias = random_floats(form.groups * form.filters);
    made.packed = random_floats(form.groups * form.group_words);
    mx_gemm_pack_routine(&form, (char *[]){(char *)made.weights, (char *)made.packed}, 2);
    return made;
}

static void release(layer *made) { free(made->weights), free(made->packed), free(made->bias); }

static float *definition(const layer *made, const float *input) {
    const mx_gemm_weights *form = &made->gemm.weights;
    const mx_window_axis *batch = made->gemm.axes, *down = batch + 2, *across = batch + 3;
    const int64_t filters = form->groups * form->filters;
    float *results = random_floats(results_of(made));
    for (int64_t at = 0; at < results_of(made); at++) {
        const int64_t filter = at % filters, pixel = at / filters, line = pixel / across->positions;
        float sum = made->bias[filter];
        for (int64_t tap = 0; tap < form->taps; tap++) {
            const int64_t y = mx_cell(down, line % down->positions, tap / across->kernel);
            const int64_t x = mx_cell(across, pixel % across->positions, tap % across->kernel);
            if (!mx_is_inside(down, y) || !mx_is_inside(across, x)) continue;
            const float *cells = input + line / down->positions * batch->input_stride +
                                 y * down->input_stride + x * across->input_stride +
                                 filter / form->filters * form->channels;
            for (int64_t c = 0; c < form->channels; c++)
                sum += cells[c] * made->weights[(filter * form->channels + c) * form->taps + tap];
        }
        results[at] = fminf(fmaxf(sum, -8), 8);
    }
    return results;
}

TEST(convolutions_match_the_definition) {
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 40; round++) {
            const int64_t shape[] = {random_int(1, 2), random_int(1, 4), random_int(1, 20)};
            const mx_gemm_weights form = {.instructions = variant,
                                          random_int(1, 2),
                                          random_int(1, 70),
                                          round % 8 ? random_int(1, 9) : 101};
            layer made = random_layer(form, shape, random_int(1, 3), 2);
            const int64_t count = results_of(&made);
            float *input = random_floats(shape[0] * made.gemm.axes[0].input_stride);
            float *expected = definition(&made, input), *result = random_floats(count);
            const bool adds = made.gemm.epilogue.has_addend = round % 2;
            for (int64_t i = 0; adds && i < count; i++) expected[i] += result[i];

            mx_gemm_prepare(&made.gemm, round % 3 ? 1 << 20 : 1 << 10);
            float *scratch = random_floats(made.gemm.workers * made.gemm.worker_bytes / 4);
            void *operands[] = {input,  made.packed, made.bias, result, adds ? result : scratch,
                                scratch};
            mx_gemm_routine(&made.gemm, (char **)operands, 2);
            for (int64_t i = 0; i < count; i++) CHECK(result[i] == expected[i]);
            free(input), free(expected), free(result), free(scratch), release(&made);
        }
    }
}

TEST(scaled_products_stay_near_the_definition) {
    const mx_product products[] = {MX_INT16, MX_INT16_VNNI, MX_PAIRED};
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 60; round++) {
            const mx_product product = products[round % 3];
            if (!multiplies(variant, product)) continue;
            const int64_t shape[] = {1, random_int(1, 4), random_int(1, 20)};
            const mx_gemm_weights form = {.instructions = variant,
                                          1,
                                          random_int(1, 70),
                                          round % 5 ? random_int(1, 19) : 401,
                                          .product = product};
            layer made = random_layer(form, shape, random_int(1, 3), 2);
            float *input = random_floats(made.gemm.axes[0].input_stride);
            float *expected = definition(&made, input), *result = random_floats(results_of(&made));
            mx_gemm_prepare(&made.gemm, round % 4 < 2 ? 1 << 20 : 1 << 10);
            float *scratch = random_floats(made.gemm.workers * made.gemm.worker_bytes / 4);
            mx_gemm_routine(&made.gemm,
                            (char **)(void *[]){input, made.packed, made.bias, result, scratch}, 2);
            for (int64_t i = 0; i < results_of(&made); i++)
                CHECK(fabsf(result[i] - expected[i]) < (product == MX_PAIRED ? 1e-3f : 0.5f));
            free(input), free(expected), free(result), free(scratch), release(&made);
        }
    }
}

TEST(winograd_matches_the_definition) {
    const int tiles[][2] = {{4, 4}, {2, 2}, {1, 6}, {1, 5}, {1, 4}};
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 60; round++) {
            const int64_t shape[] = {2, random_int(1, 7), random_int(1, 15)},
                          kernel = random_int(3, 5);
            const int64_t filters = random_int(1, 130), channels = random_int(1, 19),
                          taps = kernel * kernel;
            layer made = random_layer(
                (mx_gemm_weights){.instructions = variant, 1, filters, channels}, shape, kernel, 1);
            mx_winograd conv = {
                .filters = {variant,
                            false,
                            tiles[round % 5][0],
                            tiles[round % 5][1],
                            channels,
                            filters,
                            {1, kernel, kernel},
                            0,
                            4 * channels * taps,
                            4 * taps,
                            {0, 4 * kernel, 4}},
                .block = random_int(1, round % 2 ? 36 : 12),
                .workers = 2,
                .epilogue = made.gemm.epilogue,
            };
            memcpy(conv.axes, made.gemm.axes, sizeof conv.axes);
            float *input = random_floats(2 * conv.axes[0].input_stride),
                  *expected = definition(&made, input);
            float *weights = random_floats(mx_winograd_filters_bytes(&conv.filters) / 4),
                  *result = random_floats(results_of(&made));
            void *operands[] = {input, weights, made.bias, result,
                                random_floats(mx_winograd_scratch_bytes(&conv) / 4)};
            mx_winograd_filters_routine(&conv.filters,
                                        (char *[]){(char *)made.weights, (char *)weights}, 2);
            mx_winograd_routine(&conv, (char **)operands, 2);
            for (int64_t i = 0; i < results_of(&made); i++)
                CHECK(fabsf(result[i] - expected[i]) < 4e-3f);
            free(input), free(expected), free(weights), free(result), free(operands[4]),
                release(&made);
        }
    }
}

static float *depthwise_weights(const layer *made) {
    const mx_gemm_weights *form = &made->gemm.weights;
    const int64_t lanes = mx_lanes(form->instructions), rows = 1 + form->taps;
    float *packed = random_floats((form->groups + lanes - 1) / lanes * lanes * rows);
    for (int64_t c = 0; c < form->groups; c++)
        for (int64_t row = 0; row < rows; row++)
            packed[(c / lanes * rows + row) * lanes + c % lanes] =
                row ? made->weights[c * form->taps + row - 1] : made->bias[c];
    return packed;
}

TEST(a_depthwise_layer_between_two_products_matches_the_definition) {
    FOR_EACH_VARIANT (variant) {
        for (int round = 0; round < 30; round++) {
            const int64_t wide = random_int(1, 40),
                          shape[] = {2, random_int(1, 12), random_int(1, 19)};
            layer first =
                random_layer((mx_gemm_weights){.instructions = variant, 1, wide, 3}, shape, 1, 1);
            layer middle = random_layer((mx_gemm_weights){.instructions = variant, wide, 1, 1},
                                        shape, random_int(2, 7), 2);
            const mx_window_axis *axes = middle.gemm.axes;
            layer last = random_layer((mx_gemm_weights){.instructions = variant, 1, 5, wide},
                                      (int64_t[]){2, axes[2].positions, axes[3].positions}, 1, 1);
            const int64_t count = results_of(&last);
            float *input = random_floats(2 * first.gemm.axes[0].input_stride),
                  *result = random_floats(count);
            float *expanded = definition(&first, input), *filtered = definition(&middle, expanded);
            float *expected = definition(&last, filtered), *weights = depthwise_weights(&middle);

            mx_gemm_prepare(&first.gemm, 1 << 20), mx_gemm_prepare(&last.gemm, 1 << 20);
            const mx_depthwise conv = {variant,         wide,       axes[0],
                                       axes[2],         axes[3],    middle.gemm.epilogue,
                                       &first.gemm,     &last.gemm, random_int(1, 4),
                                       random_int(1, 3)};
            float *scratch = random_floats(conv.workers * mx_depthwise_worker_bytes(&conv) / 4);
            void *operands[] = {input,       first.packed, first.bias, weights,
                                last.packed, last.bias,    result,     scratch};
            mx_float_depthwise_routine(&conv, (char **)operands, 2);
            for (int64_t i = 0; i < count; i++) CHECK(result[i] == expected[i]);
            free(input), free(result), free(expanded), free(filtered), free(expected),
                free(weights);
            free(scratch), release(&first), release(&middle), release(&last);
        }
    }
}

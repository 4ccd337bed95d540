#include "kernels/winograd/winograd.h"

#include <dnnl.h>
#include <string.h>

#include "int8_layers.h"
#include "windows.h"

static layer random_3x3(int64_t channels, int64_t filters, int largest) {
    mx_direct_convolution form = {
        .weights = {.channels = channels, filters, 3, 3},
        .down = random_axis(3, 1, 3, largest),
        .across = random_axis(3, 1, 3, largest),
    };
    return random_layer(form, false);
}

/* Runs the layer on one of the instruction sets that this CPU has. `result` is the addend too. */
static void convolve(const layer *made, bool stores_int8, void *result) {
    SKIP_UNLESS(CPU_HAS("avx2"));
    const mx_direct_convolution *form = &made->form;
    const mx_direct_weights *w = &form->weights;
    const mx_instructions set = CPU_HAS("avx512vnni") && random_int(0, 1) ? MX_AVX512 : MX_AVX2;
    mx_winograd conv = {
        .filters = {set,
                    true,
                    4,
                    4,
                    w->channels,
                    w->filters,
                    {1, 3, 3},
                    0,
                    w->filter_stride,
                    9,
                    {0, 3, 1}},
        .axes = {{form->batch, form->batch, 1, 1, 1, 0, 0, 0, 0},
                 {1, 1, 1, 1, 1, 0, 0, 0, 0},
                 {form->down.size, form->down.out_size, 3, 1, 1, form->down.before, 0, 0, 0},
                 {form->across.size, form->across.out_size, 3, 1, 1, form->across.before, 0, 0, 0}},
        .block = form->block,
        .workers = form->workers,
        .zero = w->zero,
        .stores_int8 = stores_int8,
        .epilogue = {.has_addend = form->epilogue.has_addend,
                     .addend_affine = form->epilogue.addend_affine,
                     .output = {1, w->shift}},
    };
    make_dense(conv.axes, w->channels, w->filters);
    char *filters = random_bytes(mx_winograd_filters_bytes(&conv.filters));
    char *scratch = random_bytes(mx_winograd_scratch_bytes(&conv));
    char *operands[] = {(char *)made->input,
                        filters,
                        (char *)made->bias,
                        (char *)made->scales,
                        result,
                        form->epilogue.has_addend ? result : scratch,
                        scratch};
    mx_winograd_filters_routine(&conv.filters, (char *[]){(char *)made->weights, filters}, 2);
    CHECK_EQUAL(mx_winograd_routine(&conv, operands, 2), dnnl_success);
    free(filters), free(scratch);
}

static void check_sums(layer *made) {
    made->form.weights.shift = 0;
    for (int64_t f = 0; f < made->form.weights.filters; f++) made->scales[f] = 1, made->bias[f] = 0;
    float *result = malloc((size_t)made->results * sizeof(float));
    convolve(made, false, result);
    for (int64_t i = 0; i < made->results; i++) CHECK_EQUAL(result[i], (float)defined_sum(made, i));
    free(result), free_layer(made);
}

TEST(bytes_are_those_of_the_definition) {
    for (int trial = 0; trial < 60; trial++) {
        layer made = random_3x3(random_int(1, 70), random_int(1, 70), 10);
        made.form.epilogue.has_addend = trial % 3 == 0;
        uint8_t *result = memcpy(malloc((size_t)made.results), made.addend, (size_t)made.results);
        convolve(&made, true, result);
        for (int64_t i = 0; i < made.results; i++) CHECK_EQUAL(result[i], defined_byte(&made, i));
        free(result), free_layer(&made);
    }
}

/* A pattern of signs for each row of the transforms, which drives one of their cells to its end. */
static const int INPUT_SIGNS[][6] = {{1, 1, -1, -1, 1, 1}, {1, -1, -1, -1, 1, 1},
                                     {1, 1, 1, -1, 1, 1},  {1, -1, -1, 1, 1, 1},
                                     {1, 1, -1, -1, 1, 1}, {1, 1, 1, -1, -1, 1}};
static const int FILTER_SIGNS[][3] = {{1, 1, 1}, {1, -1, 1}};

TEST(no_transformed_cell_overflows) {
    for (int trial = 0; trial < 6 * 6 * 4; trial++) {
        mx_direct_convolution form = {.weights = {.channels = 2, 8, 3, 3}};
        form.down = form.across = (mx_direct_axis){6, 4, 1, 0};
        layer made = random_layer(form, false);
        const int *down = INPUT_SIGNS[trial % 6], *across = INPUT_SIGNS[trial / 6 % 6];
        made.form.weights.zero = trial / 72 ? 255 : 0;
        for (int i = 0; i < 36 * 2; i++)
            made.input[i] = (down[i / 12] * across[i / 2 % 6] > 0) == trial / 36 % 2 ? 255 : 0;
        for (int i = 0; i < 8 * 2 * 9; i++) {
            int filter = i / 18, sign = FILTER_SIGNS[filter % 2][i / 3 % 3];
            sign *= FILTER_SIGNS[filter / 2 % 2][i % 3];
            made.weights[i] = (sign > 0) == filter / 4 ? 127 : -128;
        }
        check_sums(&made);
    }
}

TEST(the_largest_sums_are_exact) {
    for (int trial = 0; trial < 4; trial++) {
        mx_direct_convolution form = {.weights = {.channels = MX_WINOGRAD_INT8_CHANNELS, 1, 3, 3}};
        form.down = form.across = (mx_direct_axis){6, 4, 1, 0};
        layer made = random_layer(form, false);
        made.form.weights.zero = trial % 2 ? 255 : 0;
        memset(made.input, 255 - made.form.weights.zero, 36 * MX_WINOGRAD_INT8_CHANNELS);
        memset(made.weights, trial / 2 ? 127 : -128, 9 * MX_WINOGRAD_INT8_CHANNELS);
        check_sums(&made);
    }
}

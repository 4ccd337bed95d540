#include "kernels/integer_gemm/integer_gemm.h"

#include <string.h>

#include "floats.h"
#include "variants.h"

static uint8_t *random_bytes(int64_t count, bool extreme) {
    const uint8_t ends[] = {0, 127, 128, 255};
    uint8_t *bytes = malloc((size_t)count);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = extreme ? ends[random_int(0, 3)] : (uint8_t)random_int(0, 255);
    return bytes;
}

static void *poisoned(int64_t bytes) { return memset(malloc((size_t)bytes), 0xAB, (size_t)bytes); }

static int integer(uint8_t byte, bool is_signed) { return is_signed ? (int8_t)byte : byte; }

static mx_integer_axis random_axis(bool is_plain) {
    mx_integer_axis axis = {random_int(1, 4), 0, 1, 1, 1, 0};
    if (is_plain) return axis.out_size = axis.size, axis;
    axis.kernel = random_int(1, 3), axis.stride = random_int(1, 2), axis.before = random_int(0, 2);
    axis.dilation = random_int(1, 2), axis.out_size = random_int(1, 3);
    return axis;
}

/* The cell of the input under a tap of a row's window, or -1 in the padding. */
static int64_t cell_of(const mx_integer_axis *axes, int64_t row, int64_t tap) {
    int64_t cell = 0, cells = 1;
    for (const mx_integer_axis *a = axes + MX_INTEGER_AXES; a-- > axes;) {
        const int64_t start = row % a->out_size * a->stride - a->before;
        const int64_t at = start + tap % a->kernel * a->dilation;
        if (at < 0 || at >= a->size) return -1;
        cell += at * cells, cells *= a->size, row /= a->out_size, tap /= a->kernel;
    }
    return cell + row * cells;
}

static void check_a_product(mx_instructions instructions) {
    const int64_t groups = random_int(1, 2), channels = random_int(1, 9);
    const int64_t filters = random_int(1, 70);
    const bool is_plain = random_int(0, 1), extreme = random_int(0, 1);
    mx_integer_gemm gemm = {.batch = random_int(1, 2), .block = random_int(1, 20)};
    gemm.is_signed = random_int(0, 1);
    const mx_integer_output output = gemm.output = (mx_integer_output){
        random_int(MX_SUMS, MX_ROUNDED), random_int(0, 1) ? -INFINITY : -9000, 70000,
        {(float)random_int(1, 3000), random_int(0, 255), false}};
    const int64_t size = output.kind == MX_ROUNDED ? 1 : 4;
    gemm.workers = random_int(1, 3);
    int64_t cells = gemm.batch, rows = gemm.batch, depth = channels;
    for (int a = 0; a < MX_INTEGER_AXES; a++) {
        gemm.axes[a] = random_axis(is_plain);
        cells *= gemm.axes[a].size, rows *= gemm.axes[a].out_size, depth *= gemm.axes[a].kernel;
    }
    gemm.input = (mx_integer_strides){channels, groups * channels};
    gemm.result = (mx_integer_strides){rows * filters * size, filters * size};
    const mx_integer_weights form = gemm.weights = (mx_integer_weights){
        instructions, groups, depth, filters, depth * filters, filters, 1, random_int(0, 1)};

    uint8_t *x = random_bytes(cells * groups * channels, extreme);
    uint8_t *x_zero = random_bytes(1, extreme);
    uint8_t *w = random_bytes(groups * depth * filters, extreme);
    uint8_t *zeros = random_bytes(groups * filters, extreme);
    float *scales = random_floats(groups * filters), *bias = random_floats(groups * filters);
    char *packed = poisoned(mx_integer_packed_bytes(&form));
    char *y = poisoned(groups * rows * filters * size);
    char *scratch = poisoned(mx_integer_scratch_bytes(&gemm));
    mx_integer_pack_routine(&form, (char *[]){(char *)w, (char *)zeros, packed}, 2);
    char *operands[] = {(char *)x, (char *)x_zero, packed,
                        (char *)scales, (char *)bias, y, scratch};
    if (output.kind == MX_SUMS) operands[3] = y, operands[4] = scratch;
    mx_integer_gemm_routine(&gemm, operands, 2);

    for (int trial = 0; trial < 200; trial++) {
        const int64_t at = random_int(0, (int)(groups * rows * filters) - 1);
        const int64_t group = at / filters / rows, row = at / filters % rows, f = at % filters;
        const int64_t filter = group * filters + f;
        int32_t sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            const int64_t cell = cell_of(gemm.axes, row, k / channels);
            if (cell < 0) continue;
            const uint8_t a = x[(cell * groups + group) * channels + k % channels];
            const uint8_t b = w[(group * depth + k) * filters + f];
            sum += (integer(a, gemm.is_signed) - integer(*x_zero, gemm.is_signed)) *
                   (integer(b, form.is_signed) - integer(zeros[filter], form.is_signed));
        }
        const double scaled = (double)sum * scales[filter] + bias[filter];
        const float real = fminf(fmaxf((float)scaled, output.low), output.high);
        const float steps = nearbyintf(real / output.qparams.scale) + (float)output.qparams.zero;
        if (output.kind == MX_SUMS) CHECK_EQUAL(((int32_t *)y)[at], sum);
        if (output.kind == MX_SCALED) CHECK(fabsf(((float *)y)[at] - real) <= 2e-7 * fabsf(real));
        if (output.kind == MX_ROUNDED) CHECK_EQUAL((uint8_t)y[at], fminf(fmaxf(steps, 0), 255));
    }
    free(x), free(x_zero), free(w), free(zeros), free(scales), free(bias);
    free(packed), free(y), free(scratch);
}

static void check_products(mx_instructions instructions) {
    for (int trial = 0; trial < 150; trial++) check_a_product(instructions);
}

TEST(portable_sums_are_exact) { check_products(MX_PORTABLE); }

#ifdef __x86_64__
TEST(avx2_sums_are_exact) {
    SKIP_UNLESS(best_instructions() >= MX_AVX2);
    check_products(MX_AVX2);
}

TEST(vnni_sums_are_exact) {
    SKIP_UNLESS(best_instructions() == MX_AVX512 && __builtin_cpu_supports("avx512vnni"));
    check_products(MX_AVX512);
}
#endif

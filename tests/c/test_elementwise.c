#include "kernels/elementwise/elementwise.h"

#include <float.h>
#include <string.h>

#include "floats.h"
#include "variants.h"

static mx_instruction instruction(const char *name, mx_instructions variant, int a, int b, int c,
                                  int target) {
    mx_function *function = mx_find_function(name, variant);
    CHECK(function != NULL);
    return (mx_instruction){function, {a, b, c}, target, 0, 0};
}

static void run(const mx_elementwise_program *program, const mx_loop *loops, int count,
                char *const *operands) {
    mx_loop merged[4];
    memcpy(merged, loops, (size_t)count * sizeof *loops);
    mx_elementwise op = {.program = program, .loop_count = count, .loops = merged};
    mx_elementwise_prepare(&op);
    mx_elementwise_routine(&op, operands, random_int(1, 3));
}

/* The function `name` on dense rows. */
static void apply(const char *name, mx_instructions variant, int itemsize, int64_t count, void *a,
                  void *b, void *y) {
    const mx_elementwise_program program = {variant, 2, 3, 1, {itemsize, itemsize, itemsize},
                                            {instruction(name, variant, 0, 1, 0, 2)}};
    run(&program, &(mx_loop){count, {itemsize, itemsize, itemsize}}, 1, (char *[]){a, b, y});
}

static void random_sizes(mx_loop *loops) {
    static const int sizes[] = {1, 2, 3, 8, 16, 17, 49, 96, 1030, 9000};
    do
        for (int i = 0; i < 3; i++) loops[i].size = sizes[random_int(0, 9)];
    while (loops[0].size * loops[1].size * loops[2].size > 30000);
}

/* In any order, with gaps, and broadcast if it may be. Returns exactly the bytes that it spans. */
static int64_t random_strides(mx_loop *loops, int operand, int itemsize, bool may_broadcast) {
    int order[] = {2, 1, 0};
    if (!random_int(0, 4)) random_permutation(3, order);
    int64_t stride = itemsize, span = itemsize;
    for (int i = 0; i < 3; i++) {
        mx_loop *loop = &loops[order[i]];
        loop->strides[operand] = 0;
        if (may_broadcast && !random_int(0, 2)) continue;
        if (!random_int(0, 5)) stride += itemsize;
        loop->strides[operand] = stride;
        span += (loop->size - 1) * stride, stride *= loop->size;
    }
    return span;
}

static int64_t offset_of(const mx_loop *loops, int operand, int64_t element) {
    int64_t offset = 0;
    for (int i = 2; i >= 0; element /= loops[i--].size)
        offset += element % loops[i].size * loops[i].strides[operand];
    return offset;
}

TEST(a_program_reads_and_writes_any_strides) {
    FOR_EACH_VARIANT(variant) for (int trial = 0; trial < 120; trial++) {
        /* a - b, or else where(a < b, a - b, a) */
        mx_elementwise_program program = {variant, 2, 3, 1, {4, 4, 4, 1, 4},
                                          {instruction("subtract:float32", variant, 0, 1, 0, 2)}};
        if (trial % 2) {
            program.register_count = 5, program.instruction_count = 3;
            program.instructions[0].target = 4;
            program.instructions[1] = instruction("less:float32", variant, 0, 1, 0, 3);
            program.instructions[2] = instruction("where:float32", variant, 3, 4, 0, 2);
        }
        mx_loop loops[3] = {{0}};
        random_sizes(loops);
        float *a = random_floats(random_strides(loops, 0, 4, true) / 4);
        float *b = random_floats(random_strides(loops, 1, 4, true) / 4);
        const int64_t span = random_strides(loops, 2, 4, false) / 4;
        float *y = random_floats(span);
        for (int64_t i = 0; i < span; i++) y[i] = NAN;
        run(&program, loops, 3, (char *[]){(char *)a, (char *)b, (char *)y});

        int64_t count = loops[0].size * loops[1].size * loops[2].size;
        for (int64_t i = 0; i < count; i++) {
            const float p = a[offset_of(loops, 0, i) / 4], q = b[offset_of(loops, 1, i) / 4];
            CHECK(y[offset_of(loops, 2, i) / 4] == (trial % 2 && p >= q ? p : p - q));
        }
        for (int64_t i = 0; i < span; i++) count -= !isnan(y[i]);
        CHECK_EQUAL(count, 0); /* the gaps are untouched */
        free(a), free(b), free(y);
    }
}

TEST(a_program_with_no_instruction_copies_any_width) {
    FOR_EACH_VARIANT(variant) for (int trial = 0; trial < 60; trial++) {
        const int itemsize = 1 << trial % 5;
        const mx_elementwise_program program = {variant, 1, 2, 0, {itemsize, itemsize}, {{0}}};
        mx_loop loops[3] = {{0}};
        random_sizes(loops);
        const int64_t span = random_strides(loops, 0, itemsize, true);
        char *x = malloc((size_t)span);
        char *y = malloc((size_t)random_strides(loops, 1, itemsize, false));
        for (int64_t i = 0; i < span; i++) x[i] = (char)(i % 251);
        run(&program, loops, 3, (char *[]){x, y});
        for (int64_t i = 0; i < loops[0].size * loops[1].size * loops[2].size; i++)
            CHECK(!memcmp(y + offset_of(loops, 1, i), x + offset_of(loops, 0, i), itemsize));
        free(x), free(y);
    }
}

TEST(the_result_may_be_an_input) {
    FOR_EACH_VARIANT(variant) for (int count = 1; count < 20000; count = 3 * count + 2) {
        float *a = random_floats(count), *b = random_floats(count), *y = random_floats(count);
        memcpy(y, a, (size_t)count * sizeof *a);
        apply("multiply:float32", variant, 4, count, y, b, y);
        for (int i = 0; i < count; i++) CHECK(y[i] == a[i] * b[i]);
        free(a), free(b), free(y);
    }
}

enum { SAMPLES = 6000 };

/* Special values, then any bits, then ordinary numbers. */
static float sample(int i) {
    static const float special[] = {0, -0.f, 1, -1, .5f, 2, -3, 1e-42f,
                                    FLT_MAX, INFINITY, -INFINITY, NAN};
    const uint32_t bits = (uint32_t)random_int(0, 0xffff) << 16 | (uint32_t)random_int(0, 0xffff);
    float any;
    memcpy(&any, &bits, sizeof any);
    if (isnan(any)) any = NAN; /* powf treats a signalling one differently */
    if (i < 1000) return special[random_int(0, 11)];
    return i < 3000 ? any : (float)random_int(-9000, 9000) / 400;
}

static bool is_close(float got, double exact, double relative, double absolute) {
    return same_float(got, (float)exact) || fabs(got - exact) <= relative * fabs(exact) + absolute;
}

static double relu(double x) { return x < 0 ? 0 : x; }
static double softplus(double x) { return relu(x) + log1p(exp(-fabs(x))); }

TEST(functions_of_one_float_agree_with_the_c_library) {
    const struct {
        const char *name;
        double (*exact)(double), relative, absolute;
    } functions[] = {
        {"floor:float32", floor, 0, 0},       {"ceil:float32", ceil, 0, 0},
        {"rint:float32", rint, 0, 0},         {"sqrt:float32", sqrt, 0, 0},
        {"relu:float32", relu, 0, 0},         {"softrelu:float32", softplus, 6e-7, 1e-38},
        {"log:float32", log, 3e-7, 0},        {"log1p:float32", log1p, 4e-7, 0},
        {"sin:float32", sin, 4e-7, 2e-8},     {"cos:float32", cos, 4e-7, 2e-8},
        {"arctan:float32", atan, 4e-7, 0},
    };
    float x[SAMPLES], y[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) x[i] = sample(i);
    FOR_EACH_VARIANT(variant) for (size_t f = 0; f < sizeof functions / sizeof *functions; f++) {
        apply(functions[f].name, variant, 4, SAMPLES, x, x, y);
        for (int i = 0; i < SAMPLES; i++) {
            const double exact = functions[f].exact(x[i]);
            check(is_close(y[i], exact, functions[f].relative, functions[f].absolute),
                  functions[f].name, __FILE__, __LINE__);
        }
    }
}

TEST(powers_and_extremes_agree_with_the_c_library) {
    float a[SAMPLES], b[SAMPLES], y[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        a[i] = sample(i), b[i] = i % 3 ? sample(i) : (float)random_int(-9, 9);
    FOR_EACH_VARIANT(variant) {
        apply("power:float32", variant, 4, SAMPLES, a, b, y);
        for (int i = 0; i < SAMPLES; i++) CHECK(is_close(y[i], pow(a[i], b[i]), 7e-8, 1e-45));
        apply("maximum:float32", variant, 4, SAMPLES, a, b, y);
        for (int i = 0; i < SAMPLES; i++)
            CHECK(same_float(y[i], isnan(a[i]) || isnan(b[i]) ? NAN : fmaxf(a[i], b[i])));
    }
}

/* The sanitizer sees any overflow, and the processor any bad division. */
TEST(integers_at_their_limits) {
    int64_t a[] = {INT64_MIN, 7, -7, -7, INT64_MAX}, b[] = {-1, 0, 2, 64, INT64_MAX}, y[5];
    const struct {
        const char *name;
        int64_t expected[5];
    } functions[] = {
        {"truncated_divide:int64", {INT64_MIN, 0, -3, 0, 1}},
        {"mod:int64", {0, 0, 1, 57, 0}},
        {"fmod:int64", {0, 0, -1, -7, 0}},
        {"add:int64", {INT64_MAX, 7, -5, 57, -2}},
        {"multiply:int64", {INT64_MIN, 0, -14, -448, 1}},
        {"abs:int64", {INT64_MIN, 7, 7, 7, INT64_MAX}},
        {"left_shift:int64", {0, 7, -28, 0, 0}},
        {"right_shift:int64", {-1, 7, -2, -1, 0}},
    };
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++) {
        apply(functions[f].name, MX_PORTABLE, 8, 5, a, b, y);
        check(!memcmp(y, functions[f].expected, sizeof y), functions[f].name, __FILE__, __LINE__);
    }
    CHECK(mx_find_function("sin:int64", MX_PORTABLE) == NULL);
}

/* The harness of the C tests. A program runs the one test that its argument names. */
#ifndef CHECK_H
#define CHECK_H

#include <stdbool.h>
#include <stdint.h>

#define TEST(name)                                                                                 \
    static void test_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void) {                               \
        register_test(#name, test_##name);                                                         \
    }                                                                                              \
    static void test_##name(void)

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal((int64_t)(actual), (int64_t)(expected), #actual, __FILE__, __LINE__)
#define SKIP_UNLESS(condition) skip_unless(condition, #condition)

void register_test(const char *name, void (*body)(void));
void check(bool holds, const char *text, const char *file, int line);
void skip_unless(bool holds, const char *text);
void check_equal(int64_t actual, int64_t expected, const char *text, const char *file, int line);

/* From `low` to `high` inclusive. Every test sees the same sequence on every run. */
int random_int(int low, int high);
void random_permutation(int count, int *values);

#endif

#include "check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    const char *name;
    void (*body)(void);
} tests[256];
static int test_count;

void register_test(const char *name, void (*body)(void)) {
    CHECK(test_count < (int)(sizeof tests / sizeof *tests));
    tests[test_count].name = name;
    tests[test_count++].body = body;
}

void check(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: %s is false\n", file, line, text);
    _Exit(1); /* skips the leak check, which would bury the message */
}

void skip_unless(bool holds, const char *text) {
    if (holds) return;
    fprintf(stderr, "%s is false", text);
    _Exit(77); /* as conftest.py expects */
}

void check_equal(int64_t actual, int64_t expected, const char *text, const char *file, int line) {
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: %s is %" PRId64 ", not %" PRId64 "\n", file, line, text, actual,
            expected);
    _Exit(1);
}

int random_int(int low, int high) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return low + (int)((state >> 33) % (uint64_t)(high - low + 1));
}

void random_permutation(int count, int *values) {
    for (int i = 0; i < count; i++) {
        int place = random_int(0, i);
        if (place != i) values[i] = values[place];
        values[place] = i;
    }
}

int main(int argc, char **argv) {
    for (int i = 0; argc == 2 && i < test_count; i++) {
        if (strcmp(tests[i].name, argv[1]) != 0) continue;
        tests[i].body();
        return 0;
    }
    fprintf(stderr, "usage: %s TEST, which is one of:\n", argv[0]);
    for (int i = 0; i < test_count; i++) fprintf(stderr, "  %s\n", tests[i].name);
    return 2;
}

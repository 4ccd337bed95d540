/* Prints one core's float32 operations per second, on multiply-adds that never leave registers. */
#include <stdio.h>
#include <time.h>

enum { CHAINS = 12, STEPS = 50000000 };

typedef float widest __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(void) {
    volatile widest unknown = (widest){0} + 0.5f;
    widest half = unknown, sums[CHAINS];
    for (int i = 0; i < CHAINS; i++) sums[i] = unknown;
    double start = now();
    for (int step = 0; step < STEPS; step++)
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * half + half;
    for (int i = 0; i < CHAINS; i++) unknown = sums[i];
    printf("%g\n", 2.0 * STEPS * CHAINS * sizeof(widest) / sizeof(float) / (now() - start));
    return 0;
}

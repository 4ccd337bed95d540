#include "kernels/copy/remap.h"

#include <math.h>
#include <stdlib.h>

#include "check.h"

enum { AXES = 3, RUNS = 3, LONGEST_RUN = 9000 };

/* A random run into an axis of `size`, and its positions by the definition. */
static mx_run random_run(int size, int longest, int64_t *positions) {
    mx_run run = {(mx_run_kind)random_int(0, 3), random_int(1, longest), .list = positions};
    run.divisor = random_int(0, 1) ? 1 : random_int(2, 5);
    run.start = random_int(0, size * (int)run.divisor - 1), run.step = random_int(-3, 3);
    run.coordinates = (mx_coordinates){0.5, size, (double)run.length, -0.5};
    run.bias = 0.5f * (float)random_int(-1, 1), run.rounds_up = random_int(0, 1);
    if (random_int(0, 4) == 0) run = (mx_run){MX_RUN_LINEAR, run.length, -1, 0, .divisor = 1};
    for (int64_t i = 0; i < run.length; i++) {
        const int64_t dividend = run.start + i * run.step;
        if (run.kind == MX_RUN_LISTED) {
            positions[i] = random_int(-1, size - 1);
        } else if (run.kind == MX_RUN_ROUNDED) {
            float x = (float)((i + 0.5) * size / run.length - 0.5) + run.bias;
            positions[i] = (int64_t)fmin(fmax(run.rounds_up ? ceil(x) : floor(x), 0), size - 1);
        } else if (run.start >= 0 && (dividend < 0 || dividend >= size * run.divisor)) {
            run.length = i;
        } else {
            const bool is_gap = run.kind == MX_RUN_SPARSE && dividend % run.divisor;
            positions[i] = is_gap ? -1 : dividend / run.divisor;
        }
    }
    return run;
}

static void check_random_remap(int longest_row) {
    static int64_t positions[AXES][RUNS * LONGEST_RUN];
    mx_run runs[AXES][RUNS];
    mx_remap remap = {random_int(1, AXES), .itemsize = 1 << random_int(0, 3), .fill = "abcdefgh"};
    remap.chunk = remap.itemsize * random_int(1, 3);
    int64_t source_bytes = remap.chunk, chunks = 1;
    for (int n = remap.ndim - 1; n >= 0; n--) {
        const int longest = n == remap.ndim - 1 ? longest_row : 2;
        const int size = random_int(1, longest + 3);
        mx_remap_axis *axis = &remap.axes[n];
        *axis = (mx_remap_axis){0, 0, size, source_bytes, runs[n], random_int(1, RUNS)};
        for (int i = 0; i < axis->run_count; i++) {
            runs[n][i] = random_run(size, longest, positions[n] + axis->period);
            axis->period += runs[n][i].length;
        }
        axis->length = random_int(1, 3 * longest);
        source_bytes *= size, chunks *= axis->length;
    }
    char *source = malloc((size_t)source_bytes), *target = calloc((size_t)chunks, remap.chunk);
    for (int64_t i = 0; i < source_bytes; i++) source[i] = (char)random_int(1, 96);
    mx_remap_routine(&remap, (char *[]){source, target}, random_int(1, 3));

    for (int64_t number = 0; number < chunks; number++) {
        int64_t offset = 0, rest = number;
        bool filled = false;
        for (int n = remap.ndim - 1; n >= 0; rest /= remap.axes[n--].length) {
            const int64_t cell = rest % remap.axes[n].length % remap.axes[n].period;
            const int64_t position = positions[n][cell];
            offset += position * remap.axes[n].source_stride, filled |= position < 0;
        }
        for (int64_t i = 0; i < remap.chunk; i++)
            CHECK_EQUAL(target[number * remap.chunk + i],
                        filled ? remap.fill[i % remap.itemsize] : source[offset + i]);
    }
    free(source), free(target);
}

TEST(each_chunk_is_picked_or_filled) {
    for (int trial = 0; trial < 2000; trial++) check_random_remap(6);
}

TEST(rows_may_be_longer_than_the_window_of_positions) {
    for (int trial = 0; trial < 60; trial++) check_random_remap(LONGEST_RUN);
}

#include "kernels/gather/gather.h"

#include <dnnl_types.h>
#include <string.h>

#include "floats.h"

static int locate(const mx_locate *op, const void *indices, int64_t *offsets) {
    return mx_locate_routine(op, (char *[]){(char *)indices, (char *)offsets}, random_int(1, 3));
}

TEST(coordinates_become_offsets) {
    const mx_locate wide = {3, 8, 2, {4, 5}, {100, -4}}, narrow = {3, 4, 2, {4, 5}, {100, -4}};
    int64_t offsets[6];
    CHECK_EQUAL(locate(&wide, (int64_t[]){0, 4, -1, -5, 2, 1}, offsets), dnnl_success);
    CHECK_EQUAL(locate(&narrow, (int32_t[]){0, 4, -1, -5, 2, 1}, offsets + 3), dnnl_success);
    for (int i = 0; i < 6; i++) CHECK_EQUAL(offsets[i], ((int[]){-16, 300, 196})[i % 3]);
}

TEST(an_index_out_of_range_is_refused_wherever_it_stands) {
    const int64_t wild[] = {5, -6, INT64_MAX, INT64_MIN, (int64_t)1 << 32, INT64_MAX - 4};
    for (int trial = 0; trial < 6 * 37; trial++) {
        int64_t indices[37] = {0}, offsets[37];
        indices[trial / 6] = wild[trial % 6];
        CHECK_EQUAL(locate(&(mx_locate){37, 8, 1, {5}, {4}}, indices, offsets),
                    dnnl_invalid_arguments);
    }
    CHECK_EQUAL(locate(&(mx_locate){1, 4, 1, {0}, {4}}, (int32_t[]){0}, (int64_t[1]){0}),
                dnnl_invalid_arguments);
}

enum { OUTER = 3, ROWS = 7 };

/* Takes `count` of the middle axis of (OUTER, ROWS) chunks, by each outer position's own rows. */
static mx_gather take(mx_scatter_kind kind, int64_t count, int64_t chunk, int64_t *offsets) {
    for (int i = 0; i < OUTER * count; i++) offsets[i] = random_int(0, ROWS - 1) * chunk;
    return (mx_gather){2, kind, chunk, {{OUTER, ROWS * chunk, count}, {count, 0, 1}}};
}

TEST(chunks_of_every_size_are_gathered) {
    for (int chunk = 1; chunk < 70; chunk++) {
        const int count = random_int(1, 11);
        int64_t offsets[OUTER * count];
        char source[OUTER * ROWS * chunk], target[OUTER * count * chunk];
        for (size_t i = 0; i < sizeof source; i++) source[i] = (char)random_int(0, 127);
        memset(target, -1, sizeof target);
        const mx_gather op = take(MX_SCATTER_ASSIGN, count, chunk, offsets);
        mx_gather_routine(&op, (char *[]){source, (char *)offsets, target}, random_int(1, 4));
        for (int i = 0; i < OUTER * count; i++) {
            const char *taken = source + i / count * ROWS * chunk + offsets[i];
            CHECK(!memcmp(target + i * chunk, taken, (size_t)chunk));
        }
    }
}

TEST(updates_apply_in_order) {
    for (int trial = 0; trial < 200; trial++) {
        const int count = random_int(1, 11), width = 1 + trial / 5, size = OUTER * ROWS * width;
        int64_t offsets[OUTER * count];
        float *target = random_floats(size), *updates = random_floats(OUTER * count * width);
        float expected[size];
        target[random_int(0, size - 1)] = updates[random_int(0, count - 1)] = NAN;
        memcpy(expected, target, sizeof expected);
        const mx_gather op = take(trial % 5, count, 4 * width, offsets);
        for (int i = 0; i < OUTER * count * width; i++) {
            const int row = i / width;
            float *a = expected + row / count * ROWS * width + offsets[row] / 4 + i % width;
            const float b = updates[i];
            *a = (float[]){b, *a + b, *a * b, larger(*a, b), smaller(*a, b)}[op.kind];
        }
        mx_scatter_routine(&op, (char *[]){(char *)updates, (char *)offsets, (char *)target}, 3);
        for (int i = 0; i < size; i++) CHECK(same_float(target[i], expected[i]));
        free(target), free(updates);
    }
}

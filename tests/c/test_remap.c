#include "remap.h"

#include <stdlib.h>

#include "check.h"

enum { AXES = 3, LONGEST = 9 };

TEST(prepare_finds_the_longest_run) {
    const int64_t offsets[] = {-1, 0, 8, 8, 16, 24, -1, 32};
    mx_remap remap = {.ndim = 1, .chunk = 8, .shape = {8}, .offsets = {offsets}};
    mx_remap_prepare(&remap);
    CHECK_EQUAL(remap.run_begin, 3);
    CHECK_EQUAL(remap.run_end, 6);
}

TEST(prepare_finds_no_run_in_fill) {
    mx_remap remap = {.ndim = 1, .chunk = 4, .shape = {2}, .offsets = {(int64_t[]){-1, -1}}};
    mx_remap_prepare(&remap);
    CHECK_EQUAL(remap.run_end - remap.run_begin, 0);
}

TEST(each_chunk_is_picked_or_filled) {
    for (int trial = 0; trial < 500; trial++) {
        mx_remap remap = {random_int(1, AXES), .itemsize = 1 << random_int(0, 3)};
        remap.fill = "abcdefgh";
        remap.chunk = remap.itemsize * random_int(1, 3);
        int64_t offsets[AXES][LONGEST], source_bytes = remap.chunk, chunks = 1;
        for (int axis = remap.ndim - 1; axis >= 0; axis--) {
            int size = random_int(1, 6), pick = -1;
            remap.shape[axis] = random_int(1, LONGEST), remap.offsets[axis] = offsets[axis];
            for (int i = 0; i < remap.shape[axis]; i++) {
                pick = random_int(0, 1) ? (pick + 1) % size : random_int(-1, size - 1);
                offsets[axis][i] = pick < 0 ? -1 : pick * source_bytes;
            }
            source_bytes *= size, chunks *= remap.shape[axis];
        }
        char *source = malloc((size_t)source_bytes), *target = calloc((size_t)chunks, remap.chunk);
        for (int64_t i = 0; i < source_bytes; i++) source[i] = (char)random_int(1, 96);
        mx_remap_prepare(&remap);
        mx_remap_routine(&remap, (char *[]){source, target}, random_int(1, 3));

        for (int64_t number = 0; number < chunks; number++) {
            int64_t offset = 0, rest = number;
            bool filled = false;
            for (int axis = remap.ndim - 1; axis >= 0; rest /= remap.shape[axis--]) {
                offset += offsets[axis][rest % remap.shape[axis]];
                filled |= offsets[axis][rest % remap.shape[axis]] < 0;
            }
            for (int64_t i = 0; i < remap.chunk; i++)
                CHECK_EQUAL(target[number * remap.chunk + i],
                            filled ? remap.fill[i % remap.itemsize] : source[offset + i]);
        }
        free(source), free(target);
    }
}

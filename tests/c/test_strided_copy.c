#include <stdlib.h>
#include <string.h>

#include "kernels/copy/strided_copy.h"
#include "samples.h"

static char *random_bytes(int64_t size) {
    char *bytes = malloc((size_t)size);
    for (int64_t i = 0; i < size; i++) bytes[i] = (char)random_int(1, 127);
    return bytes;
}

static void check_gathered(const mx_view *view, const mx_layout *storage, const char *data,
                           const char *dense) {
    for (int64_t i = 0; i < mx_view_count(view); i++) {
        const char *element = data + address_of(storage, element_of(view, i));
        CHECK(!memcmp(dense + i * storage->itemsize, element, (size_t)storage->itemsize));
    }
}

static void check_gather(const mx_view *view, const mx_layout *storage, const char *data) {
    char *dense = calloc((size_t)mx_view_count(view), (size_t)storage->itemsize);
    mx_copy_to_dense(view, storage, data, dense);
    check_gathered(view, storage, data, dense);
    free(dense);
}

TEST(gather_reads_any_view_of_any_dense_layout) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_layout(2);
        mx_view view = random_view(&storage);
        char *data = random_bytes(mx_layout_span(&storage));
        check_gather(&view, &storage, data);
        free(data);
    }
}

TEST(gather_follows_negative_zero_and_overlapping_strides) {
    enum { REACH = 2 * 16 * SAMPLE_COUNT };
    char *data = random_bytes(2 * REACH);
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_strided_layout();
        mx_view view = random_view(&storage);
        check_gather(&view, &storage, data + REACH + 1); /* unaligned, too */
    }
    free(data);
}

TEST(gather_repeats_broadcast_elements) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_layout(2);
        mx_view view = random_view(&storage);
        int axis = random_int(0, view.ndim);
        mx_view_insert(&view, axis);
        view.shape[axis] = 3;
        char *data = random_bytes(mx_layout_span(&storage));
        check_gather(&view, &storage, data);
        free(data);
    }
}

TEST(scatter_writes_the_view_and_nothing_else) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_layout(2);
        mx_view view = random_view(&storage);
        int64_t span = mx_layout_span(&storage), bytes = mx_view_count(&view) * storage.itemsize;
        char *data = calloc((size_t)span, 1), *dense = random_bytes(bytes);
        mx_copy_from_dense(&view, &storage, data, dense);
        check_gathered(&view, &storage, data, dense);
        int64_t written = 0;
        for (int64_t i = 0; i < span; i++) written += data[i] != 0;
        CHECK_EQUAL(written, bytes);
        free(data);
        free(dense);
    }
}

TEST(an_empty_view_touches_no_memory) {
    mx_layout storage = nChw8c(2, 3, 0, 4);
    mx_view view;
    mx_view_whole(&view, storage.ndim, storage.shape);
    char data = 1, dense = 2;
    mx_copy_to_dense(&view, &storage, &data, &dense);
    mx_copy_from_dense(&view, &storage, &data, &dense);
    CHECK(data == 1 && dense == 2);
}

TEST(a_scalar_is_one_element) {
    mx_layout storage = {.itemsize = sizeof(double)};
    double value = 2.5, copy = 0;
    mx_copy_to_dense(&(mx_view){0}, &storage, (char *)&value, (char *)&copy);
    CHECK(copy == 2.5);
}

TEST(routines_convert_to_and_from_a_padded_layout) {
    mx_layout layout = nChw8c(1, 3, 1, 2);
    float dense[] = {1, 2, 3, 4, 5, 6}, blocked[16], back[6];
    memset(blocked, 0xff, sizeof blocked);
    CHECK(!mx_copy_from_dense_routine(&layout, (char *[]){(char *)dense, (char *)blocked}, 2));
    CHECK(!mx_zero_padding_routine(&layout, (char *[]){(char *)blocked}, 2));
    CHECK(!memcmp(blocked, (float[16]){1, 3, 5, [8] = 2, 4, 6}, sizeof blocked));
    CHECK(!mx_copy_to_dense_routine(&layout, (char *[]){(char *)blocked, (char *)back}, 2));
    CHECK(!memcmp(back, dense, sizeof dense));
}

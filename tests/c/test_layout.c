#include <dnnl.h>
#include <stdlib.h>
#include <string.h>

#include "samples.h"

/* Has oneDNN reorder 0, 1, 2, ... into `tag`, and looks for each value where we say it is. */
static void compare_with_onednn(mx_layout layout, const int *order, dnnl_format_tag_t tag) {
    layout.itemsize = sizeof(float);
    CHECK(mx_layout_pack(&layout, order));

    dnnl_engine_t engine;
    dnnl_stream_t stream;
    CHECK(!dnnl_engine_create(&engine, dnnl_cpu, 0));
    CHECK(!dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    dnnl_memory_desc_t descs[2];
    CHECK(!dnnl_memory_desc_create_with_strides(&descs[0], layout.ndim, layout.shape, dnnl_f32, 0));
    CHECK(!dnnl_memory_desc_create_with_tag(&descs[1], layout.ndim, layout.shape, dnnl_f32, tag));
    CHECK_EQUAL(mx_layout_span(&layout), dnnl_memory_desc_get_size(descs[1]));

    float *data[2];
    dnnl_exec_arg_t arguments[] = {{.arg = DNNL_ARG_SRC}, {.arg = DNNL_ARG_DST}};
    for (int i = 0; i < 2; i++) {
        data[i] = malloc(dnnl_memory_desc_get_size(descs[i]));
        CHECK(!dnnl_memory_create(&arguments[i].memory, descs[i], engine, data[i]));
    }
    for (int64_t i = 0; i < mx_layout_count(&layout); i++) data[0][i] = (float)i;
    dnnl_primitive_desc_t choice;
    dnnl_primitive_t reorder;
    CHECK(!dnnl_reorder_primitive_desc_create(&choice, descs[0], engine, descs[1], engine, NULL));
    CHECK(!dnnl_primitive_create(&reorder, choice));
    CHECK(!dnnl_primitive_execute(reorder, stream, 2, arguments));
    for (int64_t i = 0; i < mx_layout_count(&layout); i++)
        CHECK_EQUAL(data[1][address_of(&layout, i) / layout.itemsize], i);

    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(choice);
    for (int i = 0; i < 2; i++) {
        dnnl_memory_destroy(arguments[i].memory);
        dnnl_memory_desc_destroy(descs[i]);
        free(data[i]);
    }
    dnnl_stream_destroy(stream);
    dnnl_engine_destroy(engine);
}

TEST(channels_last_matches_onednn) {
    mx_layout layout = {.ndim = 4, .shape = {2, 5, 3, 4}};
    compare_with_onednn(layout, (int[]){0, 2, 3, 1}, dnnl_nhwc);
}

TEST(padded_channel_blocks_match_onednn) {
    compare_with_onednn(nChw8c(2, 19, 3, 4), NULL, dnnl_nChw8c);
}

TEST(reordered_weight_blocks_match_onednn) {
    mx_layout layout = {.ndim = 4, .shape = {20, 3, 2, 3},
                        .nblocks = 1, .block_axes = {0}, .block_sizes = {16}};
    compare_with_onednn(layout, (int[]){0, 2, 3, 1}, dnnl_Ohwi16o);
}

TEST(an_axis_blocked_twice_matches_onednn) {
    mx_layout layout = {.ndim = 4, .shape = {20, 19, 2, 3},
                        .nblocks = 3, .block_axes = {1, 0, 1}, .block_sizes = {4, 16, 4}};
    compare_with_onednn(layout, NULL, dnnl_OIhw4i16o4i);
}

TEST(pack_refuses_sizes_past_63_bits) {
    mx_layout layout = {.itemsize = 4, .ndim = 2, .shape = {1 << 30, 1 << 30}};
    CHECK(mx_layout_pack(&layout, NULL));
    layout.itemsize = 8;
    CHECK(!mx_layout_pack(&layout, NULL));
}

TEST(pack_refuses_blocks_past_63_bits) {
    mx_layout layout = {.itemsize = 4, .ndim = 1, .shape = {1}, .nblocks = 3,
                        .block_sizes = {1 << 30, 1 << 30, 1 << 30}};
    CHECK(!mx_layout_pack(&layout, NULL));
}

TEST(empty_layouts_span_nothing_and_scalars_one_item) {
    mx_layout empty = nChw8c(2, 3, 0, 4), scalar = {.itemsize = 8};
    CHECK_EQUAL(mx_layout_count(&empty), 0);
    CHECK_EQUAL(mx_layout_span(&empty), 0);
    mx_layout_zero_padding(&empty, (char[1]){0});
    CHECK_EQUAL(mx_layout_count(&scalar), 1);
    CHECK_EQUAL(mx_layout_span(&scalar), 8);
    CHECK(mx_layout_is_default(&scalar) && mx_layout_is_dense(&scalar));
}

/* How many elements cover each byte of the span. */
static char *coverage(const mx_layout *layout) {
    char *covered = calloc((size_t)mx_layout_span(layout), 1);
    for (int64_t i = 0; i < mx_layout_count(layout); i++)
        for (int64_t byte = 0; byte < layout->itemsize; byte++)
            covered[address_of(layout, i) + byte]++;
    return covered;
}

TEST(packed_layouts_are_dense_and_never_overlap) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout layout = random_layout(3);
        CHECK(mx_layout_is_dense(&layout) && mx_layout_is_nested(&layout));
        char *covered = coverage(&layout);
        size_t span = (size_t)mx_layout_span(&layout);
        CHECK(!memchr(covered, 2, span));
        CHECK_EQUAL(mx_layout_has_padding(&layout), memchr(covered, 0, span) != NULL);
        free(covered);
    }
}

TEST(zero_padding_clears_all_padding_and_no_element) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout layout = random_layout(3);
        size_t span = (size_t)mx_layout_span(&layout);
        char *covered = coverage(&layout), *data = memset(malloc(span), 1, span);
        mx_layout_zero_padding(&layout, data);
        CHECK(memcmp(data, covered, span) == 0);
        free(covered);
        free(data);
    }
}

TEST(packing_in_a_layouts_order_moves_nothing) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout layout = random_layout(3), packed = layout;
        int order[MX_MAX_AXES];
        mx_layout_order(&layout, order);
        CHECK(mx_layout_pack(&packed, order));
        for (int64_t i = 0; i < mx_layout_count(&layout); i++)
            CHECK_EQUAL(address_of(&packed, i), address_of(&layout, i));
    }
}

TEST(default_means_row_major_addresses) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout layout = random_strided_layout();
        bool row_major = true;
        for (int64_t i = 0; i < mx_layout_count(&layout); i++)
            row_major &= address_of(&layout, i) == i * layout.itemsize;
        CHECK_EQUAL(mx_layout_is_default(&layout), row_major);
    }
}

TEST(nested_strides_share_no_byte_and_dense_ones_leave_none) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout layout = random_strided_layout();
        if (!mx_layout_is_nested(&layout)) {
            CHECK(!mx_layout_is_dense(&layout));
            continue;
        }
        char *covered = coverage(&layout);
        size_t span = (size_t)mx_layout_span(&layout);
        CHECK(!memchr(covered, 2, span));
        CHECK_EQUAL(mx_layout_is_dense(&layout), !memchr(covered, 0, span));
        free(covered);
    }
}

TEST(normalize_keeps_addresses_and_forgets_unused_strides) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout layout = random_strided_layout(), one = layout, other = layout;
        for (int axis = 0; axis < layout.ndim; axis++)
            if (layout.shape[axis] == 1) other.strides[axis] = random_int(-99, 99);
        mx_layout_normalize(&one);
        mx_layout_normalize(&other);
        CHECK(memcmp(&one, &other, sizeof one) == 0);
        for (int64_t i = 0; i < mx_layout_count(&layout); i++)
            CHECK_EQUAL(address_of(&one, i), address_of(&layout, i));
    }
}

TEST(normalize_ignores_a_huge_stride_that_is_never_taken) {
    mx_layout layout = {.itemsize = 4, .ndim = 2, .shape = {1, 3}, .strides = {INT64_MAX, 8}};
    mx_layout_normalize(&layout);
    CHECK_EQUAL(layout.strides[0], 24);
}

#include <string.h>

#include "samples.h"

static mx_view whole_of(const mx_layout *storage) {
    mx_view view;
    mx_view_whole(&view, storage->ndim, storage->shape);
    return view;
}

static void check_elements(const mx_view *view, int count, const int *expected) {
    CHECK_EQUAL(mx_view_count(view), count);
    for (int i = 0; i < count; i++) CHECK_EQUAL(element_of(view, i), expected[i]);
}

TEST(indexing_matches_numpy) {
    mx_view view;
    mx_view_whole(&view, 3, (int64_t[]){2, 3, 4}); /* arange(24).reshape(2, 3, 4) */
    mx_view_slice(&view, 2, 3, -2, 2);             /* [:, :, ::-2] */
    check_elements(&view, 12, (int[]){3, 1, 7, 5, 11, 9, 15, 13, 19, 17, 23, 21});
    mx_view_select(&view, 1, 2); /* [:, 2] */
    check_elements(&view, 4, (int[]){11, 9, 23, 21});
    mx_view_insert(&view, 1); /* [:, None] */
    CHECK(view.ndim == 3 && view.shape[1] == 1);
    mx_view_transpose(&view, (int[]){2, 0, 1});
    CHECK(view.shape[0] == 2 && view.shape[1] == 2 && view.shape[2] == 1);
    check_elements(&view, 4, (int[]){11, 23, 9, 21});
}

TEST(a_slice_of_one_may_have_any_step) {
    mx_view view;
    mx_view_whole(&view, 2, (int64_t[]){3, 2});
    mx_view_slice(&view, 0, 1, INT64_MAX, 1);
    check_elements(&view, 2, (int[]){2, 3});
}

TEST(empty_views_reshape_and_have_a_layout) {
    mx_layout storage = nChw8c(2, 16, 3, 3), layout;
    mx_view view = whole_of(&storage);
    int64_t offset;
    mx_view_slice(&view, 1, 16, 1, 0);
    CHECK(mx_view_reshape(&view, 2, (int64_t[]){0, 7}));
    CHECK(mx_view_describe(&view, &storage, &layout, &offset));
    CHECK(layout.ndim == 2 && layout.shape[1] == 7 && offset == 0);
    CHECK_EQUAL(mx_layout_span(&layout), 0);
}

/* If any strides do, they are the distances from the first element to its neighbours. */
static bool strides_exist(const mx_view *view, int ndim, const int64_t *shape) {
    mx_view guess;
    mx_view_whole(&guess, ndim, shape);
    guess.offset = view->offset;
    for (int axis = 0; axis < ndim; axis++)
        guess.strides[axis] = element_of(view, guess.strides[axis]) - view->offset;
    for (int64_t i = 0; i < mx_view_count(view); i++)
        if (element_of(&guess, i) != element_of(view, i)) return false;
    return true;
}

TEST(reshape_succeeds_exactly_where_strides_exist) {
    int refusals = 0;
    for (int trial = 0; trial < 4 * TRIALS; trial++) {
        mx_layout storage = random_layout(0);
        mx_view view = random_view(&storage), reshaped = view;
        int64_t shape[MX_MAX_AXES];
        int ndim = random_shape(mx_view_count(&view), shape);
        bool done = mx_view_reshape(&reshaped, ndim, shape);
        CHECK_EQUAL(done, strides_exist(&view, ndim, shape));
        CHECK_EQUAL(reshaped.ndim, done ? ndim : view.ndim);
        CHECK(!memcmp(reshaped.shape, done ? shape : view.shape, reshaped.ndim * sizeof *shape));
        for (int64_t i = 0; i < mx_view_count(&view); i++)
            CHECK_EQUAL(element_of(&reshaped, i), element_of(&view, i));
        refusals += !done;
    }
    CHECK(refusals > TRIALS / 10);
}

static mx_layout random_storage(void) {
    return random_int(0, 2) ? random_layout(2) : random_strided_layout();
}

TEST(coalesce_keeps_every_address) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_storage(), merged;
        mx_storage_coalesce(&storage, &merged);
        CHECK_EQUAL(mx_layout_count(&merged), mx_layout_count(&storage));
        for (int64_t i = 0; i < mx_layout_count(&storage); i++)
            CHECK_EQUAL(address_of(&merged, i), address_of(&storage, i));
        if (mx_layout_is_default(&storage)) CHECK_EQUAL(merged.ndim, 1);
    }
}

TEST(a_described_view_addresses_its_own_elements) {
    int blocked = 0;
    for (int trial = 0; trial < 8 * TRIALS; trial++) {
        mx_layout storage = random_storage(), layout;
        mx_view view = random_view(&storage);
        int64_t offset;
        if (!mx_view_describe(&view, &storage, &layout, &offset)) continue;
        CHECK_EQUAL(mx_layout_count(&layout), mx_view_count(&view));
        for (int64_t i = 0; i < mx_view_count(&view); i++)
            CHECK_EQUAL(offset + address_of(&layout, i),
                        address_of(&storage, element_of(&view, i)));
        blocked += layout.nblocks > 0;
    }
    CHECK(blocked > TRIALS / 10);
}

/* Kernels write whole blocks, so a view's padding must not be its neighbours' elements. */
TEST(a_blocked_view_spans_no_other_element) {
    for (int trial = 0; trial < 4 * TRIALS; trial++) {
        mx_layout storage = random_layout(2), layout;
        mx_view view = random_view(&storage);
        int64_t offset, inside = 0;
        if (!mx_view_describe(&view, &storage, &layout, &offset) || !layout.nblocks) continue;
        int64_t end = offset + mx_layout_span(&layout);
        CHECK(mx_layout_is_dense(&layout) && end <= mx_layout_span(&storage));
        for (int64_t i = 0; i < mx_layout_count(&storage); i++)
            inside += address_of(&storage, i) >= offset && address_of(&storage, i) < end;
        CHECK_EQUAL(inside, mx_view_count(&view));
    }
}

TEST(every_view_of_a_default_layout_is_described) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_layout(0), layout;
        CHECK(mx_layout_pack(&storage, NULL));
        mx_view view = random_view(&storage);
        CHECK(mx_view_describe(&view, &storage, &layout, &(int64_t){0}));
    }
}

TEST(every_slice_of_a_plain_layout_is_described) {
    for (int trial = 0; trial < TRIALS; trial++) {
        mx_layout storage = random_strided_layout(), layout;
        mx_view view = whole_of(&storage);
        for (int axis = 0; axis < view.ndim; axis++) slice_at_random(&view, axis);
        CHECK(mx_view_describe(&view, &storage, &layout, &(int64_t){0}));
    }
}

static int64_t offset_of_slice(mx_layout storage, int axis, int64_t start, int64_t count) {
    mx_view view = whole_of(&storage);
    mx_view_slice(&view, axis, start, 1, count);
    int64_t offset;
    return mx_view_describe(&view, &storage, &(mx_layout){0}, &offset) ? offset : -1;
}

TEST(batches_and_whole_blocks_stay_blocked) {
    const int64_t block = 3 * 3 * 8 * 4;
    CHECK_EQUAL(offset_of_slice(nChw8c(4, 20, 3, 3), 0, 1, 2), 3 * block);
    CHECK_EQUAL(offset_of_slice(nChw8c(1, 20, 3, 3), 1, 8, 8), block);
    CHECK_EQUAL(offset_of_slice(nChw8c(1, 20, 3, 3), 1, 16, 4), 2 * block);
}

TEST(split_blocks_and_gaps_are_not_described) {
    CHECK_EQUAL(offset_of_slice(nChw8c(1, 20, 3, 3), 1, 4, 8), -1);
    CHECK_EQUAL(offset_of_slice(nChw8c(1, 20, 3, 3), 1, 8, 4), -1);
    CHECK_EQUAL(offset_of_slice(nChw8c(2, 20, 3, 3), 1, 8, 8), -1);
}

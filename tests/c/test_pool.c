#include <sanitizer/asan_interface.h>
#include <string.h>

#include "check.h"
#include "core/pool.h"

enum { KB = 1 << 10, MB = 1 << 20 };

static size_t random_size(void) { return (size_t)random_int(0, 1 << random_int(0, 22)); }

TEST(buffers_are_aligned_and_as_large_as_asked) {
    mx_pool pool = {.limit = 8 * MB};
    for (int shift = 0; shift <= 23; shift++) {
        for (size_t size = (1u << shift) - 1; size <= (1u << shift) + 1; size++) {
            char *buffer = mx_pool_take(&pool, size);
            CHECK(buffer && (uintptr_t)buffer % MX_POOL_ALIGNMENT == 0);
            memset(buffer, 1, size);
            mx_pool_give(&pool, buffer, size);
        }
    }
    mx_pool_clear(&pool);
}

TEST(a_returned_buffer_is_used_again) {
    mx_pool pool = {.limit = 8 * MB};
    for (int trial = 0; trial < 200; trial++) {
        size_t size = random_size();
        void *buffer = mx_pool_take(&pool, size);
        mx_pool_give(&pool, buffer, size);
        CHECK(pool.idle_bytes >= size);
        CHECK(mx_pool_take(&pool, size) == buffer);
        CHECK_EQUAL(pool.idle_bytes, 0);
        mx_pool_give(&pool, buffer, size);
        mx_pool_clear(&pool);
    }
}

TEST(poison_fills_fresh_and_returned_buffers) {
    mx_pool pool = {.limit = 8 * MB, .poisons = true};
    for (size_t size = 101; size < 4 * MB; size *= 10) {
        for (int use = 0; use < 2; use++) {
            unsigned char *buffer = mx_pool_take(&pool, size);
            CHECK(buffer[0] == 0xFF && memcmp(buffer, buffer + 1, size - 1) == 0);
            memset(buffer, 0, size);
            mx_pool_give(&pool, buffer, size);
        }
    }
    mx_pool_clear(&pool);
}

TEST(at_most_a_fifth_of_a_buffer_is_spare) {
    mx_pool pool = {.limit = SIZE_MAX};
    for (size_t size = 256; size < 64 * MB; size += size / 16 + 1) {
        mx_pool_give(&pool, mx_pool_take(&pool, size), size);
        CHECK(size <= pool.idle_bytes && pool.idle_bytes - size <= pool.idle_bytes / 5);
        mx_pool_clear(&pool);
    }
}

TEST(live_buffers_stay_intact_and_idle_ones_within_the_limit) {
    mx_pool pool = {.limit = 3 * MB};
    enum { LIVE = 16 };
    char *buffers[LIVE] = {0};
    size_t sizes[LIVE];
    for (int trial = 0; trial < 3000; trial++) {
        int i = random_int(0, LIVE - 1);
        if (buffers[i]) {
            CHECK(buffers[i][0] == i && !memcmp(buffers[i], buffers[i] + 1, sizes[i] - 1));
            mx_pool_give(&pool, buffers[i], sizes[i]);
        }
        CHECK(pool.idle_bytes <= pool.limit);
        sizes[i] = random_size() + 1;
        buffers[i] = memset(mx_pool_take(&pool, sizes[i]), i, sizes[i]);
    }
    for (int i = 0; i < LIVE; i++) mx_pool_give(&pool, buffers[i], sizes[i]);
    mx_pool_clear(&pool);
    CHECK_EQUAL(pool.idle_bytes, 0);
}

TEST(the_size_used_longest_ago_is_freed_first) {
    mx_pool pool = {.limit = 6 * KB};
    const size_t sizes[] = {2 * KB, 1 * KB, 4 * KB};
    for (int i = 0; i < 3; i++) mx_pool_give(&pool, mx_pool_take(&pool, sizes[i]), sizes[i]);
    CHECK_EQUAL(pool.idle_bytes, 5 * KB);
    mx_pool_clear(&pool);
}

TEST(a_size_that_is_no_longer_used_is_freed) {
    mx_pool pool = {.limit = 8 * MB};
    mx_pool_give(&pool, mx_pool_take(&pool, MB), MB);
    for (int i = 0; i < 2 * MX_POOL_PATIENCE; i++) {
        mx_pool_give(&pool, mx_pool_take(&pool, KB), KB);
        if (i < MX_POOL_PATIENCE) CHECK_EQUAL(pool.idle_bytes, MB + KB);
    }
    CHECK_EQUAL(pool.idle_bytes, KB);
    mx_pool_clear(&pool);
}

TEST(a_size_in_use_keeps_only_as_many_buffers_as_it_needs) {
    enum { BURST = 10, STEADY = 2 };
    mx_pool pool = {.limit = MB};
    void *buffers[BURST];
    for (int round = 0; round <= MX_POOL_PATIENCE; round++) {
        int count = round == 0 ? BURST : STEADY;
        for (int i = 0; i < count; i++) buffers[i] = mx_pool_take(&pool, KB);
        for (int i = 0; i < count; i++) mx_pool_give(&pool, buffers[i], KB);
    }
    CHECK_EQUAL(pool.idle_bytes, STEADY * KB);
    mx_pool_clear(&pool);
}

TEST(a_buffer_over_the_limit_evicts_nothing) {
    mx_pool pool = {.limit = 4 * KB};
    mx_pool_give(&pool, mx_pool_take(&pool, KB), KB);
    mx_pool_give(&pool, mx_pool_take(&pool, MB), MB);
    CHECK_EQUAL(pool.idle_bytes, KB);
    mx_pool_clear(&pool);
}

TEST(impossible_sizes_give_null) {
    mx_pool pool = {.limit = MB};
    CHECK(!mx_pool_take(&pool, SIZE_MAX));
    mx_pool_give(&pool, mx_pool_take(&pool, KB), KB);
    CHECK(!mx_pool_take(&pool, SIZE_MAX / 4));
    CHECK_EQUAL(pool.idle_bytes, 0); /* given up, in the hope of making room */
}

TEST(a_large_buffer_must_leave_the_headroom) {
    mx_pool pool = {.limit = 8 * MB, .headroom = MB};
    mx_pool_give(&pool, mx_pool_take(&pool, MB), MB);
    CHECK(mx_pool_make_room(&pool));
    CHECK_EQUAL(pool.idle_bytes, MB);
    pool.headroom = SIZE_MAX / 2;
    CHECK(!mx_pool_make_room(&pool));
    CHECK_EQUAL(pool.idle_bytes, 0);
    CHECK(!mx_pool_take(&pool, MB));
}

TEST(the_sanitizer_sees_overruns_and_stale_pointers) {
    mx_pool pool = {.limit = 8 * MB};
    for (size_t size = 100; size < 4 * MB; size *= 10) {
        char *buffer = mx_pool_take(&pool, size);
        CHECK(!__asan_region_is_poisoned(buffer, size));
        CHECK(__asan_address_is_poisoned(buffer + size));
        mx_pool_give(&pool, buffer, size);
        CHECK(__asan_address_is_poisoned(buffer + size - 1));
    }
    mx_pool_clear(&pool);
}

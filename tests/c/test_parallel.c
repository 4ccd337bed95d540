#include "parallel.h"

#include <stdatomic.h>

#include "check.h"

enum { MOST = 40 };

static atomic_int visits[MOST], stretches, empty_stretches;

static void visit(const void *context, int64_t begin, int64_t end) {
    stretches++;
    empty_stretches += begin >= end;
    for (int64_t i = begin; i < end; i++) visits[i] += *(const int *)context;
}

TEST(each_position_is_visited_once) {
    for (int threads = 1; threads <= 5; threads++) {
        for (int count = 0; count < MOST; count += 1 + count / 4) {
            stretches = 0;
            mx_parallel(threads, count, visit, &(int){7});
            CHECK(stretches <= threads);
            CHECK_EQUAL(empty_stretches, 0);
            for (int i = 0; i < MOST; i++)
                CHECK_EQUAL(atomic_exchange(&visits[i], 0), i < count ? 7 : 0);
        }
    }
}

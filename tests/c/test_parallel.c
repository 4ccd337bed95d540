#include "core/parallel.h"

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

/* Only the last worker takes tasks, so it has to take the others' too. */
static int take_all(const void *workers, mx_tasks *tasks, int worker) {
    if (worker < *(const int *)workers - 1) return 0;
    for (int64_t task; (task = mx_next_task(tasks, worker)) >= 0;) visits[task]++;
    return 0;
}

static int take_any(const void *failure, mx_tasks *tasks, int worker) {
    for (int64_t task; (task = mx_next_task(tasks, worker)) >= 0;) visits[task]++;
    return worker == 0 ? *(const int *)failure : 0;
}

TEST(each_shared_task_is_taken_once_and_a_failure_is_reported) {
    for (int workers = 1; workers <= 5; workers++) {
        for (int count = 0; count < MOST; count += 1 + count / 4) {
            CHECK_EQUAL(mx_share_tasks(3, workers, count, take_all, &workers), 0);
            CHECK_EQUAL(mx_share_tasks(3, workers, count, take_any, &(int){9}), 9);
            for (int i = 0; i < MOST; i++)
                CHECK_EQUAL(atomic_exchange(&visits[i], 0), i < count ? 2 : 0);
        }
    }
}

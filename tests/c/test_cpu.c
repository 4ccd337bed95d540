#include "core/cpu.h"

#include "check.h"

TEST(the_second_cache_is_larger_than_the_first) {
    SKIP_UNLESS(mx_cache_bytes(1) && mx_cache_bytes(2));
    CHECK(mx_cache_bytes(1) >= 4096 && mx_cache_bytes(2) > mx_cache_bytes(1));
}

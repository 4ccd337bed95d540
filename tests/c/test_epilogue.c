#include "core/epilogue.h"

#include "check.h"

TEST(the_last_clamp_follows_any_addend) {
    mx_epilogue epilogue = {.before_addend = {true, 1, 0, 6}, .after_addend = {true, 1, -1, 1}};
    CHECK(mx_last_clamp(&epilogue).high == 6);
    epilogue.has_addend = true;
    CHECK(mx_last_clamp(&epilogue).high == 1);
}

TEST(an_absent_clamp_has_no_limits) {
    const mx_clamp none = mx_last_clamp(&(mx_epilogue){0});
    CHECK(none.slope == 1 && none.low == -INFINITY && none.high == INFINITY);
}

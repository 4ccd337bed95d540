#include "core/contention.h"

#include "check.h"

/* Runs for some milliseconds on a machine with `free` cores, and gives the mean size of the team. */
static double simulate(mx_contention *state, int team, int free, double *now, int milliseconds) {
    double total = 0;
    for (int i = 0; i < milliseconds; i++) {
        const int granted = mx_granted_threads(state, team, *now);
        mx_note_progress(state, team, *now += 1e-3, 1e-3, granted > free ? 0.5e-3 : 0.98e-3);
        total += granted;
    }
    return total / milliseconds;
}

TEST(one_long_stall_changes_nothing) {
    mx_contention state = {0};
    double now = 100;
    mx_note_progress(&state, 4, now, 5, 0);
    CHECK(simulate(&state, 4, 4, &now, 100) == 4);
}

TEST(the_team_shrinks_to_the_free_cores_and_grows_back) {
    mx_contention state = {0};
    double now = 100;
    simulate(&state, 2, 1, &now, 3000);
    CHECK(simulate(&state, 2, 1, &now, 9000) < 1.03);
    simulate(&state, 2, 2, &now, 1501);
    CHECK(simulate(&state, 2, 2, &now, 100) == 2);
}

TEST(a_large_team_gives_up_only_a_part) {
    mx_contention state = {0};
    double now = 100;
    const double mean = simulate(&state, 32, 30, &now, 9000);
    CHECK(22 < mean && mean < 30);
}

TEST(a_short_disturbance_is_soon_forgotten) {
    mx_contention state = {0};
    double now = 100;
    simulate(&state, 2, 1, &now, 50);
    CHECK(simulate(&state, 2, 2, &now, 50) < 2);
    CHECK(simulate(&state, 2, 2, &now, 100) == 2);
}

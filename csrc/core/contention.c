#include "contention.h"

#include <math.h>

static const double TOLERATED_SHARE = 0.2;
/* A few stalls, however long, are not enough: a worker that wakes may wait for one time slice, or
 * start on the caller's core. */
static const double LONGEST_STALL = 3e-3, MOST_DEBT = 10e-3;
/* Each try costs a few stalls, so tries grow rarer the longer the cores have been busy. */
static const double SHORTEST_WAIT = 0.05, LONGEST_WAIT = 1.5;

static void wait_from(mx_contention *state, double now) {
    state->until = now + fmin(fmax(now - state->since, SHORTEST_WAIT), LONGEST_WAIT);
}

int mx_granted_threads(mx_contention *state, int team, double now) {
    if (state->spared && now >= state->until) {
        state->spared /= 2;
        wait_from(state, now);
    }
    return team > state->spared ? team - state->spared : 1;
}

void mx_note_progress(mx_contention *state, int team, double now, double elapsed, double running) {
    const double excess = elapsed - running - TOLERATED_SHARE * elapsed;
    state->debt = fmax(state->debt + fmin(excess, LONGEST_STALL), 0);
    if (state->debt <= MOST_DEBT) return;
    if (now > state->until) state->since = now;
    if (team - state->spared > 1) state->spared += (team - state->spared + 3) / 4;
    state->debt = 0;
    wait_from(state, now);
}

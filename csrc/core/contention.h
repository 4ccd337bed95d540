/* Uses fewer threads while other work is taking their cores.
 *
 * A step ends when its last thread does, so one that has lost its core holds up the team for a
 * whole time slice, and a smaller team is faster. That shows as time in which the calling thread
 * did not run: it was descheduled itself, or fell asleep while waiting for another. */
#ifndef MX_CONTENTION_H
#define MX_CONTENTION_H

/* Starts as zeros. Times are in seconds. */
typedef struct {
    int spared;   /* threads left out */
    double debt;  /* time lost, beyond the share that is tolerated */
    double since; /* when the cores were first found busy */
    double until; /* when to try more threads again */
} mx_contention;

/* How many of `team` threads to use. */
int mx_granted_threads(mx_contention *state, int team, double now);

/* The caller ran for `running` of the `elapsed` seconds up to `now`. */
void mx_note_progress(mx_contention *state, int team, double now, double elapsed, double running);

#endif

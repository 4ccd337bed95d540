#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "check.h"
#include "core/openmp.h"
#include "core/parallel.h"
#include "core/replay.h"

static dnnl_engine_t engine;

static mx_runner *runner_for(const mx_program *program) {
    mx_runner *runner;
    if (!engine) CHECK(!dnnl_engine_create(&engine, dnnl_cpu, 0));
    CHECK(!mx_runner_create(program, engine, &runner));
    return runner;
}

/* Appends a digit to the number in its operand, which so records what ran and in what order. */
static int append(const void *digit, char *const *operands, int threads) {
    CHECK_EQUAL(omp_get_max_threads(), threads);
    int *number = (int *)operands[0];
    *number = 10 * *number + *(const char *)digit - '0';
    return dnnl_success;
}

static int fail(const void *parameters, char *const *operands, int threads) {
    (void)parameters, (void)operands, (void)threads;
    return dnnl_runtime_error;
}

static int sleep_2_ms(const void *parameters, char *const *operands, int threads) {
    (void)parameters, (void)operands, (void)threads;
    return nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
}

static mx_step appending(const char *digit, int threads) {
    return (mx_step){
        .routine = append, .parameters = digit, .threads = threads, .operand_count = 1};
}

typedef struct {
    int next, number;
    double seconds[3];
} progress;

/* Replays the step `middle` between one that appends 1 and one that appends 3. */
static dnnl_status_t replay_around(mx_step middle, double patience, progress *made) {
    mx_step steps[] = {appending("1", 5), middle, appending("3", 1)};
    mx_program program = {3, 1, steps, &(mx_operand){0}, false};
    mx_runner *runner = runner_for(&program);
    omp_set_num_threads(7);
    char *slots[] = {(char *)&made->number};
    dnnl_status_t status = mx_replay(runner, slots, &made->next, patience, made->seconds);
    CHECK_EQUAL(omp_get_max_threads(), 7);
    mx_runner_destroy(runner);
    return status;
}

TEST(steps_run_in_order_each_with_its_own_threads) {
    progress made = {0};
    CHECK(!replay_around(appending("2", 3), 0, &made));
    CHECK(made.next == 3 && made.number == 123);
}

TEST(replay_stops_at_the_callers_step_and_resumes_after_it) {
    progress made = {0};
    CHECK(!replay_around((mx_step){0}, 0, &made));
    CHECK(made.next == 1 && made.number == 1);
    made.next++;
    CHECK(!replay_around((mx_step){0}, 0, &made));
    CHECK(made.next == 3 && made.number == 13);
}

TEST(a_failure_is_returned_with_its_step) {
    progress made = {0};
    mx_step failing = {.routine = fail, .threads = 2};
    CHECK_EQUAL(replay_around(failing, 0, &made), dnnl_runtime_error);
    CHECK(made.next == 1 && made.number == 1);
}

TEST(replay_pauses_when_patience_runs_out_but_always_advances) {
    progress made = {.next = 1};
    mx_step slow = {.routine = sleep_2_ms, .threads = 1};
    CHECK(!replay_around(slow, 1e-9, &made));
    CHECK(made.next == 2 && made.number == 0);
    CHECK(!replay_around(slow, 1e-9, &made));
    CHECK(made.next == 3 && made.number == 3);
}

TEST(each_step_gets_its_time) {
    progress made = {.seconds = {-1, -1, -1}};
    CHECK(!replay_around((mx_step){.routine = sleep_2_ms, .threads = 1}, 0, &made));
    CHECK(made.seconds[0] >= 0 && made.seconds[1] >= 1.9e-3 && made.seconds[2] >= 0);
}

TEST(an_empty_program_runs_and_may_be_freed_before_its_runner) {
    mx_program *program = calloc(1, sizeof *program);
    mx_runner *runner = runner_for(program);
    int next = 0;
    CHECK(!mx_replay(runner, NULL, &next, 0, NULL));
    CHECK_EQUAL(next, 0);
    free(program);
    mx_runner_destroy(runner);
    mx_runner_destroy(NULL);
}

static void count_flushing(const void *count, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    volatile float tiny = 1e-40f;
    if (2 * tiny == 0) atomic_fetch_add((atomic_int *)count, 1);
}

static int threads_that_flush(int threads) {
    atomic_int count = 0;
    mx_parallel(threads, threads, count_flushing, &count);
    return count;
}

static int note_flushing(const void *parameters, char *const *operands, int threads) {
    (void)parameters;
    CHECK(!omp_get_dynamic());
    *(int *)operands[0] = threads_that_flush(threads);
    return dnnl_success;
}

static int threads_that_flush_in_a_replay(bool flushes_denormals) {
    mx_step step = {.routine = note_flushing, .threads = 3, .operand_count = 1};
    mx_program program = {1, 1, &step, &(mx_operand){0}, flushes_denormals};
    mx_runner *runner = runner_for(&program);
    int next = 0, count = -1;
    CHECK(!mx_replay(runner, (char *[]){(char *)&count}, &next, 0, NULL));
    mx_runner_destroy(runner);
    return count;
}

TEST(denormals_are_flushed_on_the_whole_team_and_only_during_the_replay) {
    CHECK_EQUAL(threads_that_flush_in_a_replay(false), 0);
#ifdef __SSE__
    CHECK_EQUAL(threads_that_flush_in_a_replay(true), 3);
    CHECK_EQUAL(threads_that_flush(3), 0);
    mx_flush_denormals(1, true);
    CHECK_EQUAL(threads_that_flush_in_a_replay(true), 3);
    CHECK(mx_flushes_denormals());
#endif
}

TEST(a_dynamic_team_size_is_suspended_during_the_replay) {
    omp_set_dynamic(true);
    threads_that_flush_in_a_replay(false);
    CHECK(omp_get_dynamic());
}

enum { LENGTH = 40 };

/* The program squares slot 0 into the second half of slot 1, then that into the first half. */
static void *raise_to_the_fourth(void *program) {
    mx_runner *runner = runner_for(program);
    float inputs[3][LENGTH], outputs[2][2 * LENGTH];
    for (int call = 0; call < 200; call++) {
        float *input = inputs[call % 3], *output = outputs[call % 2];
        for (int i = 0; i < LENGTH; i++) input[i] = (float)((call + i) % 50);
        int next = 0;
        CHECK(!mx_replay(runner, (char *[]){(char *)input, (char *)output}, &next, 0, NULL));
        for (int i = 0; i < LENGTH; i++) {
            CHECK_EQUAL(output[LENGTH + i], input[i] * input[i]);
            CHECK_EQUAL(output[i], input[i] * input[i] * input[i] * input[i]);
        }
    }
    mx_runner_destroy(runner);
    return NULL;
}

TEST(threads_replay_one_program_of_primitives_over_changing_memory) {
    dnnl_memory_desc_t desc;
    dnnl_primitive_desc_t choice;
    dnnl_primitive_t square;
    CHECK(!dnnl_engine_create(&engine, dnnl_cpu, 0));
    CHECK(!dnnl_memory_desc_create_with_tag(&desc, 1, (dnnl_dims_t){LENGTH}, dnnl_f32, dnnl_a));
    CHECK(!dnnl_eltwise_forward_primitive_desc_create(&choice, engine, dnnl_forward_inference,
                                                      dnnl_eltwise_square, desc, desc, 0, 0, NULL));
    CHECK(!dnnl_primitive_create(&square, choice));

    const size_t half = LENGTH * sizeof(float);
    mx_operand operands[] = {{DNNL_ARG_SRC, 0, 0, desc}, {DNNL_ARG_DST, 1, half, desc},
                             {DNNL_ARG_SRC, 1, half, desc}, {DNNL_ARG_DST, 1, 0, desc}};
    mx_step steps[] = {{.primitive = square, .threads = 1, .first_operand = 0, .operand_count = 2},
                       {.primitive = square, .threads = 1, .first_operand = 2, .operand_count = 2}};
    mx_program program = {2, 4, steps, operands, false};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(!pthread_create(&threads[i], NULL, raise_to_the_fourth, &program));
    for (int i = 0; i < 3; i++) CHECK(!pthread_join(threads[i], NULL));

    dnnl_primitive_destroy(square);
    dnnl_primitive_desc_destroy(choice);
    dnnl_memory_desc_destroy(desc);
}

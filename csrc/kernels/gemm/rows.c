#include "strips.h"

enum { AXES = MX_GEMM_AXES, ROWS = MX_GEMM_ROWS };

/* A row's position along each axis. */
typedef struct {
    int64_t along[AXES];
} position;

static void advance(const mx_gemm *gemm, position *at, int64_t rows) {
    for (int i = AXES - 1; i >= 0 && rows; i--) {
        const int64_t reached = at->along[i] + rows, positions = gemm->axes[i].positions;
        rows = reached < positions ? 0 : reached < 2 * positions ? 1 : reached / positions;
        at->along[i] = reached - rows * positions;
    }
}

/* How many windows of a line, from `column` on, lie clear of the padding at its ends. */
static int64_t clear_columns(const mx_window_axis *axis, int64_t column) {
    const int64_t room = axis->size - 1 - mx_cell(axis, column, axis->kernel - 1);
    if (mx_cell(axis, column, 0) < 0 || room < 0) return 0;
    return mx_smaller(room / axis->stride + 1, axis->positions - column);
}

/* Lists the runs of a strip, leaving out those in which every row meets padding. */
static int64_t list_runs(const mx_gemm *gemm, const float *input, const float *zeros, position at,
                         const mx_gemm_strip *strip, mx_gemm_run *runs) {
    const mx_window_axis *batch = gemm->axes, *depth = batch + 1, *down = batch + 2,
                         *across = batch + 3;
    for (int64_t row = 0; row < strip->rows; row++, advance(gemm, &at, 1)) {
        mx_gemm_run *run = runs;
        for (int64_t i = 0; i < depth->kernel; i++) {
            for (int64_t j = 0; j < down->kernel; j++) {
                const int64_t z = mx_cell(depth, at.along[1], i), y = mx_cell(down, at.along[2], j);
                const bool is_inside = mx_is_inside(depth, z) && mx_is_inside(down, y);
                const int64_t line = at.along[0] * batch->input_stride + z * depth->input_stride +
                                     y * down->input_stride;
                for (int64_t k = 0; k < across->kernel; k += strip->run_taps, run++) {
                    const int64_t x = mx_cell(across, at.along[3], k);
                    run->rows[row] = is_inside && mx_is_inside(across, x)
                                         ? input + line + x * across->input_stride
                                         : zeros;
                }
            }
        }
    }
    int64_t count = 0;
    for (int64_t tap = 0, number = 0; tap < gemm->weights.taps; tap += strip->run_taps, number++) {
        bool is_needed = false;
        for (int64_t row = 0; row < strip->rows; row++)
            is_needed |= runs[number].rows[row] != zeros;
        runs[count] = runs[number], runs[count].tap = tap;
        count += is_needed;
    }
    return count;
}

/* Rows that are evenly spaced and clear of the padding make one strip, and others a tile each. */
static void list_strips(const mx_gemm *gemm, const float *input, int64_t first, int64_t count,
                        mx_gemm_block *space) {
    const mx_gemm_weights *form = &gemm->weights;
    const mx_window_axis *across = &gemm->axes[AXES - 1];
    const bool taps_adjoin =
        across->dilate * across->input_stride == form->chunk && form->chunk == form->channels;
    mx_gemm_run *runs = space->runs;
    position at = {{0}};
    advance(gemm, &at, first);
    for (space->strip_count = space->tiles = 0; count;) {
        const int64_t column = at.along[AXES - 1];
        const int64_t clear = mx_smaller(clear_columns(across, column), count);
        const int64_t rows = mx_smaller(mx_smaller(ROWS, count),
                                        gemm->straddles_lines ? ROWS : across->positions - column);
        mx_gemm_strip *strip = &space->strips[space->strip_count++];
        *strip = (mx_gemm_strip){
            .rows = rows,
            .tiles = mx_larger(clear / ROWS, 1),
            .input_step = ROWS * across->stride * across->input_stride,
            .runs = runs,
            .run_taps = clear >= rows && taps_adjoin ? across->kernel : 1,
        };
        for (int i = 0; i < AXES; i++) {
            strip->addend += at.along[i] * gemm->axes[i].addend_stride;
            strip->result += at.along[i] * gemm->axes[i].result_stride;
        }
        runs += strip->run_count = list_runs(gemm, input, space->zeros, at, strip, runs);
        advance(gemm, &at, strip->tiles * rows);
        count -= strip->tiles * rows, space->tiles += strip->tiles;
    }
}

void mx_gemm_find_rows(const mx_gemm *gemm, const float *input, int64_t first, int64_t count,
                       mx_gemm_block *block) {
    list_strips(gemm, input, first, count, block);
    const mx_gemm_weights *form = &gemm->weights;
    if (mx_is_int8(form->product))
        MX_CHOOSE(mx_rows_to_int8, form->instructions)(form, block);
    else if (form->product != MX_FLOATS)
        MX_CHOOSE(mx_scale_chunks, form->instructions)(form, block);
}

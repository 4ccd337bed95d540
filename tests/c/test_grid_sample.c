#include "kernels/grid_sample/grid_sample.h"

#include "floats.h"

static mx_grid_sample random_case(void) {
    const mx_grid_mode modes[] = {MX_GRID_NEAREST, MX_GRID_LINEAR, MX_GRID_CUBIC};
    mx_grid_sample s = {.mode = modes[random_int(0, 2)], .rank = random_int(1, 3)};
    s.padding = (mx_grid_padding)random_int(0, 2);
    s.coordinates = (mx_grid_coordinates)random_int(0, 2);
    s.batch = random_int(1, 3), s.channels = random_int(1, 20), s.points = random_int(1, 30);
    for (int axis = 0; axis < s.rank; axis++) s.sizes[axis] = random_int(1, 5);
    return s;
}

static int64_t cells_of(const mx_grid_sample *s) {
    int64_t count = 1;
    for (int axis = 0; axis < s->rank; axis++) count *= s->sizes[axis];
    return count;
}

static float *sampled(const mx_grid_sample *s, float *images, float *grid) {
    float *y = random_floats(s->batch * s->points * s->channels);
    mx_grid_sample_routine(s, (char *[]){(char *)images, (char *)grid, (char *)y}, random_int(1, 3));
    return y;
}

TEST(a_whole_position_reads_its_cell_or_the_padding) {
    for (int trial = 0; trial < 400; trial++) {
        mx_grid_sample s = random_case();
        s.coordinates = MX_GRID_CELLS;
        const int64_t count = s.batch * s.points;
        float *x = random_floats(s.batch * cells_of(&s) * s.channels);
        float *grid = random_floats(count * s.rank);
        for (int64_t i = 0; i < count * s.rank; i++) grid[i] = floorf(grid[i]);
        float *y = sampled(&s, x, grid);

        for (int64_t point = 0; point < count; point++) {
            int64_t cell = point / s.points;
            bool is_zero = false;
            for (int axis = 0; axis < s.rank; axis++) {
                int64_t at = (int64_t)grid[(point + 1) * s.rank - 1 - axis], last = s.sizes[axis] - 1;
                while (s.padding == MX_GRID_REFLECTION && last && (at < 0 || at > last))
                    at = at < 0 ? -at : 2 * last - at;
                is_zero |= s.padding == MX_GRID_ZEROS && (at < 0 || at > last);
                cell = cell * s.sizes[axis] + (at < 0 ? 0 : at > last ? last : at);
            }
            for (int64_t c = 0; c < s.channels; c++)
                CHECK(y[point * s.channels + c] == (is_zero ? 0 : x[cell * s.channels + c]));
        }
        free(x), free(y), free(grid);
    }
}

TEST(no_coordinate_leads_outside_the_images) {
    const float wild[] = {NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 1e10f, -16777217.f};
    for (int trial = 0; trial < 400; trial++) {
        const mx_grid_sample s = random_case();
        const int64_t count = s.batch * s.points, size = s.batch * cells_of(&s) * s.channels;
        float *x = random_floats(size), *grid = random_floats(count * s.rank);
        for (int64_t i = 0; i < size; i++) x[i] = 1;
        for (int64_t i = 0; i < count * s.rank; i += 2) grid[i] = wild[random_int(0, 6)];
        float *y = sampled(&s, x, grid);
        for (int64_t i = 0; i < count * s.channels && s.padding != MX_GRID_ZEROS; i++)
            CHECK(isnan(y[i]) || fabsf(y[i] - 1) < 1e-5f);
        free(x), free(y), free(grid);
    }
}

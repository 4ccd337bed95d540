#include <dnnl_types.h>
#include <string.h>

#include "floats.h"
#include "kernels/detection/nms.h"
#include "kernels/detection/roi_pool.h"

static void *poisoned(int64_t bytes) { return memset(malloc((size_t)bytes), 0x7f, (size_t)bytes); }

static float shared_length(const float *a, const float *b) {
    float end = fminf(fmaxf(a[0], a[2]), fmaxf(b[0], b[2]));
    return fmaxf(end - fmaxf(fminf(a[0], a[2]), fminf(b[0], b[2])), 0);
}

static float shared_area(const float *a, const float *b) {
    return shared_length(a, b) * shared_length(a + 1, b + 1);
}

/* Takes the best box that is left and strikes out those that it covers, until none is left. */
static void check_row(const mx_nms *nms, const float *boxes, float *scores, const int32_t *labels,
                      const int32_t *result) {
    for (int64_t place = 0; place < nms->limit; place++) {
        int64_t best = -1;
        for (int64_t i = 0; i < nms->count; i++)
            if (scores[i] > (best < 0 ? nms->score_threshold : scores[best])) best = i;
        CHECK_EQUAL(result[place], best);
        for (int64_t i = 0; best >= 0 && i < nms->count; i++) {
            const float *a = boxes + 4 * best, *b = boxes + 4 * i, both = shared_area(a, b);
            const float iou = both / (shared_area(a, a) + shared_area(b, b) - both);
            const bool competes = !nms->has_labels || labels[i] == labels[best];
            if (i == best || (competes && iou > nms->iou_threshold)) scores[i] = NAN;
        }
    }
}

TEST(nms_keeps_what_the_greedy_rule_keeps) {
    for (int trial = 0; trial < 200; trial++) {
        const int count = random_int(1, trial % 10 ? 40 : 400);
        const mx_nms nms = {random_int(1, 2), random_int(1, 3), count, random_int(1, count),
                            (float)random_int(0, 4) / 4, (float)random_int(-6, 2),
                            false, trial % 2, random_int(1, 3)};
        const int64_t rows = nms.images * nms.classes;
        float *boxes = random_floats(nms.images * count * 4), *scores = random_floats(rows * count);
        int32_t *labels = poisoned(nms.images * count * 4);
        int32_t *result = poisoned(rows * nms.limit * 4);
        for (int64_t i = 0; i < nms.images * count; i++) labels[i] = random_int(-1, 2);
        scores[random_int(0, count - 1)] = NAN;
        char *scratch = poisoned(mx_nms_scratch_bytes(&nms));
        char *operands[] = {(char *)boxes, (char *)scores, (char *)labels, (char *)result, scratch};
        if (!nms.has_labels) operands[2] = operands[3], operands[3] = operands[4];
        CHECK_EQUAL(mx_nms_routine(&nms, operands, nms.workers), 0);

        for (int64_t row = 0; row < rows; row++) {
            const int64_t first = row / nms.classes * count;
            check_row(&nms, boxes + 4 * first, scores + row * count, labels + first,
                      result + row * nms.limit);
        }
        free(boxes), free(scores), free(labels), free(result), free(scratch);
    }
}

/* Pools one box of an image whose cell holds 100 times its row, plus its column and channel. */
static float *pool_ramp(const mx_roi_pool *pool, const float *box, int64_t image, int status) {
    const int64_t count = pool->sizes[0] * pool->sizes[1] * pool->channels;
    float *x = poisoned(count * 4);
    float *y = poisoned(pool->bins[0] * pool->bins[1] * pool->channels * 4);
    for (int64_t i = 0; i < count; i++) {
        const int64_t cell = i / pool->channels;
        x[i] = (float)(cell / pool->sizes[1] * 100 + cell % pool->sizes[1] + i % pool->channels);
    }
    char *scratch = poisoned(mx_roi_pool_scratch_bytes(pool));
    char *operands[] = {(char *)&image, (char *)box, (char *)x, (char *)y, scratch};
    CHECK_EQUAL(mx_roi_pool_routine(pool, operands, pool->workers), status);
    free(x), free(scratch);
    return y;
}

TEST(bins_of_a_ramp_hold_their_centres_or_their_last_cells) {
    for (int channels = 1; channels < 70; channels++) {
        const bool averages = channels % 2;
        const mx_roi_pool pool = {averages ? MX_ROI_AVERAGE : MX_ROI_LARGEST_CELL, 1, channels, 1,
                                  {11, 13}, {2, 3}, 0.5f, random_int(0, 3), false, 2};
        const float box[] = {2, 4, averages ? 20 : 18, averages ? 12 : 10};
        float *y = pool_ramp(&pool, box, 0, 0);
        for (int i = 0; i < 6 * channels; i++) {
            const int row = i / channels / 3, column = i / channels % 3;
            const float first = averages ? 302.5f : 303;
            CHECK(fabsf(y[i] - first - (float)(200 * row + 3 * column + i % channels)) < 1e-3f);
        }
        free(y);
    }
}

TEST(no_box_reaches_outside_the_image_or_the_scratch) {
    const float ends[] = {0, -1, 2.5f, 7, -40, 1e4f, -1e9f, 1e9f, 3e38f, -INFINITY, INFINITY, NAN};
    for (int trial = 0; trial < 3000; trial++) {
        const mx_roi_pool pool = {(mx_roi_kind)(trial % 3), 1, 3, 1,
                                  {random_int(1, 7), random_int(1, 7)}, {2, 1},
                                  1, random_int(0, 2), random_int(0, 1), 1};
        float box[4];
        for (int i = 0; i < 4; i++) box[i] = ends[random_int(0, 11)];
        float *y = pool_ramp(&pool, box, 0, 0);
        for (int i = 0; i < 6; i++) CHECK(y[i] >= 0 && y[i] < 610);
        free(y);
        free(pool_ramp(&pool, box, trial % 2 ? -1 : 1, dnnl_invalid_arguments));
    }
}

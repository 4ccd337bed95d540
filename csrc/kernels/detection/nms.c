#include "nms.h"

#include "core/parallel.h"
#include "core/simd.h"

typedef struct {
    const mx_nms *nms;
    const float *boxes, *scores;
    const int32_t *labels;
    int32_t *result;
    char *scratch;
} job;

typedef struct {
    float left, top, right, bottom, area;
} box;

/* The boxes kept so far, a field to an array, with empty ones up to a whole vector. */
typedef struct {
    float *left, *top, *right, *bottom, *area;
} box_list;

/* Keys sort by their rank, and among equals the lower index is the larger. */
static uint64_t key_of(uint32_t rank, int64_t index) {
    return (uint64_t)rank << 32 | (uint32_t)~index;
}

static int32_t index_of(uint64_t key) { return (int32_t)~(uint32_t)key; }

static uint32_t rank_of(float score) {
    uint32_t bits;
    score += 0.0f; /* the two zeros are equal */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? ~bits : bits | 1u << 31;
}

/* A heap gives the best candidates without sorting the rest, which a limit often spares. */
static void sift_down(uint64_t *heap, int64_t count, int64_t at) {
    const uint64_t key = heap[at];
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] <= key) break;
        heap[at] = heap[child];
    }
    heap[at] = key;
}

static void make_heap(uint64_t *keys, int64_t count) {
    for (int64_t at = count / 2 - 1; at >= 0; at--) sift_down(keys, count, at);
}

static uint64_t pop(uint64_t *heap, int64_t *count) {
    const uint64_t largest = heap[0];
    heap[0] = heap[--*count];
    sift_down(heap, *count, 0);
    return largest;
}

static box box_at(const float *numbers, bool is_centred) {
    const float a = numbers[0], b = numbers[1], c = numbers[2], d = numbers[3];
    box made = is_centred ? (box){a - c / 2, b - d / 2, a + c / 2, b + d / 2, 0}
                          : (box){a < c ? a : c, b < d ? b : d, a < c ? c : a, b < d ? d : b, 0};
    made.area = (made.right - made.left) * (made.bottom - made.top);
    return made;
}

MX_INLINE bool any(mx_ints mask) {
    uint64_t words[sizeof mask / sizeof(uint64_t)];
    memcpy(words, &mask, sizeof words);
    return words[0] | words[1] | words[2] | words[3];
}

MX_INLINE mx_floats overlap(const float *lows, const float *highs, float low, float high) {
    const mx_floats zero = {0}, starts = mx_load(lows), ends = mx_load(highs);
    mx_floats length = mx_select(ends < high, ends, zero + high) -
                       mx_select(starts > low, starts, zero + low);
    return mx_select(length > 0, length, zero);
}

/* It divides, as other runtimes do, so that an IoU just at the threshold falls the same way. */
MX_INLINE bool is_suppressed(box b, box_list kept, int64_t count, float threshold) {
    for (int64_t i = 0; i < count; i += MX_LANES) {
        mx_floats shared = overlap(kept.left + i, kept.right + i, b.left, b.right) *
                           overlap(kept.top + i, kept.bottom + i, b.top, b.bottom);
        mx_ints exceeds = shared / (mx_load(kept.area + i) + b.area - shared) > threshold;
        if (any(exceeds)) return true;
    }
    return false;
}

MX_INLINE void put(box_list list, int64_t at, box b) {
    list.left[at] = b.left, list.top[at] = b.top;
    list.right[at] = b.right, list.bottom[at] = b.bottom, list.area[at] = b.area;
}

/* Writes the keys of the candidates that survive, and returns their number. */
MX_VECTORISED static int64_t suppress(const mx_nms *nms, const float *boxes, uint64_t *candidates,
                                      int64_t count, const box_list *list, uint64_t *survivors) {
    int64_t kept = 0;
    make_heap(candidates, count);
    while (count && kept < nms->limit) {
        const uint64_t key = pop(candidates, &count);
        const box b = box_at(boxes + 4 * (int64_t)index_of(key), nms->is_centred);
        if (is_suppressed(b, *list, kept, nms->iou_threshold)) continue;
        if (kept % MX_LANES == 0)
            for (int i = 1; i < MX_LANES; i++) put(*list, kept + i, (box){0});
        put(*list, kept, b);
        survivors[kept++] = key;
    }
    return kept;
}

/* Writes a key for each score that passes, ranked by its label if it has one. Most do not pass. */
MX_VECTORISED static int64_t list_valid(const mx_nms *nms, const float *scores,
                                        const int32_t *labels, uint64_t *keys) {
    const float least = nms->score_threshold;
    const int64_t count = nms->count;
    int64_t listed = 0;
    for (int64_t start = 0; start < count; start += MX_LANES) {
        const int64_t end = start + MX_LANES < count ? start + MX_LANES : count;
        if (end < count && !any(~(mx_load(scores + start) <= least))) continue;
        for (int64_t i = start; i < end; i++) {
            if (scores[i] <= least || isnan(scores[i])) continue;
            keys[listed++] = key_of(labels ? (uint32_t)labels[i] : rank_of(scores[i]), i);
        }
    }
    return listed;
}

static int64_t list_length(const mx_nms *nms) { return (nms->limit / MX_LANES + 1) * MX_LANES; }

static int64_t worker_bytes(const mx_nms *nms) {
    return 3 * nms->count * (int64_t)sizeof(uint64_t) + list_length(nms) * (int64_t)sizeof(box);
}

int64_t mx_nms_scratch_bytes(const mx_nms *nms) { return nms->workers * worker_bytes(nms); }

static void select_boxes(const job *work, int64_t row, char *scratch) {
    const mx_nms *nms = work->nms;
    const int64_t first = row / nms->classes * nms->count, n = list_length(nms);
    const float *boxes = work->boxes + 4 * first, *scores = work->scores + row * nms->count;
    uint64_t *valid = (uint64_t *)scratch, *group = valid + nms->count;
    uint64_t *survivors = group + nms->count;
    float *fields = (float *)(survivors + nms->count);
    const box_list list = {fields, fields + n, fields + 2 * n, fields + 3 * n, fields + 4 * n};

    const int32_t *labels = nms->has_labels ? work->labels + first : NULL;
    int64_t count = list_valid(nms, scores, labels, valid), kept = 0;
    if (nms->has_labels) {
        make_heap(valid, count);
        while (count) {
            int64_t members = 0;
            for (const uint64_t label = valid[0] >> 32; count && valid[0] >> 32 == label;) {
                const int32_t index = index_of(pop(valid, &count));
                group[members++] = key_of(rank_of(scores[index]), index);
            }
            kept += suppress(nms, boxes, group, members, &list, survivors + kept);
        }
        make_heap(survivors, kept);
    } else {
        kept = suppress(nms, boxes, valid, count, &list, survivors);
    }

    int32_t *result = work->result + row * nms->limit;
    const int64_t listed = kept < nms->limit ? kept : nms->limit;
    for (int64_t i = 0; i < listed; i++)
        result[i] = index_of(nms->has_labels ? pop(survivors, &kept) : survivors[i]);
    for (int64_t i = listed; i < nms->limit; i++) result[i] = -1;
}

static int select_rows(const void *context, mx_tasks *tasks, int worker) {
    const job *work = context;
    for (int64_t row; (row = mx_next_task(tasks, worker)) >= 0;)
        select_boxes(work, row, work->scratch + worker * worker_bytes(work->nms));
    return 0;
}

int mx_nms_routine(const void *parameters, char *const *operands, int threads) {
    const mx_nms *nms = parameters;
    char *const *outputs = operands + 2 + nms->has_labels;
    const job work = {nms,
                      (const float *)operands[0],
                      (const float *)operands[1],
                      (const int32_t *)operands[2],
                      (int32_t *)outputs[0],
                      outputs[1]};
    return mx_share_tasks(threads, nms->workers, nms->images * nms->classes, select_rows, &work);
}

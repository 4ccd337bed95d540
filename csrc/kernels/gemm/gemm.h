/* The product of rows of floats with packed weights, for sizes that are given at run time.
 *
 * A row is a window over channels-last input, read where it lies, so this is also a convolution.
 * The filters are cut into panels as wide as the registers hold, and a long sum into chunks of
 * channels, so that the weights in use stay in the cache while the next ones are prefetched.
 * A result does not depend on the other rows, or on how the work is shared. */
#ifndef MX_GEMM_H
#define MX_GEMM_H

#include "core/counting.h"
#include "core/cpu.h"
#include "core/epilogue.h"
#include "core/window.h"
#include "paired.h"

enum { MX_GEMM_AXES = 4, MX_GEMM_ROWS = 6 };

/* What is multiplied, and how. See int16.h for the two in int16. They need AVX2 at least, and with
 * AVX-512 only VNNI's is faster than floats. See int8.h for the two in int8, and paired.h for the
 * last, which needs AVX-512's registers. All but the first work on scaled copies of the rows. */
typedef enum { MX_FLOATS, MX_INT16, MX_INT16_VNNI, MX_INT8, MX_INT8_VNNI, MX_PAIRED } mx_product;

enum {
    MX_SCALED_MOST_TAPS = 64,
    MX_SCALED_MOST_DEPTH = 2048, /* of a chunk */
    MX_SCALED_SLACK = 16,        /* words beyond a chunk that scaling may overwrite */
};

/* The registers hold a tile of MX_GEMM_ROWS rows of this many vectors. */
static inline int64_t mx_tile_vectors(mx_instructions instructions, mx_product product) {
    return instructions != MX_AVX512 ? 2 : product == MX_PAIRED ? 3 : 4;
}

static inline bool mx_is_int8(mx_product product) {
    return product == MX_INT8 || product == MX_INT8_VNNI;
}

/* The words of a scaled chunk that come before its elements. */
static inline int64_t mx_header_words(mx_product product) {
    return product == MX_PAIRED ? MX_PAIRED_HEADER : 1 + (product == MX_INT8_VNNI);
}

/* Packed weights are (groups, panels, chunks, words of the chunk, filters of the panel), where the
 * words run through the taps, and within each the channels. The last panel is padded with zeros to
 * whole vectors. */
typedef struct {
    mx_instructions instructions;
    int64_t groups, filters, channels, taps; /* filters and channels are those of one group */
    int64_t group_stride, filter_stride, channel_stride, tap_stride; /* before packing */
    mx_product product;

    /* mx_gemm_lay_out sets these. */
    int64_t width, panels, chunk;
    int64_t words, group_words; /* of one filter, and of a group's panels */
} mx_gemm_weights;

static inline int64_t mx_chunk_words(const mx_gemm_weights *weights, int64_t channels) {
    const int64_t depth = weights->taps * channels;
    if (weights->product == MX_FLOATS) return depth;
    if (weights->product == MX_PAIRED) return MX_PAIRED_HEADER + mx_round_up(depth, 3);
    return mx_header_words(weights->product) +
           (weights->product == MX_INT8_VNNI ? (depth + 3) / 4 : (depth + 1) / 2);
}

void mx_gemm_lay_out(mx_gemm_weights *weights);

/* The operands are the weights, in int8 their scales, and the packed weights. */
int mx_gemm_pack_routine(const void *weights, char *const *operands, int threads);

typedef struct {
    mx_gemm_weights weights;
    mx_window_axis
        axes[MX_GEMM_AXES]; /* the outermost first; the batch is one with a kernel of 1 */
    /* Group g reads from g * input_group_stride on. Its results start at (g / inner_groups) *
     * group_strides[0] + (g % inner_groups) * group_strides[1], which can interleave them, as a
     * deconvolution needs. An addend's lie as the result's do. */
    /* With scaled rows all groups must read the same input. */
    int64_t input_group_stride, inner_groups, group_strides[2];
    bool has_bias;
    mx_epilogue epilogue; /* without `addend_affine` */
    int workers;

    /* mx_gemm_prepare sets these. */
    int64_t rows, block;  /* in all, and in a task */
    int64_t task_panels;  /* of all groups' */
    bool shares_rows;     /* whether each worker starts on rows of its own, or else on panels */
    bool straddles_lines; /* whether results are evenly spaced from one line into the next */
    int64_t worker_bytes;
} mx_gemm;

/* Merges axes and plans the tasks, for a core whose cache has `cache_bytes`. */
void mx_gemm_prepare(mx_gemm *gemm, int64_t cache_bytes);

/* The operands are the input, packed weights, any bias, any addend, the result, and scratch of
 * `worker_bytes` for each worker. The result may be the addend. */
int mx_gemm_routine(const void *gemm, char *const *operands, int threads);

typedef struct {
    const float *input, *weights, *bias, *addend;
    float *result;
} mx_gemm_operands;

/* `count` rows from `first` on, on the calling thread. `scratch` is that of one worker. */
void mx_gemm_rows(const mx_gemm *gemm, const mx_gemm_operands *operands, int64_t first,
                  int64_t count, char *scratch);

#endif

#include "unfold.h"

#include "core/simd.h"

enum { CHUNK = MX_UNFOLD_SLACK };

typedef uint8_t chunk __attribute__((vector_size(CHUNK), aligned(1), may_alias));

static bool leaves_as_it_is(mx_direct_axis axis) {
    return axis.stride == 1 && axis.size == axis.out_size;
}

bool mx_lies_unfolded(const mx_direct_convolution *conv) {
    const mx_direct_weights *form = &conv->weights;
    return form->height * form->width == 1 && form->channels * form->type % 4 == 0 &&
           leaves_as_it_is(conv->down) && leaves_as_it_is(conv->across);
}

/* A window, which may reach into the padding. Distances across count bytes. */
typedef struct {
    const uint8_t *image;
    int64_t top, left, height, run, image_height, line;
} window;

MX_INLINE void copy_window(window from, uint8_t zero, uint8_t *row) {
    const int64_t first = from.top * from.line + from.left, span = mx_round_up(from.run, CHUNK);
    if (from.top >= 0 && from.top + from.height <= from.image_height && from.left >= 0 &&
        from.left + span <= from.line) {
        /* Whole chunks are fastest. What they copy too much is written over next. */
        for (int64_t y = 0; y < from.height; y++) {
            const uint8_t *source = from.image + first + y * from.line;
            int64_t x = 0;
            do *(chunk *)(row + y * from.run + x) = *(const chunk *)(source + x);
            while ((x += CHUNK) < span);
        }
        return;
    }
    const int64_t x0 = mx_larger(-from.left, 0), x1 = mx_smaller(from.run, from.line - from.left);
    const int64_t y1 = x0 < x1 ? mx_smaller(from.height, from.image_height - from.top) : 0;
    memset(row, zero, (size_t)(from.height * from.run));
    for (int64_t y = mx_larger(-from.top, 0); y < y1; y++)
        memcpy(row + y * from.run + x0, from.image + (first + y * from.line + x0),
               (size_t)(x1 - x0));
}

MX_VECTORISED static void unfold(const mx_direct_convolution *conv, const uint8_t *input,
                                 int64_t first, int64_t count, uint8_t *rows) {
    const mx_direct_weights form = conv->weights;
    const mx_direct_axis down = conv->down, across = conv->across;
    const int64_t pixel = form.channels * form.type;
    window from = {.height = form.height, .run = form.width * pixel,
                   .image_height = down.size, .line = across.size * pixel};
    for (int64_t y = first / across.out_size, x = first % across.out_size; count; y++, x = 0) {
        from.image = input + y / down.out_size * down.size * from.line;
        from.top = y % down.out_size * down.stride - down.before;
        for (; x < across.out_size && count; x++, count--, rows += mx_row_bytes(&form)) {
            from.left = (x * across.stride - across.before) * pixel;
            copy_window(from, form.zero, rows);
            memset(rows + from.height * from.run, 0, 4); /* a weight of 0 would not stop a NaN */
        }
    }
}

/* GCC would export the clones' resolver, were they not static. */
void mx_unfold(const mx_direct_convolution *conv, const uint8_t *input, int64_t first,
               int64_t count, uint8_t *rows) {
    unfold(conv, input, first, count, rows);
}

/* The loop over time of an LSTM, a GRU or a plain RNN, on inputs that are projected already.
 *
 * Hidden units are cut into blocks of one vector. A block's gates are summed together and applied
 * at once. A result does not depend on the other sequences, or on how the work is shared. */
#ifndef MX_RECURRENT_H
#define MX_RECURRENT_H

#include <stdbool.h>

#include "core/cpu.h"

/* The gates are in ONNX's order. The linear GRU applies its reset gate after the product. */
typedef enum { MX_RNN, MX_GRU, MX_LINEAR_GRU, MX_LSTM } mx_cell_kind;

static inline int mx_gates(mx_cell_kind cell) {
    return cell == MX_LSTM ? 4 : cell == MX_RNN ? 1 : 3;
}

typedef enum {
    MX_GATE_SIGMOID,
    MX_GATE_TANH,
    MX_GATE_RELU,
    MX_GATE_LEAKY_RELU,
    MX_GATE_HARD_SIGMOID,
    MX_GATE_ELU,
    MX_GATE_SOFTSIGN,
    MX_GATE_SOFTPLUS,
    MX_GATE_AFFINE,
    MX_GATE_SCALED_TANH,
    MX_GATE_THRESHOLDED_RELU,
} mx_gate_kind;

typedef struct {
    mx_gate_kind kind;
    float alpha, beta;
} mx_gate_function;

/* Packed weights are (directions, blocks, size + 2, gates, lanes): a row for each hidden unit that
 * is read, then the bias, then the peepholes. What is absent or beyond `size` is zero. */
typedef struct {
    mx_instructions instructions;
    mx_cell_kind cell;
    int64_t directions, size;
    bool has_bias, has_peepholes;
} mx_recurrent_weights;

int64_t mx_recurrent_packed_floats(const mx_recurrent_weights *weights);

/* The operands are (directions, gates * size, size) weights, any (directions, gates * size) bias,
 * any (directions, 3 * size) peepholes, and the result. */
int mx_recurrent_pack_routine(const void *weights, char *const *operands, int threads);

typedef struct {
    mx_recurrent_weights weights;
    int64_t steps, batch;
    bool is_batch_major; /* whether the batch lies outside the steps, in the input and in y */
    bool is_backward[2];
    bool has_lengths, has_h, has_c, couples_input_and_forget;
    float clip;
    mx_gate_function functions[2][3];
} mx_recurrent;

int64_t mx_recurrent_scratch_floats(const mx_recurrent *layer);

/* It reads any lengths, as floats; the input, (steps, batch, directions, gates * size); the packed
 * weights; and any first h and c. It writes y, (steps, batch, directions, size); the last h; an
 * LSTM's last c; and scratch. A state is (directions, batch, size).
 * Returns dnnl_invalid_arguments if a length is out of range. */
int mx_recurrent_routine(const void *layer, char *const *operands, int threads);

#endif

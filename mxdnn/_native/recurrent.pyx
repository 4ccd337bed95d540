"""The kernels of csrc/kernels/recurrent/recurrent.h, which documents their operands."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from .csrc cimport mx_routine
from .kernel cimport Kernel
from .layout cimport Desc, packed

from .cpu_info import CPU
from .errors import BoundsError

cdef extern from "kernels/recurrent/recurrent.h" nogil:
    enum:
        MX_RNN, MX_GRU, MX_LINEAR_GRU, MX_LSTM
        MX_GATE_SIGMOID, MX_GATE_TANH, MX_GATE_RELU, MX_GATE_LEAKY_RELU, MX_GATE_HARD_SIGMOID
        MX_GATE_ELU, MX_GATE_SOFTSIGN, MX_GATE_SOFTPLUS, MX_GATE_AFFINE, MX_GATE_SCALED_TANH
        MX_GATE_THRESHOLDED_RELU

    ctypedef struct mx_gate_function:
        int kind
        float alpha, beta

    ctypedef struct mx_recurrent_weights:
        int instructions, cell
        int64_t directions, size
        bint has_bias, has_peepholes

    ctypedef struct mx_recurrent:
        mx_recurrent_weights weights
        int64_t steps, batch
        bint is_batch_major
        bint is_backward[2]
        bint has_lengths, has_h, has_c, couples_input_and_forget
        float clip
        mx_gate_function functions[2][3]

    int64_t mx_recurrent_packed_floats(const mx_recurrent_weights *)
    int64_t mx_recurrent_scratch_floats(const mx_recurrent *)
    int mx_recurrent_pack_routine(const void *, char **, int)
    int mx_recurrent_routine(const void *, char **, int)

cdef dict CELLS = {"rnn": MX_RNN, "gru": MX_GRU, "lstm": MX_LSTM}
cdef dict FUNCTIONS = {
    "sigmoid": MX_GATE_SIGMOID, "tanh": MX_GATE_TANH, "relu": MX_GATE_RELU,
    "leaky_relu": MX_GATE_LEAKY_RELU, "hard_sigmoid": MX_GATE_HARD_SIGMOID, "elu": MX_GATE_ELU,
    "softsign": MX_GATE_SOFTSIGN, "softrelu": MX_GATE_SOFTPLUS, "affine": MX_GATE_AFFINE,
    "scaled_tanh": MX_GATE_SCALED_TANH, "thresholded_relu": MX_GATE_THRESHOLDED_RELU,
}


cdef mx_recurrent_weights form_of(op, int64_t size) except *:
    cdef mx_recurrent_weights form
    form.instructions, form.cell = CPU.instructions, CELLS[op.cell]
    if form.cell == MX_GRU and op.linear_before_reset:
        form.cell = MX_LINEAR_GRU
    form.directions, form.size = len(op.passes), size
    form.has_bias, form.has_peepholes = "bias" in op.optional, "peepholes" in op.optional
    return form


cdef class RecurrentPacking(Kernel):
    cdef mx_recurrent_weights form
    cdef readonly Desc result

    def __init__(self, op, int64_t size):
        self.form = form_of(op, size)
        self.result = packed((mx_recurrent_packed_floats(&self.form),), "float32")
        self.routine, self.parameters = <mx_routine>mx_recurrent_pack_routine, &self.form
        self.impl = "mxdnn:recurrent_packing"
        self.key = self.impl, op, size


cdef class RecurrentRoutine(Kernel):
    cdef mx_recurrent layer
    cdef readonly Desc scratch

    def __init__(self, op, int64_t steps, int64_t batch, int64_t size, bint is_batch_major):
        cdef mx_recurrent *layer = &self.layer
        cdef mx_gate_function *function
        layer.weights, layer.is_batch_major = form_of(op, size), is_batch_major
        layer.steps, layer.batch = steps, batch
        layer.has_lengths = "lengths" in op.optional
        layer.has_h, layer.has_c = "h" in op.optional, "c" in op.optional
        layer.couples_input_and_forget, layer.clip = op.input_forget, op.clip or INFINITY
        for direction, is_backward in enumerate(op.passes):
            layer.is_backward[direction] = is_backward
            for position, (name, parameters) in enumerate(op.activations_of(direction)):
                function = &layer.functions[direction][position]
                function.kind = FUNCTIONS[name]
                function.alpha, function.beta = (*parameters, 0, 0)[:2]
        self.scratch = packed((mx_recurrent_scratch_floats(layer),), "float32")
        self.routine, self.parameters = <mx_routine>mx_recurrent_routine, layer
        self.impl = f"mxdnn:recurrent_{CPU.kernel_variant}"
        self.key = op, steps, batch, size, is_batch_major

    def explain(self, lengths):
        """Raises the reason why the routine refused them."""
        require_lengths(lengths, self.layer.steps)


def require_lengths(lengths, steps):
    if (wrong := lengths[(lengths < 0) | (lengths > steps)]).size:
        raise BoundsError(f"lengths has {int(wrong[0])}, expected from 0 to the {steps} steps of x")

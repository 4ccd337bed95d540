"""Planned graphs against the same calls made one at a time, which nothing fuses or shares."""

import numpy as np
import pytest
from corpus import assert_close
from random_calls import Draws

import mxdnn

SMOOTH = ("tanh", "sigmoid", "gelu", "swish", "softsign", "softrelu")
KINKED = ("relu", "relu", "relu", "relu6", "leaky_relu", "abs", "hard_swish", "selu")


class Negate(mxdnn.CustomOp):
    def forward(self, x):
        return -x

    def backward(self, out_grads, inputs, outputs):
        return [-out_grads[0]]


class Graph(Draws):
    """Makes the same calls for the same seed. Every value has the shape of the input."""

    def __init__(self, seed, x, activations):
        super().__init__(seed)
        self.values, self.activations, self.width = [x], activations, x.shape[1]

    def grow(self):
        layers = [self.filter, self.activate, self.combine] * 4 + [self.norm, self.scale] * 2
        layers += [self.view, self.join, self.dense, self.other]
        for _ in range(self.pick(3, 6, 12, 24)):
            self.values.append(self.pick(*layers)(self.value()))
        return [self.values[-1], *(self.pick(*self.values) for _ in range(self.pick(0, 0, 1, 3)))]

    def value(self):
        return self.pick(self.values[-1], self.values[-1], self.pick(*self.values))

    def constant(self, *shape, scale=1):
        return self.laid_out(scale * self.normal(*shape))

    def filter(self, x):
        kernel, groups = self.pick(1, 3), self.pick(1, 1, self.width)
        ins, pad = self.width // groups, kernel // 2
        weight = self.constant(self.width, ins, kernel, kernel, scale=ins**-0.5 / kernel)
        function = self.pick(mxdnn.convolution, mxdnn.convolution, mxdnn.deconvolution)
        if function is mxdnn.convolution and self.pick(True, False, False):
            x, pad = mxdnn.pad(x, [(0, 0), (0, 0), (pad, pad), (0, 2 * pad)]), 0
        bias = self.pick(None, self.constant(self.width))
        activation = self.pick(None, None, None, self.activations[0])
        return function(x, weight, bias, pad=pad, groups=groups, activation=activation)

    def activate(self, x):
        return mxdnn.activation(x, self.pick(*self.activations))

    def combine(self, x):
        other = self.pick(*self.values, self.constant(*x.shape))
        function = self.pick(
            *(mxdnn.add, mxdnn.add, mxdnn.add_n, mxdnn.subtract),
            lambda a, b: mxdnn.add_n(a, b, a, scales=[0.5, -1, 0.25]),
            lambda a, b: a * mxdnn.sigmoid(b),
        )
        return function(*self.pick((x, other), (other, x)))

    def norm(self, x):
        axis = self.pick(1, 1, 1, -1)
        *vectors, var = self.normal(4, x.shape[axis])
        return mxdnn.batch_norm(x, *vectors, abs(var) + 1, axis=axis)

    def scale(self, x):
        shape = self.pick((), (self.width, 1, 1), (1, self.width, 1, 1), x.shape[-1:])
        factor = self.pick(-1.5, np.float32(0.5) + abs(self.normal(*shape)))
        operands = self.pick((x, factor), (factor, x))
        function = self.pick(mxdnn.add, mxdnn.subtract, mxdnn.multiply, None)
        return function(*operands) if function else x / factor

    def view(self, x):
        return self.pick(
            lambda: x.transpose(0, 1, 3, 2),
            lambda: x.reshape(-1).reshape(x.shape),
            lambda: x.transpose(0, 2, 3, 1).reshape(x.shape),
            lambda: x[:, ::-1],
            lambda: x[...],
            lambda: x[-1] + self.value(),
        )()

    def join(self, x):
        axis = self.pick(0, 1, 1, 2)
        size = x.shape[axis]
        start = self.pick(0, 1, size)
        return mxdnn.split(mxdnn.concat([x, self.value()], axis), [start, start + size], axis)[1]

    def dense(self, x):
        weight = self.constant(x.shape[-1], x.shape[-1], scale=0.5)
        return self.pick(x @ weight, mxdnn.fully_connected(x, weight, flatten=False))

    def other(self, x):
        return self.pick(
            lambda: mxdnn.pooling(x, "avg", kernel=3, pad=1),
            lambda: x + mxdnn.pooling(x, "avg", global_pool=True),
            lambda: mxdnn.softmax(x, 1),
            lambda: mxdnn.lrn(x, size=self.pick(2, 5)),
            lambda: mxdnn.copy(x),
            lambda: Negate()(x),
        )()


def random_input(seed):
    draws = Draws([seed, 1])
    side = draws.pick(1, 3, 4, 8)
    return draws.laid_out(draws.normal(draws.pick(1, 2), draws.pick(3, 8, 16, 20), side, side))


def compare_outputs(seed):
    def function(x):
        return Graph(seed, x, KINKED + SMOOTH).grow()

    x = random_input(seed)
    before, model = np.array(x), mxdnn.compile(function)
    with mxdnn.options(backend="numpy"):
        expected = function(mxdnn.array(before))
    for results in (model(x), model(x)):
        for got, wanted in zip(results, expected, strict=True):
            assert_close(got, wanted, 1e-4)
    np.testing.assert_array_equal(x, before)


def compare_slopes(seed):
    """Along a random direction, with central differences of eager calls in float64."""

    def function(x):
        return Graph(seed, x, SMOOTH).grow()

    def loss(x):
        return sum(mxdnn.sum(y * dy) for y, dy in zip(function(x), seeds))

    x, draws, step = random_input(seed), Draws([seed, 2]), 1e-5
    results, pullback = mxdnn.vjp(function, x)
    seeds, direction = [draws.normal(*x.shape) for _ in results], draws.normal(*x.shape)
    with mxdnn.options(backend="numpy"):
        ahead, behind = (
            float(loss(mxdnn.array(np.array(x, float) + sign * step * direction.astype(float))))
            for sign in (1, -1)
        )
    for gradient in (*pullback(seeds), *pullback(seeds), mxdnn.value_and_grad(loss)(x)[1]):
        terms = np.array(gradient, float) * direction
        assert abs(terms.sum() - (ahead - behind) / (2 * step)) < 1e-4 * (1 + np.linalg.norm(terms))


@pytest.mark.parametrize("seed", range(80))
def test_a_compiled_graph_equals_eager_calls(seed):
    compare_outputs(seed)


@pytest.mark.parametrize("seed", range(25))
def test_the_gradient_of_a_graph_equals_its_slope(seed):
    compare_slopes(seed)

"""The random calls of `random_calls` at the sizes that users bring, and views to hold them."""

import itertools
import math
from contextlib import suppress

import ml_dtypes
import numpy as np
from array_kinds import Held
from random_calls import Call, Draws

import mxdnn

LEAST, MOST = 10_000, 2_000_000
MOST_PRODUCTS = 30_000_000  # for a reference in float64
SHORT = 1, 1, 1, 1, 1, 2, 3, 4, 4, 5, 7, 8, 16, 17
MOVED_BY_ONEDNN = np.float32, np.float32, np.float32, np.uint8, np.int8, ml_dtypes.bfloat16
TYPES = *MOVED_BY_ONEDNN, *MOVED_BY_ONEDNN, np.float16, np.float64, np.int32, np.int64, np.bool_


def next_prime(number):
    candidates = itertools.count(max(number, 2))
    return next(n for n in candidates if all(n % d for d in range(2, math.isqrt(n) + 1)))


class LargeDraws(Draws):
    def __init__(self, seed):
        super().__init__(seed)
        self.story = []
        """What was drawn, for the report of a failure."""

    def chance(self, probability):
        return self.rng.random() < probability

    def size(self):
        """A number of elements. Half are under 20,000, and one in ten is over 500,000."""
        return LEAST * (MOST / LEAST) ** self.rng.random() ** 3

    def length(self, about):
        whole = math.ceil(about)
        return self.pick(whole, whole | 1, next_prime(whole), whole + -whole % self.pick(4, 16))

    def shape(self, ndim, size=None):
        """Up to three long axes, anywhere among short ones."""
        sizes = list(self.several(ndim, *SHORT))
        long = self.rng.permutation(ndim)[: self.pick(1, 1, 2, 2, 3)]
        rest = (size or self.size()) * math.prod(sizes[axis] for axis in long) / math.prod(sizes)
        for axis, share in zip(long, self.rng.dirichlet([4] * len(long))):
            sizes[axis] = self.length(max(rest, 1) ** share)
        return tuple(sizes)

    def array_shape(self):
        while True:
            shape = self.shape(self.pick(1, 2, 2, 3, 3, 4, 4, 5))
            if LEAST <= math.prod(shape) <= MOST:
                return shape

    def image(self, channels=None):
        front = self.pick(1, 1, 2, 3), channels or self.channels()
        cells = self.size() / math.prod(front)
        return self.normal(*front, *self.shape(self.pick(1, 2, 2, 2, 3), cells))

    def tensor(self, least=0):
        if self.chance(0.3):
            return self.image()
        return self.normal(*self.shape(self.pick(*range(max(least, 1), 6))))

    def values(self, shape, dtype):
        """Values that every type in TYPES can take, rounding floats as it must."""
        scale = 2 if dtype == np.bool_ else 120
        return np.asarray(scale * self.rng.random(shape, np.float32)).astype(dtype)

    def matmul(self):
        batch = self.several(self.pick(0, 0, 1, 2), 1, 2, 3, 5)
        sizes = [*self.shape(2, self.size() / math.prod(batch)), self.channels()]
        m, k, n = map(int, self.rng.permutation(sizes))
        a = self.pick((k,), *[(*self._broadcasting(batch), m, k)] * 5)
        b = self.pick((k,), *[(*self._broadcasting(batch), k, n)] * 5)
        return Call("matmul", [self.normal(*a) / k**0.5, self.normal(*b)], {})

    def activation(self):
        call = super().activation()
        named = Call(self.pick("relu", "sigmoid", "tanh"), call.arrays, {})
        return self.pick(call, call, named)

    def arithmetic(self):
        call = super().arithmetic()
        if call.name == "divide":  # or one huge quotient would set the tolerance for all
            call.arrays[1] = call.arrays[1] + np.copysign(np.float32(0.5), call.arrays[1])
        return call

    def attention(self):
        batch, groups, run = self.several(3, 1, 1, 2, 3)
        queries, keys = (self.pick(1, self.length(self.rng.uniform(20, 400))) for _ in range(2))
        depth, width = self.several(2, 16, 26, 32, 64, 80)
        return self._attention(batch, groups, run, queries, keys, depth, width)

    def concat(self):
        count = self.pick(2, 3, 4, 4, 8)
        shape = self.shape(self.pick(1, 2, 3, 3, 4, 4), self.size() / 2)
        axis = self.pick(len(shape) - 1, *range(len(shape)))
        own = shape[axis]
        sizes = self.pick([own] * count, [1] * count, self.several(count, own, own, *SHORT))
        parts = [self.normal(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
        return Call("concat", parts, {"axis": axis})

    def depth_to_space(self):
        block = self.pick(1, 2, 3, 4)
        front = self.pick(1, 2), block**2 * self.channels()
        x = self.normal(*front, *self.shape(2, self.size() / math.prod(front)))
        return Call("depth_to_space", [x], {"block": block, "mode": self.pick("DCR", "CRD")})

    def resize(self):
        x = self.image()
        size = [math.ceil(n * self.pick(0.3, 0.5, 1, 1.5, 2, 2, 2.3)) for n in x.shape[2:]]
        return Call("resize", [x], {"size": size, "mode": self.pick("nearest", "linear")})

    def call(self, family):
        """A valid call whose largest array has from LEAST to MOST elements."""
        while True:
            call = getattr(self, family)()
            with suppress(mxdnn.ShapeError):
                sizes = [math.prod(shape) for shape in _result_shapes(call)]
                largest = max(*sizes, *(array.size for array in call.arrays))
                if LEAST <= largest <= MOST and largest * _terms(call) <= MOST_PRODUCTS:
                    self.story.append(f"{call.name} {call.keywords}")
                    return call

    def held(self, values):
        """The values in any layout, alone or as a view of a larger array of noise."""
        shape, steps = self.pick(_alone, self._slice, self._slice, self._column)(values.shape)
        if values.ndim > 1 and self.chance(0.15):
            axes = self.rng.permutation(len(shape)).tolist()
            steps = [("transpose", np.argsort(axes).tolist()), *steps]
            shape = tuple(shape[axis] for axis in axes)
        elif self.chance(0.1):
            steps, shape = [("reshape", shape), *steps], self.pick(shape[::-1], math.prod(shape))

        def select(array):
            return follow(array, steps)

        contents = self.values(shape, values.dtype) if steps else np.empty_like(values)
        select(contents)[...] = values
        whole = self.laid_out(contents)
        layout = getattr(whole, "layout", "of NumPy's")
        self.story.append(f"{values.dtype}{list(values.shape)}: {whole.shape} {layout} {steps}")
        assert_same(whole, contents)
        return Held(select(whole), whole, select)

    def _slice(self, shape):
        larger, index = list(shape), [slice(None)] * len(shape)
        for axis in self.rng.permutation(len(shape))[: self.pick(1, 1, 2)]:
            before, after = self.several(2, 0, 0, 1, 3, *[8, 16] * (shape[axis] > 4))
            step = self.pick(1, 1, 1, 1, 2, 4, -1)
            larger[axis] = before + shape[axis] * abs(step) + after
            cells = range(larger[axis])[before : larger[axis] - after][::step]
            index[axis] = slice(cells.start, cells.stop if cells.stop >= 0 else None, step)
        if math.prod(larger) > 2 * MOST:
            return _alone(shape)
        return tuple(larger), [("__getitem__", (*index, ...))]

    def _column(self, shape):
        count = self.pick(2, 3, 4, 4, 8)
        if count * math.prod(shape) > 4 * MOST:
            return _alone(shape)
        return (*shape, count), [("__getitem__", (..., self.pick(*range(count))))]

    def view_step(self, shape):
        """A method and its argument, which keep much of an array of this shape."""
        kind = self.pick("index", "index", "transpose", "reshape")
        if kind == "transpose":
            return "transpose", self.rng.permutation(len(shape)).tolist()
        if kind == "reshape":
            cut = self.pick(*range(len(shape) + 1))
            merged = math.prod(shape[:cut]), math.prod(shape[cut:])
            factor = math.gcd(merged[1], self.pick(2, 3, 4, 8, 16))
            return "reshape", self.pick((-1,), merged, (merged[0], -1, factor), shape[::-1])
        return "__getitem__", (*map(self._selector, shape), *self.pick((), (), (None,)), ...)

    def _selector(self, size):
        start = self.pick(*[n for n in (0, 1, 3, 8, 16) if n < size])
        parts = np.s_[start:, : size - start, start::2, ::-1, start::4]
        single = [start, slice(start, start + 1)] * (size < 20)
        return self.pick(slice(None), self.pick(*parts, *single))


def follow(array, steps):
    for method, argument in steps:
        array = getattr(array, method)(argument)
    return array


def assert_same(got, expected):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert_none_wrong(got != expected, got, expected)


def assert_none_wrong(wrong, got, expected):
    if wrong.any():
        first = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
        raise AssertionError(
            f"{np.count_nonzero(wrong):,} wrong values in shape {got.shape}; "
            f"the one at {first} is {got[first]}, expected {expected[first]}"
        )


def _alone(shape):
    return shape, []


def _result_shapes(call):
    shapes = {f"x{n}": array.shape for n, array in enumerate(call.arrays)}
    return [y.infer_shape(**shapes) for y in call.run(list(map(mxdnn.variable, shapes)))]


def _terms(call):
    """Roughly what the reference spends on each element."""
    return 4 * math.prod(call.keywords.get("kernel", ()))

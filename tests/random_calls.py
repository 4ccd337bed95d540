"""Random calls of every operator, with awkward sizes and parameters, and inputs in any layout."""

from contextlib import suppress
from typing import NamedTuple

import corpus
import numpy as np

import mxdnn

ACTIVATIONS = [
    *("relu", "leaky_relu", "relu6", "elu", "selu", "sigmoid", "log_sigmoid", "tanh", "softrelu"),
    *("softsign", "gelu", "gelu_tanh", "swish", "mish", "hard_sigmoid", "hard_swish", "abs"),
    "square",
]


class Call(NamedTuple):
    name: str
    arrays: list
    keywords: dict

    def run(self, arrays):
        case = {"fn": self.name, "kwargs": self.keywords}
        results = corpus.run(case, *arrays)
        return list(results) if isinstance(results, list | tuple) else [results]


class SameSeed(np.random.Generator):
    """Gives both paths the same mask."""

    def integers(self, *_):
        return 12345


class Draws:
    """Each method that is named after an operator makes a call of it, which may be invalid."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def several(self, count, *choices):
        return tuple(self.pick(*choices) for _ in range(count))

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def channels(self):
        return self.pick(1, 1, 2, 3, 4, 7, 8, 15, 16, 16, 17, 24, 32, 33, 64)

    def image(self, channels=None):
        count = self.pick(1, 2, 2, 3)
        sizes = self.several(count, *(1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 29, 40, 70)[: 16 - 3 * count])
        return self.normal(self.pick(1, 1, 2, 3), channels or self.channels(), *sizes)

    def tensor(self, least=0):
        if self.pick(True, False):
            return self.image()
        return self.normal(*self.several(self.pick(*range(least, 7)), 1, 1, 2, 3, 5, 8))

    def window(self, count):
        pairs = tuple(self.several(2, 0, 0, 1, 1, 2, 3, 6) for _ in range(count))
        return {
            "kernel": self.several(count, 1, 1, 2, 3, 3, 4, 5, 7),
            "stride": self.pick(1, 2, self.several(count, 1, 1, 2, 3, 5)),
            "dilate": self.pick(1, 1, self.several(count, 1, 2, 3, 4)),
            "pad": self.pick(0, 1, "same", pairs, pairs),
        }

    def _filter(self, name):
        groups = self.pick(1, 1, 1, 2, 3, 8, 16, 20)
        widths = (1, 1, 1, 2, 4, 8, 16)
        ins, outs = self.several(2, *widths) if groups > 1 else (self.channels(), self.channels())
        x = self.image(groups * ins)
        keywords = {**self.window(x.ndim - 2), "groups": groups}
        keywords["activation"] = self.pick(None, None, "relu", self.pick(*ACTIVATIONS))
        front = (groups * outs, ins) if name == "convolution" else (groups * ins, outs)
        weight = self.normal(*front, *keywords["kernel"])
        weight /= np.sqrt(weight.size / (groups * outs))
        return Call(name, [x, weight, self.normal(groups * outs)][: self.pick(2, 3)], keywords)

    def convolution(self):
        return self._filter("convolution")

    def deconvolution(self):
        call = self._filter("deconvolution")
        limits = np.maximum(call.keywords["stride"], call.keywords["dilate"])
        call.keywords["adj"] = self.pick(0, self.rng.integers(limits, size=call.arrays[0].ndim - 2))
        return call

    def pooling(self):
        x = self.image()
        keywords = self.window(x.ndim - 2) | {
            "pool_type": self.pick("max", "avg", "avg", "sum"),
            "convention": self.pick("valid", "full", "ceil"),
            "count_include_pad": self.pick(True, False),
            "global_pool": self.pick(True, *[False] * 7),
        }
        return Call("pooling", [x], keywords)

    def _broadcasting(self, shape):
        sizes = tuple(self.pick(size, size, 1) for size in shape)
        return self.pick(shape, sizes, sizes[self.pick(0, 1, 2) :])

    def matmul(self):
        batch = self.several(self.pick(0, 0, 1, 2, 3), 1, 2, 3, 5)
        m, k, n = self.several(3, 1, 1, 2, 3, 8, 16, 17, 33, 64, 130)
        a = self.pick((k,), *[(*self._broadcasting(batch), m, k)] * 5)
        b = self.pick((k,), *[(*self._broadcasting(batch), k, n)] * 5)
        return Call("matmul", [self.normal(*a), self.normal(*b)], {})

    def fully_connected(self):
        x, flatten, outs = self.tensor(1), self.pick(True, False), self.channels()
        ins = x[0].size if flatten else x.shape[-1]
        arrays = [x, self.normal(outs, ins) / ins**0.5, self.normal(outs)][: self.pick(2, 3)]
        activation = self.pick(None, self.pick(*ACTIVATIONS))
        return Call("fully_connected", arrays, {"flatten": flatten, "activation": activation})

    def activation(self):
        return Call("activation", [4 * self.tensor()], {"act_type": self.pick(*ACTIVATIONS)})

    def prelu(self):
        x = self.tensor(2)
        return Call("prelu", [x, self.normal(self.pick(1, x.shape[1]))], {})

    def arithmetic(self):
        name = self.pick("add", "subtract", "multiply", "divide", "maximum", "minimum", "power")
        shape = self.tensor().shape
        a, b = (self.normal(*self._broadcasting(shape)) for _ in range(2))
        return Call(name, [abs(a) + 1 if name == "power" else a, b], {})

    def add_n(self):
        shape, count = self.tensor().shape, self.pick(1, 2, 3, 5, 9, 17)
        scales = self.pick(None, self.normal(count))
        return Call("add_n", [self.normal(*shape) for _ in range(count)], {"scales": scales})

    def _axis(self, x):
        return self.pick(min(1, x.ndim - 1), *range(-x.ndim, x.ndim))

    def concat(self):
        x = self.tensor(1)
        axis, sizes = self._axis(x), self.several(self.pick(1, 2, 3), 0, 1, 3, 8, 16, 17)
        others = [self.normal(*x.take([0] * size, axis).shape) for size in sizes]
        return Call("concat", [x, *others], {"axis": axis})

    def split(self):
        x = self.tensor(1)
        sections = self.pick(1, 2, sorted(self.several(2, 0, 1, 3, 8, 16)))
        return Call("split", [x], {"sections": sections, "axis": self._axis(x)})

    def pad(self):
        x = self.tensor(1)
        width = [self.several(2, 0, 0, 0, 1, 3) for _ in x.shape]
        mode = self.pick("constant", "edge", "reflect", "symmetric", "wrap")
        return Call("pad", [x], {"width": width, "mode": mode, "value": 1.5})

    def depth_to_space(self):
        block = self.pick(1, 2, 3, 4)
        x = self.normal(self.pick(1, 2), block**2 * self.channels(), *self.several(2, 1, 2, 5))
        return Call("depth_to_space", [x], {"block": block, "mode": self.pick("DCR", "CRD")})

    def copy(self):
        return Call("copy", [self.tensor()], {})

    def batch_norm(self):
        x = self.tensor(1)
        axis = self._axis(x)
        gamma, beta, mean, var = self.normal(4, x.shape[axis])
        keywords = {"axis": axis, "training": self.pick(True, False), "eps": 0.01}
        return Call("batch_norm", [x, gamma, beta, mean, abs(var)], keywords)

    def instance_norm(self):
        x = self.image()
        return Call("instance_norm", [x, *self.normal(2, x.shape[1])], {"eps": 0.01})

    def lrn(self):
        keywords = {"size": self.pick(1, 2, 3, 5, 5, 7, 19), "beta": self.pick(0.75, 0.75, 1, 0.3)}
        return Call("lrn", [self.tensor(2)], keywords | {"alpha": 0.5, "k": self.pick(1, 2.5)})

    def softmax(self):
        x = 3 * self.tensor(1)
        keywords = {"axis": self._axis(x), "temperature": self.pick(1, 0.5)}
        return Call(self.pick("softmax", "log_softmax"), [x], keywords)

    def resize(self):
        x = self.image()
        size = self.several(x.ndim - 2, 1, 2, 3, 6, 10, 16, 21)
        return Call("resize", [x], {"size": size, "mode": self.pick("nearest", "linear")})

    def reduce(self):
        x = self.tensor(1)
        axes = self.pick(None, self._axis(x), [n for n in range(x.ndim) if self.pick(True, False)])
        keywords = {"axis": axes, "keepdims": self.pick(True, False)}
        return Call(self.pick("sum", "mean", "max", "min"), [x], keywords)

    def selection(self):
        name, shape = self.pick("where", "clip"), self.tensor().shape
        first, a, b = (self.normal(*self._broadcasting(shape)) for _ in range(3))
        return Call(name, [first * (first > 0) if name == "where" else first, a, b], {})

    def take(self):
        x = self.tensor(1)
        axis = self.pick(None, self._axis(x), self._axis(x))
        size = x.size if axis is None else x.shape[axis]
        shape = self.pick((), (1,), (size,), (2, 3), (1 + size // 2, 1, 2))
        return Call("take", [x], {"indices": self.rng.integers(-size, size, shape), "axis": axis})

    def dropout(self):
        rng = SameSeed(np.random.PCG64())
        return Call("dropout", [self.tensor(1)], {"rate": self.pick(0.1, 0.5), "rng": rng})

    def cross_entropy(self):
        x = self.tensor(2)
        labels = self.rng.integers(x.shape[1], size=(len(x), *x.shape[2:]))
        return Call("cross_entropy", [x], {"labels": labels, "label_smoothing": self.pick(0, 0.1)})

    def cumsum(self):
        x = self.tensor(1)
        return Call("cumsum", [x], {"axis": self.pick(None, self._axis(x), self._axis(x))})

    def _with_ties(self):
        x = self.tensor(1)
        return self.pick(x, np.round(2 * x))

    def argmax(self):
        x = self._with_ties()
        axis, keepdims = self.pick(None, self._axis(x), self._axis(x)), self.pick(True, False)
        return Call(self.pick("argmax", "argmin"), [x], {"axis": axis, "keepdims": keepdims})

    def topk(self):
        x = self._with_ties()
        axis = self._axis(x)
        k = self.pick(1, 2, 5, x.shape[axis] // 2, x.shape[axis])
        return Call("topk", [x], {"k": k, "axis": axis, "largest": self.pick(True, False)})

    def attention(self):
        return self._attention(*self.several(3, 1, 2, 3), *self.several(4, 1, 2, 7, 16, 33, 64, 70))

    def _attention(self, batch, groups, run, queries, keys, depth, width):
        q = self.normal(batch, groups * run, queries, depth)
        k, v = (self.normal(batch, groups, keys, n) for n in (depth, width))
        mask = self.normal(*self._broadcasting((*q.shape[:3], keys)))
        arrays = [q, k, v, mask][: self.pick(3, 4)]
        return Call("attention", arrays, {"causal": self.pick(True, False)})

    def row_norm(self):
        x = self.tensor(1)
        name, count = self.pick(("layer_norm", 2), ("layer_norm", 0), ("rms_norm", 1))
        axis = self._axis(x)
        return Call(name, [x, *self.normal(count, *x.shape[axis:])], {"axis": axis, "eps": 0.01})

    def group_norm(self):
        groups = self.pick(1, 2, 3, 8)
        x = self.image(groups * self.channels())
        return Call("group_norm", [x], {"groups": groups, "eps": 0.01})

    def roi_align(self):
        while (x := self.image()).ndim != 4:
            pass
        corners = self.rng.uniform(0, np.minimum(x.shape[:1:-1], 64), (self.pick(1, 7), 2, 2))
        keywords = {
            "boxes": np.sort(corners, 1).reshape(-1, 4).astype(np.float32),
            "batch_indices": self.rng.integers(len(x), size=len(corners)),
            "size": self.pick(1, 7, (2, 3)),
            "sampling_ratio": self.pick(0, 2),
            "aligned": self.pick(True, False),
        }
        return Call("roi_align", [x], keywords)

    def laid_out(self, values):
        """The values as NumPy's, or owned and default, permuted, channels-last or blocked."""
        axes = "abcdefgh"[: np.ndim(values)]
        tags = [None, "".join(self.rng.permutation(list(axes))) or None]
        if len(axes) > 1:
            last, blocked = f"a{axes[2:]}b", f"aB{axes[2:]}"
            tags += [last, last, f"{blocked}8b", f"{blocked}16b", f"{blocked}16b"]
        if self.pick(*range(5)):
            with suppress(mxdnn.ParameterError):  # oneDNN has no tag for some numbers of axes
                return mxdnn.array(values, layout=self.pick(*tags))
        return np.array(values)


DIFFERENTIABLE = [
    *("convolution", "deconvolution", "pooling", "matmul", "fully_connected", "activation"),
    *("prelu", "arithmetic", "add_n", "concat", "split", "pad", "depth_to_space", "copy"),
    *("batch_norm", "instance_norm", "lrn", "softmax", "resize", "reduce"),
    *("take", "cumsum", "argmax", "topk", "attention", "row_norm", "group_norm", "selection"),
]
FAMILIES = [*DIFFERENTIABLE, "roi_align"]
TRAINING = ["dropout", "cross_entropy"]


def on_fallback(call):
    """The results on NumPy in float64, and then the inputs as the call leaves them."""
    precise = [np.array(array, np.float64) for array in call.arrays]
    with mxdnn.options(backend="numpy"):
        return [*call.run(precise), *precise]


def assert_all_close(arrays, expected):
    for got, wanted in zip(arrays, expected, strict=True):
        # A maximum of no cells is the lowest number of its own type.
        corpus.assert_close(got, np.maximum(wanted, np.finfo(np.float32).min))


def compare_paths(family, seed):
    """Compares the first valid call that `seed` gives with the same call on the fallback."""
    draws = Draws([FAMILIES.index(family), seed])
    while True:
        call = getattr(draws, family)()
        with suppress(mxdnn.ShapeError):
            expected = on_fallback(call)
            break
    arrays = [draws.laid_out(array) for array in call.arrays]
    with mxdnn.profile() as ran:
        try:
            assert_all_close([*call.run(arrays), *arrays], expected)
        except Exception as error:
            layouts = [f"{a.shape} {getattr(a, 'layout', 'numpy')}" for a in arrays]
            kernels = [step.impl for step in ran.steps if step.op != "reorder"]
            error.add_note(f"seed {seed}: {call.name} of {layouts}, {call.keywords}, on {kernels}")
            raise

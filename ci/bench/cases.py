"""Single calls at real networks' sizes, each written for mxdnn and for PyTorch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch.nn import functional

import mxdnn

Shape = tuple[int, ...]


class Case(NamedTuple):
    """Both functions take the data, then the weights."""

    label: str
    ours: Callable
    theirs: Callable
    data: Sequence[Shape]
    weights: Sequence[Shape] = ()
    positive: bool = False

    @property
    def name(self) -> str:
        return f"{self.label} {' '.join('x'.join(map(str, s)) for s in dict.fromkeys(self.data))}"


def convolution(label: str, x: Shape, filters: int, kernel: int, stride=1, groups=1) -> Case:
    axes, pad = len(x) - 2, kernel // 2
    theirs = getattr(torch, f"conv{axes}d")
    return Case(
        f"convolution {label} to {filters}",
        lambda x, w, b: mxdnn.convolution(x, w, b, stride=stride, pad=pad, groups=groups),
        lambda x, w, b: theirs(x, w, b, stride, pad, 1, groups),
        [x],
        [(filters, x[1] // groups, *[kernel] * axes), (filters,)],
    )


def deconvolution(x: Shape, filters: int, kernel: int) -> Case:
    pad = kernel // 2 - 1
    return Case(
        f"deconvolution {kernel}x{kernel}/2 to {filters}",
        partial(mxdnn.deconvolution, stride=2, pad=pad),
        partial(torch.conv_transpose2d, stride=2, padding=pad),
        [x],
        [(x[1], filters, kernel, kernel), (filters,)],
    )


def pooling(kind: str, x: Shape, kernel: int, stride: int, pad=0, dilate=1) -> Case:
    theirs = getattr(functional, f"{kind}_pool{len(x) - 2}d")
    dilation = [dilate] if kind == "max" else []
    return Case(
        f"pooling {kind} {kernel}/{stride}{' dilated' * (dilate > 1)}",
        lambda x: mxdnn.pooling(x, kind, kernel=kernel, stride=stride, pad=pad, dilate=dilate),
        lambda x: theirs(x, kernel, stride, pad, *dilation),
        [x],
    )


def global_pooling(kind: str, x: Shape) -> Case:
    ours = partial(mxdnn.pooling, pool_type=kind, global_pool=True)
    theirs = partial(torch.mean if kind == "avg" else torch.amax, dim=(2, 3), keepdim=True)
    return Case(f"pooling global {kind}", ours, theirs, [x])


def activation(name: str, theirs: Callable) -> Case:
    ours = partial(
        mxdnn.activation, act_type=name, **{"alpha": -1, "beta": 1} if name == "clip" else {}
    )
    return Case(f"activation {name}", ours, theirs, [EARLY], positive=name in ("log", "sqrt"))


def arithmetic(name: str, a: Shape, b: Shape) -> Case:
    theirs = getattr(torch, "pow" if name == "power" else name)
    return Case(name, getattr(mxdnn, name), theirs, [a, b], positive=name in ("divide", "power"))


def power(exponent: float) -> Case:
    ours, theirs = lambda x: mxdnn.power(x, exponent), lambda x: torch.pow(x, exponent)
    return Case(f"power {exponent}", ours, theirs, [EARLY], positive=True)


def batch_norm(x: Shape, training: bool = False) -> Case:
    return Case(
        f"batch_norm{' training' * training}",
        partial(mxdnn.batch_norm, training=training),
        lambda x, gamma, beta, mean, var: functional.batch_norm(
            x, mean, var, gamma, beta, training
        ),
        [x],
        [x[1:2]] * 4,
        positive=True,
    )


def instance_norm(x: Shape) -> Case:
    def theirs(x, gamma, beta):
        return functional.instance_norm(x, weight=gamma, bias=beta)

    return Case("instance_norm", mxdnn.instance_norm, theirs, [x], [x[1:2]] * 2)


def lrn(x: Shape, size: int, beta: float) -> Case:
    ours = partial(mxdnn.lrn, size=size, beta=beta, alpha=0.1)
    theirs = partial(functional.local_response_norm, size=size, beta=beta, alpha=0.1, k=2.0)
    return Case(f"lrn {size} beta {beta}", ours, theirs, [x])


def along(name: str, x: Shape, axis: int | Shape | None) -> Case:
    theirs = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    ours = getattr(mxdnn, name)
    label = f"{name} {'all' if axis is None else f'axis {axis}'}"
    return Case(label, lambda x: ours(x, axis), lambda x: theirs(x, axis), [x])


def resize(mode: str, x: Shape, size: int) -> Case:
    their_mode = {"nearest": "nearest-exact", "linear": "bilinear"}[mode]
    ours = partial(mxdnn.resize, size=size, mode=mode)
    theirs = partial(functional.interpolate, size=size, mode=their_mode)
    return Case(f"resize {mode} to {size}", ours, theirs, [x])


def pad(mode: str, x: Shape, width: int) -> Case:
    ours = partial(mxdnn.pad, width=[(0, 0)] * 2 + [(width, width)] * 2, mode=mode)
    theirs = partial(functional.pad, pad=[width] * 4, mode=mode.replace("edge", "replicate"))
    return Case(f"pad {mode}", ours, theirs, [x])


def concat(*shapes: Shape) -> Case:
    return Case("concat", lambda *xs: mxdnn.concat(xs), lambda *xs: torch.cat(xs, 1), shapes)


def fully_connected(x: Shape, units: int) -> Case:
    weights = [(units, x[1]), (units,)]
    label = f"fully_connected to {units}"
    return Case(label, mxdnn.fully_connected, functional.linear, [x], weights)


EARLY, MIDDLE, LATE = (1, 64, 56, 56), (8, 128, 28, 28), (1, 512, 7, 7)

CORE = [
    convolution("7x7/2", (1, 3, 224, 224), 64, 7, stride=2),
    convolution("3x3", EARLY, 64, 3),
    convolution("3x3", MIDDLE, 128, 3),
    convolution("3x3", (1, 256, 14, 14), 256, 3),
    convolution("3x3", LATE, 512, 3),
    convolution("3x3/2", EARLY, 128, 3, stride=2),
    convolution("1x1", EARLY, 256, 1),
    convolution("1x1", (1, 1024, 14, 14), 256, 1),
    convolution("1x1", MIDDLE, 512, 1),
    convolution("depthwise", (1, 144, 56, 56), 144, 3, groups=144),
    convolution("depthwise/2", (1, 96, 112, 112), 96, 3, stride=2, groups=96),
    convolution("depthwise", (1, 576, 14, 14), 576, 3, groups=576),
    convolution("1-D", (1, 256, 1000), 256, 5),
    convolution("3-D", (1, 64, 8, 28, 28), 64, 3),
    deconvolution((1, 128, 32, 32), 64, 2),
    deconvolution((1, 256, 16, 16), 128, 4),
    pooling("max", (1, 64, 112, 112), 3, 2, pad=1),
    pooling("max", MIDDLE, 2, 2),
    pooling("avg", (1, 256, 35, 35), 3, 1, pad=1),
    global_pooling("avg", (1, 2048, 7, 7)),
    *(Case("relu", mxdnn.relu, torch.relu, [x]) for x in (EARLY, MIDDLE)),
    *(Case("add_n of 2", mxdnn.add_n, torch.add, [x, x]) for x in (EARLY, MIDDLE)),
    Case("add_n of 4", mxdnn.add_n, lambda a, b, c, d: (a + b).add_(c).add_(d), [EARLY] * 4),
]

TINY = [
    convolution("3x3", (1, 16, 4, 4), 16, 3),
    Case("relu", mxdnn.relu, torch.relu, [(1, 16, 4, 4)]),
]

_ACTIVATIONS = {
    **{
        name: getattr(functional, name)
        for name in ("leaky_relu", "relu6", "elu", "selu", "softsign", "gelu", "mish")
    },
    **{
        name: getattr(torch, name)
        for name in ("sigmoid", "tanh", "abs", "exp", "log", "sqrt", "square")
    },
    "clip": functional.hardtanh,
    "log_sigmoid": functional.logsigmoid,
    "softrelu": functional.softplus,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "swish": functional.silu,
    "hard_swish": functional.hardswish,
}

OPERATORS = [
    *(activation(*item) for item in _ACTIVATIONS.items()),
    Case(
        "activation hard_sigmoid",
        partial(mxdnn.activation, act_type="hard_sigmoid", alpha=1 / 6),
        functional.hardsigmoid,
        [EARLY],
    ),
    *(Case("prelu", mxdnn.prelu, torch.prelu, [x], [x[1:2]]) for x in (EARLY, MIDDLE)),
    Case("prelu shared", mxdnn.prelu, torch.prelu, [EARLY], [(1,)]),
    *(arithmetic(name, EARLY, EARLY) for name in ("multiply", "divide", "maximum", "power")),
    arithmetic("add", MIDDLE, (1, 128, 1, 1)),
    arithmetic("add", MIDDLE, (1, 128, 28, 28)),
    arithmetic("add", (8, 197, 768), (768,)),
    arithmetic("add", (96, 128, 128), (96, 1, 128)),
    arithmetic("multiply", MIDDLE, (8, 128, 1, 1)),
    arithmetic("multiply", MIDDLE, (8, 1, 28, 28)),
    arithmetic("multiply", (8, 128, 1, 1), (8, 1, 28, 28)),
    arithmetic("subtract", (1, 128, 1, 1), MIDDLE),
    arithmetic("subtract", (1, 3, 224, 224), (3, 1, 1)),
    arithmetic("divide", (8, 197, 768), (8, 197, 1)),
    Case("multiply by 0.5", lambda x: x * 0.5, lambda x: x * 0.5, [EARLY]),
    Case("subtract from 1", lambda x: 1 - x, lambda x: 1 - x, [EARLY]),
    *map(power, (2.0, 3, 0.5, 1.7)),
    *map(batch_norm, (EARLY, MIDDLE, LATE)),
    *(batch_norm(x, training=True) for x in (MIDDLE, (16, 512, 7, 7), (256, 1024))),
    *map(instance_norm, ((1, 32, 256, 256), MIDDLE)),
    lrn((1, 96, 55, 55), 5, 0.75),
    lrn(EARLY, 3, 0.75),
    lrn(EARLY, 9, 0.5),
    *(along(name, (64, 1000), 1) for name in ("softmax", "log_softmax")),
    along("softmax", (96, 128, 128), 2),
    along("softmax", (1, 21, 128, 128), 1),
    along("softmax", (1, 2, 160, 160), 1),
    along("softmax", (1, 8732, 21), 2),
    along("softmax", (1, 17, 64, 48), 2),
    along("log_softmax", (8, 1000, 50), 1),
    along("sum", MIDDLE, None),
    along("sum", MIDDLE, (0, 2, 3)),
    along("mean", MIDDLE, 1),
    along("mean", (8, 197, 768), 2),
    along("max", MIDDLE, 1),
    along("min", (64, 1000), 1),
    global_pooling("avg", MIDDLE),
    global_pooling("max", MIDDLE),
    pooling("max", EARLY, 3, 1, pad=1, dilate=2),
    pooling("max", (1, 256, 20, 20), 13, 1, pad=6),
    pooling("max", (8, 128, 1000), 4, 4),
    pooling("max", (1, 64, 16, 56, 56), 2, 2),
    resize("nearest", (1, 256, 40, 40), 80),
    resize("linear", (1, 128, 32, 32), 64),
    resize("linear", (1, 21, 64, 64), 256),
    resize("linear", (1, 3, 480, 640), 224),
    concat(EARLY, EARLY),
    concat((8, 256, 14, 14), (8, 32, 14, 14)),
    Case(
        "split",
        lambda x: mxdnn.split(x, 2),
        lambda x: [piece.clone() for piece in x.chunk(2, 1)],
        [MIDDLE],
    ),
    pad("constant", EARLY, 1),
    pad("edge", EARLY, 1),
    pad("reflect", (1, 3, 256, 256), 4),
    Case(
        "depth_to_space",
        partial(mxdnn.depth_to_space, block=2, mode="CRD"),
        partial(torch.pixel_shuffle, upscale_factor=2),
        [(1, 256, 48, 48)],
    ),
    Case("copy", mxdnn.copy, torch.clone, [MIDDLE]),
    fully_connected((1, 2048), 1000),
    fully_connected((64, 1024), 1024),
    Case("matmul", mxdnn.matmul, torch.matmul, [(512, 512)] * 2),
    Case("matmul", mxdnn.matmul, torch.matmul, [(12, 197, 64), (12, 64, 197)]),
]

"""One-operator MXNet graphs, whose results MXNet 1.9.1 itself recorded in tests/data.

To record them again, run this file where `mxnet==1.9.1` and `numpy==1.23.5` are installed, with
MXNET_MKLDNN_ENABLED=0.
"""

import json
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

ANSWERS = Path(__file__).parent / "data" / "mxnet_operators.npz"


def symbol_json(op, attributes, names, outputs=1):
    nodes = [{"op": "null", "name": name, "inputs": []} for name in names]
    edges = [[position, 0, 0] for position in range(len(names))]
    texts = {key: str(value) for key, value in attributes.items()}
    nodes.append({"op": op, "name": "node", "attrs": texts, "inputs": edges})
    return json.dumps(
        {
            "nodes": nodes,
            "arg_nodes": list(range(len(names))),
            "heads": [[len(names), output, 0] for output in range(outputs)],
            "attrs": {"mxnet_version": ["int", 10901]},
        }
    )


class Case(NamedTuple):
    op: str
    shapes: tuple
    attributes: dict
    values: str

    @property
    def id(self):
        sizes = "+".join("x".join(map(str, shape)) for shape in self.shapes)
        options = (f"{key}={value}" for key, value in self.attributes.items())
        return "-".join([self.op, sizes, self.values, *options]).replace(" ", "")

    def arrays(self):
        rng = np.random.RandomState(zlib.crc32(self.id.encode()))
        draw = {
            "signed": rng.standard_normal,
            "positive": lambda shape: rng.uniform(1.1, 3, shape),
            "unit": lambda shape: rng.uniform(-0.9, 0.9, shape),
            "tiny": lambda shape: rng.uniform(-1e-6, 1e-6, shape),
            "halves": lambda shape: rng.randint(-5, 6, shape) / 2,
        }[self.values]
        return {f"x{n}": draw(shape).astype(np.float32) for n, shape in enumerate(self.shapes)}

    def json(self):
        return symbol_json(
            self.op, self.attributes, list(self.arrays()), self.attributes.get("num_outputs", 1)
        )


CASES = []


def add(ops, *shapes, values="signed", **attributes):
    CASES.extend(Case(op, shapes, attributes, values) for op in ops.split())


ROWS, BOX, IMAGE, STATISTICS = (3, 8), (2, 3, 4), (1, 4, 5, 6), [(4,)] * 4

add(
    "relu sigmoid tanh softsign abs exp square negative reciprocal cbrt rcbrt erf log1p",
    ROWS,
    values="unit",
)
add("sin cos tan arctan sinh cosh arcsinh degrees radians expm1 hard_sigmoid", ROWS)
add("log log2 log10 sqrt rsqrt arccosh log1p", ROWS, values="positive")
add("arcsin arccos arctanh", ROWS, values="unit")
add("log1p expm1", (2, 8), values="tiny")
add("floor ceil round rint trunc fix sign logical_not", (6, 8), values="halves")
add("BlockGrad stop_gradient MakeLoss make_loss _copy identity Dropout", ROWS)
add("Dropout", IMAGE, p=0.3, axes=(2, 3))
add("clip", ROWS, a_min=-0.5, a_max="inf")
add("hard_sigmoid", ROWS, alpha=0.5, beta=0.3)
for dtype in ("float16", "float64", "int32", "int8"):
    add("Cast cast", ROWS, dtype=dtype)
add("amp_cast", ROWS, dtype="float16")

for name in ["plus", "minus", "mul", "div", "maximum", "minimum", "mod", "hypot"]:
    add(f"_{name} _{name.title()}".replace("_Hypot", ""), ROWS, ROWS)
    add(f"broadcast_{name}", (2, 1, 4), (1, 3, 4))
    add(f"_{name}_scalar _{name.title()}Scalar", ROWS, scalar=-0.7)
for name in ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]:
    old = name.title()
    add(f"_{name} _{old} broadcast_{name}", ROWS, ROWS, values="halves")
    add(f"_{name}_scalar _{old.replace('_', '')}Scalar", ROWS, values="halves", scalar=0.5)
for name in ["logical_and", "logical_or", "logical_xor"]:
    add(f"_{name} _{name.title()} broadcast_{name}", (6, 8), (6, 8), values="halves")
    add(f"_{name}_scalar", ROWS, values="halves", scalar=2)
add("elemwise_add elemwise_sub elemwise_mul elemwise_div _add _sub", ROWS, ROWS)
add("broadcast_add broadcast_sub", BOX, (4,))
add("broadcast_mod", (6, 8), (6, 8), values="halves")
add("_power _Power broadcast_power", ROWS, ROWS, values="positive")
add(
    "_rminus_scalar _rdiv_scalar _rmod_scalar _rpower_scalar _RMinusScalar _RDivScalar",
    ROWS,
    scalar=1.5,
)
add("_power_scalar _PowerScalar _RPowerScalar", ROWS, values="positive", scalar=1.5)
for scalar in (0, 2, 3):
    add("_power_scalar _mod_scalar", ROWS, scalar=scalar)
add("add_n ElementWiseSum", ROWS, ROWS, ROWS, num_args=3)
for name in ["add", "subtract", "multiply", "true_divide", "power"]:
    add(f"_npi_{name}", BOX, (3, 1), values="positive")
    add(f"_npi_{name}_scalar", ROWS, values="positive", scalar=1.5)
add("_npi_rsubtract_scalar _npi_rtrue_divide_scalar _npi_rpower_scalar", ROWS, scalar=1.5)
add("_npi_tanh _npi_exp _npi_square _npi_negative _npi_absolute _npx_relu _npx_sigmoid", ROWS)
add("_npi_maximum _npi_minimum", BOX, (3, 1))
add("_npi_log _npi_sqrt", ROWS, values="positive")

for options in ({}, {"axis": 1}, {"axis": (0, -1), "keepdims": 1}, {"axis": 1, "exclude": True}):
    add("sum mean max min", BOX, **options)
add("sum", BOX, axis=(), exclude=True)
add("sum", BOX, axis=(0, 1, 2), exclude=True)
add("sum_axis max_axis min_axis _np_sum _npi_mean _np_max _np_min", BOX, axis=(2,))
add("argmax argmin", BOX, axis=1)
add("argmax", BOX, axis=-1, keepdims=True)
add("batch_dot _linalg_gemm2", BOX, (2, 4, 5))
add("batch_dot _linalg_gemm2", BOX, (2, 5, 3), transpose_a=True, transpose_b=True)
add("linalg_gemm2", ROWS, ROWS, transpose_b=True, alpha=0.5, axis=-2)

add("Convolution", IMAGE, (6, 2, 3, 2), (6,), kernel=(3, 2), num_filter=6, num_group=2, pad=(1, 0))
add(
    "Convolution",
    IMAGE,
    (2, 4, 2, 2),
    kernel=(2, 2),
    num_filter=2,
    no_bias=1,
    dilate=(2, 3),
    stride=(),
)
add("Convolution", BOX, (2, 3, 2), (2,), kernel=(2,), num_filter=2, stride=(2,), layout="NCW")
add("Deconvolution", IMAGE, (4, 1, 3, 3), kernel=(3, 3), num_filter=1, stride=(2, 2), adj=(1, 0))
add(
    "Deconvolution",
    IMAGE,
    (4, 1, 2, 2),
    (2,),
    kernel=(2, 2),
    num_filter=2,
    num_group=2,
    no_bias=False,
    target_shape=(0, 0),
)
add(
    "Deconvolution",
    IMAGE,
    (4, 1, 4, 4),
    kernel=(4, 4),
    num_filter=1,
    stride=(2, 2),
    target_shape=(9, 12),
)
add("FullyConnected", BOX, (5, 12), (5,), num_hidden=5)
add("FullyConnected", BOX, (5, 4), num_hidden=5, flatten=False, no_bias=True)
for kind in ("max", "avg", "sum", "lp"):
    pool = {"pool_type": kind, "p_value": 2, "kernel": (3, 2), "stride": (2, 3), "pad": (1, 0)}
    add("Pooling", IMAGE, **pool)
    add("Pooling", IMAGE, **pool, pooling_convention="full")
    add("Pooling", IMAGE, **pool, global_pool=True)
add("Pooling", IMAGE, pool_type="avg", kernel=(3, 3), pad=(1, 1), count_include_pad=False)
add("Pooling", IMAGE, kernel=(2, 3), layout="NHWC")
add("Pooling Pooling_v1", IMAGE, kernel=(2, 2))
add("BatchNorm BatchNorm_v1", IMAGE, *STATISTICS, values="positive")
add("BatchNorm", BOX, *STATISTICS, values="positive", fix_gamma=False, eps=0.1, axis=-1)
add("_contrib_SyncBatchNorm", IMAGE, *STATISTICS, values="positive", fix_gamma=False, key="a")
add("InstanceNorm", IMAGE, (4,), (4,))
add("LRN", IMAGE, nsize=3)
add("LRN", (1, 6, 2, 2), nsize=5, alpha=0.5, beta=0.6, knorm=1)
for mode in ("instance", "channel", "spatial"):
    add("L2Normalization", BOX, mode=mode, eps=0.1)
for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
    add("Activation", ROWS, act_type=kind)
for kind in ("leaky", "elu", "selu", "gelu"):
    add("LeakyReLU", ROWS, act_type=kind)
add("LeakyReLU", ROWS, slope=0.1)
add("LeakyReLU", (1, 3, 3, 3), (3,), act_type="prelu")
add("LeakyReLU", BOX, (1,), act_type="prelu")
add("softmax log_softmax softmin SoftmaxActivation", BOX)
add("softmax log_softmax", BOX, axis=1, temperature=2.5)
add("SoftmaxActivation", BOX, mode="channel")
add("SoftmaxOutput Softmax", BOX, (2, 3))
add("SoftmaxOutput", BOX, (2, 4), multi_output=True, use_ignore=True)
add("SoftmaxOutput", BOX, (2, 3), preserve_shape=True)
add("LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput", ROWS, ROWS)
add("SVMOutput", ROWS, (3,), margin=2)

for shape in [
    (0, -1),
    (-1, 0, 2, 2),
    (-3, -2),
    (0, -3),
    (0, 0, -4, -1, 2),
    (-4, 1, 2, -2),
    (4, 0, 2),
]:
    add("Reshape", BOX, shape=shape)
for shape in [(-1, 0), (0, -1), (-2, -3), (-3, 0)]:
    add("reshape", BOX, shape=shape, reverse=True)
add("Reshape", BOX, target_shape=(0, 6))
add("Reshape", BOX, target_shape=(9, 6, 2), keep_highest=True)
add("_npx_reshape", BOX, newshape=(-2, -5))
add("_npx_reshape", BOX, newshape=(-5, -6, 2, -1))
add("_np_reshape", BOX, newshape=(4, -1))
add("reshape_like", BOX, (6, 4))
add("reshape_like", (2, 12), (7, 3, 4, 9), lhs_begin=-1, rhs_begin=1, rhs_end=-1)
add("reshape_like", (6, 4), BOX, lhs_begin=0, lhs_end=1, rhs_begin=0, rhs_end=2)
add("Flatten flatten transpose", BOX)
add("Flatten", (5,))
add("transpose _np_transpose", BOX, axes=(1, 2, 0))
add("SwapAxis swapaxes", BOX, dim1=0, dim2=-1)
for axis in (0, 2, -2):
    add("expand_dims", BOX, axis=axis)
    add("stack", BOX, BOX, axis=axis, num_args=2)
    add("repeat", BOX, repeats=2, axis=axis)
    add("reverse flip", BOX, axis=axis % 3)
add("squeeze", (1, 3, 1, 2))
add("squeeze", (1, 3, 1, 2), axis=-2)
add("squeeze", (1, 1))
add("repeat", BOX, repeats=3)
add("reverse", BOX, axis=(0, 2))
for counts in [(2,), (2, 1, 2), (2, 1, 1, 2)]:
    add("tile", BOX, reps=counts)
add("broadcast_to", (1, 3, 1), shape=(2, 0, 4))
add("broadcast_axis broadcast_axes", (1, 3, 1), axis=(0, 2), size=(2, 4))
add("broadcast_like", (1, 3, 1), BOX)
add("broadcast_like", (1, 3, 1), BOX, lhs_axes=(0,), rhs_axes=(2,))
add("depth_to_space", (1, 8, 2, 3), block_size=2)
add("space_to_depth", (2, 2, 4, 6), block_size=2)
add("slice crop", BOX, begin=(None, 1), end=(1, None))
add("slice", BOX, begin=(0, None, -1), end=(2, None, 0), step=(None, 2, -1))
add("slice_axis", BOX, axis=-1, begin=1, end=-1)
add("slice_axis", BOX, axis=1, begin=-2, end=None)
add("slice_like", BOX, (1, 2, 3))
add("slice_like", BOX, (1, 2, 3), axes=(0, -1))
add("Crop", IMAGE, num_args=1, h_w=(2, 3), offset=(1, 2))
add("Crop", IMAGE, (1, 1, 2, 3), num_args=2, center_crop=True)
add("Concat concat", BOX, (2, 1, 4), num_args=2)
add("Concat", BOX, BOX, num_args=2, dim=-1)
add("_npi_concatenate", BOX, BOX, num_args=2, axis=1)
add("_npi_concatenate", BOX, ROWS, num_args=2, axis=None)
add("SliceChannel split", IMAGE, num_outputs=2)
add("SliceChannel", BOX, num_outputs=4, axis=-1, squeeze_axis=True)
for mode in ("constant", "edge", "reflect"):
    add("Pad pad", (1, 2, 3, 4), mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 2, 0), constant_value=3)

SMALL = (1, 2, 3, 4)
add("UpSampling", SMALL, scale=3, sample_type="nearest", num_args=1)
for mode in ("concat", "sum"):
    add(
        "UpSampling",
        (1, 2, 2, 2),
        (1, 2, 1, 1),
        scale=2,
        sample_type="nearest",
        num_args=2,
        multi_input_mode=mode,
    )
for scale, kernel in [(2, 4), (3, 5)]:
    add(
        "UpSampling",
        SMALL,
        (2, 1, kernel, kernel),
        scale=scale,
        sample_type="bilinear",
        num_filter=2,
        num_args=2,
    )
for size in [(), (1,), (2,), (5, 3), (3, 4), (7, 1)]:
    add("_contrib_AdaptiveAvgPooling2D", IMAGE, output_size=size)
for aligns in (True, False):
    resize = "_contrib_BilinearResize2D"
    for height, width in [(7, 9), (2, 3), (1, 5), (3, 4)]:
        add(resize, SMALL, height=height, width=width, align_corners=aligns)
    add(resize, SMALL, (1, 1, 5, 5), mode="like", align_corners=aligns)
for mode in ("size", "odd_scale"):
    add(resize, SMALL, scale_height=2, scale_width=1.7, mode=mode)
for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up"):
    add(resize, SMALL, mode=mode)


def record():
    import mxnet as mx

    answers = {}
    for case in CASES:
        symbol = mx.sym.load_json(case.json())
        arrays = {name: mx.nd.array(values) for name, values in case.arrays().items()}
        states = {name: arrays.pop(name) for name in symbol.list_auxiliary_states()}
        results = symbol.bind(mx.cpu(), arrays, aux_states=states, grad_req="null").forward()
        parts = [y.asnumpy() for y in results]
        answers[case.id] = np.stack(parts)
    np.savez_compressed(ANSWERS, **answers)


if __name__ == "__main__":
    record()

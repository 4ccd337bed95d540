"""The layers of a network: filters, pooling, normalisation, activations and training heads."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...._array.creation import array
from ...._ir.dim import maximum
from ...._ir.guards import mismatch
from ...._ir.op import Tensor
from ...._native.errors import ShapeError
from ...._ops import reduce
from ...._ops.activation import activation, sigmoid
from ...._ops.arithmetic import where
from ...._ops.batch_norm import batch_norm
from ...._ops.convolution import convolution, deconvolution
from ...._ops.instance_norm import instance_norm
from ...._ops.layer_norm import group_norm, layer_norm
from ...._ops.lrn import lrn
from ...._ops.masks import INT64, positions
from ...._ops.matmul import fully_connected
from ...._ops.pooling import pooling
from ...._ops.prelu import prelu
from ...._ops.rearrange import pad
from ...._ops.softmax import log_softmax, softmax
from ..attributes import Attributes
from ..layer import Layer, axis_in, translates
from .arithmetic import odd_root

_CHANNELS_FIRST, _CHANNELS_LAST = ("NCW", "NCHW", "NCDHW"), ("NWC", "NHWC", "NDHWC")
_LOWEST = float(np.finfo(np.float32).min)
_ACTIVATIONS = ("relu", "sigmoid", "log_sigmoid", "tanh", "softrelu", "softsign", "mish")


def _in_layout(attributes: Attributes, run: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """With channels last, the filters have them last too."""
    if attributes.choice("layout", _CHANNELS_FIRST + _CHANNELS_LAST, "") not in _CHANNELS_LAST:
        return run

    def transposed(*inputs: Tensor) -> Tensor:
        y = run(*(x.transpose(0, -1, *range(1, x.ndim - 1)) if x.ndim > 2 else x for x in inputs))
        return y.transpose(0, *range(2, y.ndim), 1)

    return transposed


def _window(attributes: Attributes, *keys: str) -> dict[str, Any]:
    return {key: sizes for key in keys if (sizes := attributes.integers(key, ()))}


def _require_width(key: str, width: int, found: int, weight: Tensor) -> None:
    if width != found:
        raise ShapeError(f"{key}={width}, but the stored weight has shape {weight.shape}")


@translates("Convolution", "Convolution_v1")
def _convolution(attributes: Attributes) -> Layer:
    window = _window(attributes, "kernel", "stride", "dilate", "pad")
    filters, groups = attributes.integer("num_filter"), attributes.integer("num_group", 1)

    def run(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        y = convolution(x, weight, bias, groups=groups, **window)
        _require_width("num_filter", filters, y.shape[1], weight)
        return y

    return Layer(_in_layout(attributes, run), weights=2 - attributes.flag("no_bias"))


@translates("Deconvolution")
def _deconvolution(attributes: Attributes) -> Layer:
    window = _window(attributes, "kernel", "stride", "dilate", "pad", "adj", "target_shape")
    if not any(window.get("target_shape", ())):  # old releases wrote zeros for none
        window.pop("target_shape", None)
    filters, groups = attributes.integer("num_filter"), attributes.integer("num_group", 1)

    def run(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        y = deconvolution(x, weight, bias, groups=groups, **window)
        _require_width("num_filter", filters, y.shape[1], weight)
        return y

    return Layer(_in_layout(attributes, run), weights=2 - attributes.flag("no_bias", True))


@translates("FullyConnected")
def _fully_connected(attributes: Attributes) -> Layer:
    width, flatten = attributes.integer("num_hidden"), attributes.flag("flatten", True)

    def run(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
        if bias is not None and bias.ndim == 2:  # a sparse bias is a column
            bias = bias.reshape(-1)
        y = fully_connected(x, weight, bias, flatten=flatten)
        _require_width("num_hidden", width, y.shape[-1], weight)
        return y

    return Layer(run, weights=2 - attributes.flag("no_bias"))


def _pool(x: Tensor, pool_type: str, p: int, **options: Any) -> Tensor:
    """MXNet's lp pooling takes no absolute values, so with an odd `p` it keeps the sign."""
    if pool_type == "lp" and p > 1 and p % 2:
        return odd_root(pooling(x**p, "sum", **options), p)
    return pooling(x, pool_type, p=p, **options)


def _pool_v1(x: Tensor, pool_type: str, p: int, **options: Any) -> Tensor:
    """It pads with zeros even for a maximum, and divides even a short window by the kernel."""
    if options.get("global_pool"):
        return _pool(x, pool_type, p, **options)
    if pool_type == "avg" and options.get("convention") == "full":
        return _pool(x, "sum", p, **options) / math.prod(options["kernel"])
    if pool_type == "max" and any(widths := options.pop("pad", ())):
        x = pad(x, [(0, 0), (0, 0), *zip(widths, widths)])
    return _pool(x, pool_type, p, **options)


def _pooling(function: Callable[..., Tensor], attributes: Attributes) -> Layer:
    attributes.refuse("output_size")
    window = _window(attributes, "kernel", "stride", "pad")
    convention = attributes.choice("pooling_convention", ("valid", "full", "same"), "valid")
    pool = partial(
        function,
        pool_type=attributes.choice("pool_type", ("max", "avg", "sum", "lp"), "max"),
        count_include_pad=attributes.flag("count_include_pad", True),
        p=attributes.integer("p_value", 2),
    )

    def to_same_size(x: Tensor) -> Tensor:
        """Unlike other libraries, MXNet puts all of this padding at the end."""
        kernel, stride = window.get("kernel", ()), window.get("stride", (1,))
        if x.ndim != 3 or len(kernel) != 1 or min(stride) < 1 or any(window.get("pad", ())):
            raise ShapeError("pooling_convention='same' needs one spatial axis and no pad")
        after = maximum(kernel[0] - 1 - (x.shape[2] - 1) % stride[0], 0)
        return pool(x, kernel=kernel, stride=stride, pad=[(0, after)])

    if attributes.flag("global_pool"):
        return Layer(_in_layout(attributes, partial(pool, global_pool=True)))
    if convention == "same":
        return Layer(_in_layout(attributes, to_same_size))
    return Layer(_in_layout(attributes, partial(pool, convention=convention, **window)))


translates("Pooling")(partial(_pooling, _pool))
translates("Pooling_v1")(partial(_pooling, _pool_v1))


@translates("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm", "_contrib_SyncBatchNorm")
def _batch_norm(attributes: Attributes) -> Layer:
    attributes.ignore("momentum", "use_global_stats", "ndev", "key")
    attributes.refuse("output_mean_var")
    eps, axis = attributes.number("eps", 1e-3), attributes.integer("axis", 1)
    fixes_gamma = attributes.flag("fix_gamma", True)
    # One array for every trace, so that their plans share the folded weights.
    ones = functools.cache(lambda shape, dtype: array(np.ones(shape, dtype)))

    def run(x: Tensor, gamma: Tensor, *rest: Tensor) -> Tensor:
        scale = ones(gamma.shape, gamma.dtype) if fixes_gamma else gamma
        return batch_norm(x, scale, *rest, eps=eps, axis=axis)

    return Layer(run, weights=4)


@translates("_contrib_BatchNormWithReLU")
def _batch_norm_with_relu(attributes: Attributes) -> Layer:
    layer = _batch_norm(attributes)
    return layer._replace(run=lambda *inputs: activation(layer.run(*inputs), "relu"))


@translates("InstanceNorm")
def _instance_norm(attributes: Attributes) -> Layer:
    return Layer(partial(instance_norm, eps=attributes.number("eps", 1e-3)), weights=2)


@translates("LayerNorm")
def _layer_norm(attributes: Attributes) -> Layer:
    attributes.refuse("output_mean_var")
    axis, eps = attributes.integer("axis", -1), attributes.number("eps", 1e-5)

    def run(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        along, last = axis_in(x.ndim, axis), x.ndim - 1
        if mismatch((gamma.shape, beta.shape), [x.shape[along : along + 1]] * 2):
            raise ShapeError(f"gamma has shape {gamma.shape}, and the input {x.shape}")
        if along == last:
            return layer_norm(x, gamma, beta, eps=eps)
        swap = [{along: last, last: along}.get(a, a) for a in range(x.ndim)]
        return layer_norm(x.transpose(swap), gamma, beta, eps=eps).transpose(swap)

    return Layer(run, weights=2)


@translates("GroupNorm")
def _group_norm(attributes: Attributes) -> Layer:
    attributes.refuse("output_mean_var")
    groups, eps = attributes.integer("num_groups", 1, least=1), attributes.number("eps", 1e-5)
    return Layer(lambda x, gamma, beta: group_norm(x, groups, gamma, beta, eps=eps), weights=2)


@translates("LRN")
def _lrn(attributes: Attributes) -> Layer:
    size, k = attributes.integer("nsize"), attributes.number("knorm", 2)
    alpha, beta = attributes.number("alpha", 1e-4), attributes.number("beta", 0.75)
    return Layer(partial(lrn, size=size, alpha=alpha, beta=beta, k=k))


@translates("L2Normalization")
def _l2_normalization(attributes: Attributes) -> Layer:
    spans = {"instance": slice(1, None), "channel": slice(1, 2), "spatial": slice(2, None)}
    span, eps = spans[attributes.choice("mode", spans, "instance")], attributes.number("eps", 1e-10)

    def run(x: Tensor) -> Tensor:
        squares = reduce.sum(np.square(x), tuple(range(x.ndim))[span], keepdims=True)
        return x / np.sqrt(squares + eps)

    return Layer(run)


@translates("Activation")
def _activation(attributes: Attributes) -> Layer:
    return Layer(partial(activation, act_type=attributes.choice("act_type", _ACTIVATIONS)))


@translates("LeakyReLU")
def _leaky_relu(attributes: Attributes) -> Layer:
    smooth = {"selu": "selu", "gelu": "gelu", "gelu_erf": "gelu", "gelu_tanh": "gelu_tanh"}
    kind = attributes.choice("act_type", ("leaky", "rrelu", "elu", "prelu", *smooth), "leaky")
    slope = attributes.number("slope", 0.25)
    low, high = attributes.number("lower_bound", 0.125), attributes.number("upper_bound", 0.334)
    if kind == "prelu":
        return Layer(prelu, weights=1)
    if kind in smooth:
        return Layer(partial(activation, act_type=smooth[kind]))
    act_type = "elu" if kind == "elu" else "leaky_relu"
    alpha = (low + high) / 2 if kind == "rrelu" else slope
    return Layer(partial(activation, act_type=act_type, alpha=alpha))


def _softmax(function: Callable[..., Tensor], attributes: Attributes) -> Layer:
    attributes.choice("dtype", ["float32"], "float32")
    axis, temperature = attributes.integer("axis", -1), attributes.number("temperature", 1)

    def up_to(x: Tensor, lengths: Tensor) -> Tensor:
        along = axis_in(x.ndim, axis)
        before, after = x.shape[:along], x.shape[along + 1 :]
        if mismatch(lengths.shape, before + after or (1,)):
            raise ShapeError(f"the lengths have shape {lengths.shape}, expected {before + after}")
        ends = lengths.astype(INT64).reshape(*before, 1, *after)
        is_inside = positions(x.shape[along], along, x.ndim) < ends
        # The lowest number, unlike -inf, leaves no NaN in a row of length 0.
        x = where(is_inside, x if temperature == 1 else x / temperature, _LOWEST)
        return where(is_inside, softmax(x, axis), 0)

    if function is not softmax:
        attributes.refuse("use_length")
    elif attributes.flag("use_length"):
        return Layer(up_to, inputs=2)
    return Layer(partial(function, axis=axis, temperature=temperature))


translates("softmax")(partial(_softmax, softmax))
translates("log_softmax")(partial(_softmax, log_softmax))
translates("softmin")(partial(_softmax, lambda x, **options: softmax(-x, **options)))


def _softmax_of_each_sample(x: Tensor) -> Tensor:
    if x.ndim == 2:
        return softmax(x)
    return softmax(x.reshape(*x.shape[:1], math.prod(x.shape[1:]))).reshape(x.shape)


@translates("SoftmaxActivation")
def _softmax_activation(attributes: Attributes) -> Layer:
    mode = attributes.choice("mode", ("instance", "channel"), "instance")
    return Layer(partial(softmax, axis=1 if mode == "channel" else -1))


@translates("SoftmaxOutput", "Softmax")
def _softmax_output(attributes: Attributes) -> Layer:
    attributes.ignore("grad_scale", "ignore_label", "use_ignore", "normalization")
    attributes.ignore("out_grad", "smooth_alpha")
    by_channel, by_row = attributes.flag("multi_output"), attributes.flag("preserve_shape")
    if by_channel or by_row:
        return Layer(partial(softmax, axis=1 if by_channel else -1), has_label=True)
    return Layer(_softmax_of_each_sample, has_label=True)


@translates("WarpCTC")
def _warp_ctc(attributes: Attributes) -> Layer:
    attributes.ignore("label_length", "input_length")
    return Layer(softmax, has_label=True)


@translates("LogisticRegressionOutput")
def _logistic_output(attributes: Attributes) -> Layer:
    attributes.ignore("grad_scale")
    return Layer(sigmoid, has_label=True)


@translates("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput")
def _linear_output(attributes: Attributes) -> Layer:
    attributes.ignore("grad_scale", "margin", "regularization_coefficient", "use_linear")
    return Layer(lambda x: x, has_label=True)


@translates("BlockGrad", "stop_gradient", "MakeLoss", "make_loss", "_copy", "identity", "_npi_copy")
def _identity(attributes: Attributes) -> Layer:
    attributes.ignore("grad_scale", "valid_thresh", "normalization")
    return Layer(lambda x: x)


@translates("Dropout")
def _dropout(attributes: Attributes) -> Layer:
    attributes.ignore("p", "axes")
    attributes.choice("mode", ["training"], "training")  # "always" is random at inference too
    return Layer(lambda x: x)

"""Templates as built-in types and NumPy arrays, which is how pickles hold them.

An operator or one of its parameters is a dict of its fields, with its kind under "". These names
are the format: if a class or a field is renamed, the old name must still be read.
"""

from dataclasses import fields, is_dataclass
from typing import Any

from .._ir.op import Op
from .._ir.quantization import Grid
from .._ir.symbol import WeakScalar
from .._native.errors import UnsupportedError
from .._ops.activation import Activation, ActivationGradient
from .._ops.add_n import AddN
from .._ops.arithmetic import Arithmetic, PowerGradient
from .._ops.batch_norm import BatchNorm, BatchNormGradient, BatchNormTraining
from .._ops.broadcast import Broadcast, Share
from .._ops.concat import Concat, Split
from .._ops.convolution import Convolution, Deconvolution
from .._ops.copy import Cast, Copy
from .._ops.custom import Custom, CustomGradient
from .._ops.filter_gradient import FilterGradient
from .._ops.instance_norm import InstanceNorm
from .._ops.interpolate import Interpolate, Nearest, Sampling
from .._ops.lrn import Lrn, LrnGradient
from .._ops.matmul import FullyConnected, MatMul
from .._ops.pointwise import ArgExtreme, Pointwise, Product
from .._ops.pooling import Pooling, PoolingGradient
from .._ops.prelu import PRelu
from .._ops.quantize import Dequantize, Quantize
from .._ops.rearrange import DepthToSpace, Pad, Remap, RemapGradient, Tile
from .._ops.reduce import Reduce
from .._ops.resize import ResizeLinear, ResizeLinearGradient, ResizeNearest, Target
from .._ops.sizes import Arange, FromSizes
from .._ops.softmax import Softmax, SoftmaxGradient
from .._ops.views import Index, IndexGradient, Pick, PickGradient, Reshape, Span, Transpose
from .._ops.window import Axis, Window
from .._tracing.sizes import Size
from .._tracing.template import Constant, Literal, Named, Step, Template

CLASSES: dict[str, type] = {
    "activation": Activation,
    "activation_gradient": ActivationGradient,
    "add_n": AddN,
    "arange": Arange,
    "arg_extreme": ArgExtreme,
    "arithmetic": Arithmetic,
    "axis": Axis,
    "batch_norm": BatchNorm,
    "batch_norm_gradient": BatchNormGradient,
    "batch_norm_training": BatchNormTraining,
    "broadcast": Broadcast,
    "cast": Cast,
    "concat": Concat,
    "convolution": Convolution,
    "copy": Copy,
    "custom": Custom,
    "custom_gradient": CustomGradient,
    "deconvolution": Deconvolution,
    "depth_to_space": DepthToSpace,
    "dequantize": Dequantize,
    "filter_gradient": FilterGradient,
    "from_sizes": FromSizes,
    "fully_connected": FullyConnected,
    "grid": Grid,
    "index": Index,
    "index_gradient": IndexGradient,
    "instance_norm": InstanceNorm,
    "interpolate": Interpolate,
    "literal": Literal,
    "lrn": Lrn,
    "lrn_gradient": LrnGradient,
    "matmul": MatMul,
    "named": Named,
    "nearest": Nearest,
    "pad": Pad,
    "pick": Pick,
    "pick_gradient": PickGradient,
    "pointwise": Pointwise,
    "pooling": Pooling,
    "pooling_gradient": PoolingGradient,
    "power_gradient": PowerGradient,
    "prelu": PRelu,
    "product": Product,
    "quantize": Quantize,
    "reduce": Reduce,
    "remap": Remap,
    "remap_gradient": RemapGradient,
    "reshape": Reshape,
    "resize_linear": ResizeLinear,
    "resize_linear_gradient": ResizeLinearGradient,
    "resize_nearest": ResizeNearest,
    "sampling": Sampling,
    "share": Share,
    "size": Size,
    "softmax": Softmax,
    "softmax_gradient": SoftmaxGradient,
    "span": Span,
    "split": Split,
    "target": Target,
    "tile": Tile,
    "transpose": Transpose,
    "weak_scalar": WeakScalar,
    "window": Window,
}
_KINDS = {cls: kind for kind, cls in CLASSES.items()}


def plain_template(template: Template) -> dict[str, Any]:
    steps = [(_plain(what), inputs, name) for what, inputs, name in template.steps]
    return {"steps": steps, "outputs": template.outputs}


def restored_template(plain: dict[str, Any]) -> Template:
    steps = (Step(_restored(what), inputs, name) for what, inputs, name in plain["steps"])
    return Template(tuple(steps), plain["outputs"])


def _plain(value: Any) -> Any:
    if isinstance(value, Constant):
        return {"": "constant", "values": value.values}
    if type(value) in _KINDS:
        names = [entry.name for entry in fields(value)] if is_dataclass(value) else value._fields
        return {"": _KINDS[type(value)], **{name: _plain(getattr(value, name)) for name in names}}
    if isinstance(value, Op):
        raise UnsupportedError(f"a graph that holds a {value.name} cannot be pickled")
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(map(_restored, value)) if isinstance(value, tuple) else value
    if value[""] == "constant":
        return Constant.of(value["values"])
    if value[""] not in CLASSES:
        raise UnsupportedError(f"this pickle has an operator {value['']!r}: upgrade mxdnn")
    return CLASSES[value[""]](**{name: _restored(part) for name, part in value.items() if name})

"""Operators that change an image's size."""

from ..._compile.op import Tensor
from ..._ops.add_n import add_n
from ..._ops.concat import concat
from ..._ops.convolution import deconvolution
from ..._ops.resize import resize
from .attributes import Attributes
from .layer import Layer, require_axes, translates


@translates("UpSampling")
def _upsampling(attributes: Attributes) -> Layer:
    attributes.ignore("num_args", "num_filter")
    scale = attributes.integer("scale", least=1)
    sums = attributes.choice("multi_input_mode", ("concat", "sum"), "concat") == "sum"

    def bilinear(x: Tensor, weight: Tensor) -> Tensor:
        require_axes(x, 4)
        kernel = 2 * scale - scale % 2
        return deconvolution(
            x, weight, kernel=kernel, stride=scale, pad=scale // 2, groups=x.shape[1]
        )

    def nearest(*images: Tensor) -> Tensor:
        """Each grows to the size that the first does."""
        for x in images:
            require_axes(x, 4)
        parts = [resize(x, scale=scale * images[0].shape[2] // (x.shape[2] or 1)) for x in images]
        return parts[0] if len(parts) == 1 else add_n(*parts) if sums else concat(parts)

    if attributes.choice("sample_type", ("nearest", "bilinear")) == "bilinear":
        return Layer(bilinear, weights=1)
    return Layer(nearest, inputs=None)

"""How operators run: the kernels of oneDNN and our own, and the choice among them.

A module here registers the kernels that it defines. It is imported when a plan first meets one of
the classes in its row.
"""

from .._native.on_demand import Index

_KERNELS_FOR = {
    "along_axis": "ArgExtreme Cumulative Reduce TopK",
    "composite": "Composite",
    "concat": "Concat Split",
    "convolution": "Convolution Deconvolution",
    "depth_first": "DepthFirst",
    "depthwise": "ConvolutionProblem DepthFirst",
    "detection": "PaddedNms RoiPooling",
    "direct": "ConvolutionProblem",
    "dropout": "Dropout",
    "dynamic_int8": "DynamicInt8Product",
    "elementwise": "AddN BitCast Chain Elementwise PRelu",
    "few_filters": "ConvolutionProblem",
    "fused": "Fused",
    "gather": "Gather GatherGradient Lookup Scatter",
    "gemm": "ConvolutionProblem ProductProblem",
    "grid_sample": "GridSample",
    "integer_gemm": "IntegerProduct ScaledProduct",
    "log_softmax": "Softmax",
    "long_rows": "Convolution Deconvolution FilterGradient",
    "lrn": "Lrn LrnGradient",
    "matmul": "FullyConnected MatMul",
    "movement": "Broadcast Cast Copy DepthToSpace Index Reindex Reshape Transpose",
    "normalization": "BatchNorm BatchNormTraining GroupNorm InstanceNorm",
    "onednn.binary": "AddN Elementwise PRelu",
    "onednn.concat": "Concat",
    "onednn.convolution": "ConvolutionProblem FilterGradient",
    "onednn.eltwise": "Elementwise ElementwiseGradient",
    "onednn.low_precision": "LowPrecision",
    "onednn.lrn": "Lrn LrnGradient",
    "onednn.matmul": "ProductProblem",
    "onednn.normalization": """
        BatchNorm BatchNormGradient BatchNormTraining GroupNorm InstanceNorm LayerNorm RmsNorm
    """,
    "onednn.pooling": "Pooling PoolingGradient",
    "onednn.recurrent": "Recurrent",
    "onednn.resampling": "Resize",
    "onednn.softmax": "Softmax SoftmaxGradient",
    "pooling": "Pooling",
    "quantize": "Dequantize DynamicQuantize Quantize QuantizeBy Round",
    "recurrent": "Recurrent",
    "reduce": "Reduce",
    "resize": "Resize",
    "revealing": "Checked",
    "softmax": "SoftmaxGradient",
    "transformer": "Attention RowNorm",
    "winograd": "ConvolutionProblem",
}

INDEX = Index(__name__, _KERNELS_FOR)

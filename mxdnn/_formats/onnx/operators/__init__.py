"""A module for each family of operators, in which an operator's import stands beside its export.

A module here registers what it defines. It is imported when a file first has one of the operators
in its row, which leaves out their domains. Saving imports them all.
"""

from ...._native.on_demand import Index

_IMPORTERS_FOR = {
    "attention": "Attention RotaryEmbedding",
    "bits": "BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor",
    "control": "If Loop Scan",
    "convolution": "Conv ConvTranspose",
    "cumulative": "CumProd CumSum LogCumSumExp",
    "detection": "MaxRoiPool NonMaxSuppression RoiAlign",
    "elementwise": """
        Abs Acos Acosh Add And Asin Asinh Atan Atanh Cast CastLike Ceil Celu Clip Cos Cosh Div Elu
        Equal Erf Exp Expm1 Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf
        IsNaN LeakyRelu Less LessOrEqual Log Log1p Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow
        Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Swish
        Tan Tanh Where Xor
    """,
    "fused": """
        BiasGelu EmbedLayerNormalization FastGelu FusedConv FusedGemm FusedMatMul Gelu QuickGelu
        SkipLayerNormalization SkipSimplifiedLayerNormalization TransposeMatMul
    """,
    "fused_attention": "Attention MultiHeadAttention RotaryEmbedding",
    "gather": """
        Gather GatherElements GatherND OneHot ReverseSequence Scatter ScatterElements ScatterND
        TensorScatter Trilu
    """,
    "indexing": "Concat Slice Split",
    "integer_products": "ConvInteger DynamicQuantizeMatMul MatMulInteger MatMulIntegerToFloat",
    "legacy": """
        Add Affine And Cast Concat Crop Div DynamicSlice Equal Gemm Greater ImageScaler Less
        MeanVarianceNormalization Mul Or PRelu Pad ParametricSoftplus Pow Scale ScaledTanh Sub
        ThresholdedRelu Tile Upsample Xor
    """,
    "linear_algebra": "Det EyeLike",
    "ngrams": "TfIdfVectorizer",
    "normalization": """
        BatchNormalization GroupNormalization InstanceNormalization LRN LayerNormalization
        LogSoftmax LpNormalization RMSNormalization SimplifiedLayerNormalization Softmax
    """,
    "pooling": "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool",
    "products": "Einsum Gemm MatMul",
    "qlinear": """
        QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv QLinearGlobalAveragePool
        QLinearLeakyRelu QLinearMatMul QLinearMul QLinearSigmoid QLinearSoftmax QLinearWhere
    """,
    "quantization": "DequantizeLinear DynamicQuantizeLinear QuantizeLinear",
    "quantized_layers": "DynamicQuantizeLSTM MatMulNBits QAttention QEmbedLayerNormalization",
    "random": """
        Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
    """,
    "rearrange": "DepthToSpace Pad SpaceToDepth Tile",
    "recurrent": "GRU LSTM RNN",
    "reductions": """
        ArgMax ArgMin Hardmax ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
        ReduceMin ReduceProd ReduceSum ReduceSumSquare TopK
    """,
    "resize": "Resize Upsample",
    "sampling": "AffineGrid DeformConv GridSample",
    "selection": "Compress NonZero Unique",
    "sequences": """
        ConcatFromSequence Optional OptionalGetElement OptionalHasElement SequenceAt
        SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceLength SplitToSequence
    """,
    "shapes": "ConstantOfShape Expand Flatten Range Reshape Shape Size Squeeze Transpose Unsqueeze",
    "signal": "DFT MelWeightMatrix STFT",
    "unpooling": "Col2Im MaxUnpool",
}

INDEX = Index(__name__, _IMPORTERS_FOR)

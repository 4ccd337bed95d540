"""Files as ONNX Runtime's quantiser writes them, in each of its formats."""

import pickle

import numpy as np
import pytest
from onnx_graphs import session, write
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import mxdnn

GRAPH = """(float[N,3,H,H] x) => (float[N,32,?,?] features, float[N,?,24] tokens, float[N,10] y) {
    c1 = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w1, b1)   r1 = Relu(c1)
    p1 = MaxPool<kernel_shape=[2,2]>(r1)
    c2 = Conv<pads=[1,1,1,1], group=16>(p1, w2, b2)       r2 = LeakyRelu<alpha=0.1>(c2)
    c3 = Conv(r2, w3)                                     sum = Add(c3, p1)
    padded = Pad(sum, widths)                             c4 = Conv(padded, w4, b4)
    gate = Sigmoid(c4)                                    gated = Mul(c4, gate)
    both = Concat<axis=1>(gated, sum)
    features = AveragePool<kernel_shape=[3,3]>(both)
    flat = Reshape(features, rows)                        turned = Transpose<perm=[0,2,1]>(flat)
    product = MatMul(turned, w5)                          tokens = Add(product, b5)
    pooled = GlobalAveragePool(features)                  vector = Flatten(pooled)
    logits = Gemm<transB=1>(vector, w6, b6)               y = Softmax(logits) }"""
WEIGHTS = [(16, 3, 3, 3), (16, 1, 3, 3), (16, 16, 1, 1), (16, 16, 3, 3), (32, 24), (10, 32)]
TYPES = {
    "u8s8": (QuantType.QUInt8, QuantType.QInt8),
    "s8s8": (QuantType.QInt8, QuantType.QInt8),
    "u8u8": (QuantType.QUInt8, QuantType.QUInt8),
    "u16s8": (QuantType.QUInt16, QuantType.QInt8),
    "s16s16": (QuantType.QInt16, QuantType.QInt16),
}
CASES = [
    *(f"QDQ-{types}" for types in TYPES),
    *(f"QOperator-{types}" for types in ("u8s8", "s8s8", "u8u8")),
    *(f"dynamic-{types}" for types in ("u8s8", "u8u8")),
]


class Batches(quantization.CalibrationDataReader):
    def __init__(self, *batches):
        self._batches = iter(batches)

    def get_next(self):
        return next(self._batches, None)


def image(rng, batch, size):
    return rng.standard_normal((batch, 3, size, size), np.float32)


def quantized(folder, rng, case, per_channel):
    stored = {"widths": [0, 0, 1, 1] * 2, "rows": [0, 32, -1]}
    for number, shape in enumerate(WEIGHTS, 1):
        filters = shape[-1] if number == 5 else shape[0]
        stored[f"w{number}"] = rng.normal(0.02, (filters / np.prod(shape)) ** 0.5, shape).astype(
            "f"
        )
        stored[f"b{number}"] = rng.normal(0, 0.2, filters).astype("f")
    source, target = write(folder, GRAPH, **stored), folder / "quantized.onnx"
    form, types = case.split("-")
    data, weights = TYPES[types]
    options = {"per_channel": per_channel, "weight_type": weights}
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, **options)
    else:
        batches = Batches({"x": image(rng, 4, 20)})
        options |= {"quant_format": QuantFormat[form], "activation_type": data}
        quantization.quantize_static(source, target, batches, **options)
    return source, target


def distance(a, b):
    return np.sqrt(np.mean(np.square(np.asarray(a) - b)))


@pytest.mark.parametrize("per_channel", [False, True], ids=["per_tensor", "per_channel"])
@pytest.mark.parametrize("case", CASES)
def test_each_format(tmp_path, rng, case, per_channel):
    """A tie that rounds the other way moves a few results by a step. Quantising moves them all."""
    source, path = quantized(tmp_path, rng, case, per_channel)
    model = mxdnn.load(path)
    model.save(tmp_path / "saved.onnx")
    judge, exact, saved = session(path), session(source), session(tmp_path / "saved.onnx")
    for x in image(rng, 2, 20), image(rng, 3, 27):
        expected, floats = judge.run(None, {"x": x}), exact.run(None, {"x": x})
        with mxdnn.profile() as profile:
            results = model(x)
        for got in results, saved.run(None, {"x": x}):
            for y, wanted, real in zip(got, expected, floats, strict=True):
                assert distance(y, wanted) < 0.3 * distance(real, wanted)
    for y, again in zip(results, pickle.loads(pickle.dumps(model))(x)):
        np.testing.assert_array_equal(y, again)
    assert not [step for step in profile.steps if step.impl == "numpy"]


def test_without_vnni(run_python):
    chosen = "per_channel and (QOperator-u8s8 or QDQ-s8s8 or dynamic)"
    done = run_python("-m", "pytest", "-q", __file__, "-k", chosen, ONEDNN_MAX_CPU_ISA="AVX2")
    assert done.returncode == 0, done.stdout

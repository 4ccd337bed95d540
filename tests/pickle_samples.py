"""What the recording of tests/data/pickles/models-* shares with its test.

Those pickles name the custom operators here, so the classes and this module keep their names.
"""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from saving import listed

import mxdnn

FOLDER = Path(__file__).parent / "data" / "pickles"
LAYERS = "Conv", "ConvTranspose", "Gemm", "MatMul"
VIEWS = "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"

TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 2e-2}
"""For the largest difference, relative to the largest result."""
TOLERANCES["int16"] = 1e-3  # some CPUs run it in float32
TOLERANCES["dynamic int8"] = 2e-3  # a value near a tie may round the other way
INT8_TOLERANCE = 0.07
"""For the root mean square of the difference, relative to the result's. It is twice the distance
between the samples' results with weights of 7 bits, which CPUs without VNNI use, and of 8."""


class Scale(mxdnn.CustomOp):
    def __init__(self, attributes):
        self.factor = float(attributes["factor"])

    def forward(self, x):
        return x * self.factor

    def backward(self, out_grads, inputs, outputs):
        return [out_grads[0] * self.factor]


class SumAndDifference(mxdnn.CustomOp):
    def infer(self, a, b):
        return [a, a]

    def forward(self, a, b):
        return a + b, a - b

    def backward(self, out_grads, inputs, outputs):
        return [out_grads[0] + out_grads[1], out_grads[0] - out_grads[1]]


def arrays_of(call):
    """A call gives each input's `values`, or a `shape` to fill with noise, times any `gain`."""
    random = np.random.RandomState(0)  # unlike default_rng, it is the same in every NumPy

    def array(dtype="float32", values=None, shape=None, gain=1):
        return np.array(gain * random.standard_normal(shape) if values is None else values, dtype)

    return {name: array(**description) for name, description in call.items()}


def run(sample, call):
    arrays = arrays_of(call)
    if isinstance(sample, mxdnn.Symbol):
        results = sample.bind(arrays).forward()
    else:
        results = sample(arrays.pop(sample.inputs[0]), **arrays)
    return [np.array(result) for result in listed(results)]


def train(model, optimizer):
    """Takes two steps, and gives the model's results after them."""
    x = arrays_of({"x": {"shape": (4, 4)}})["x"]
    step = mxdnn.value_and_grad(lambda _: mxdnn.cross_entropy(model(x), [0, 1, 2, 0]))
    for _ in range(2):
        optimizer.step(step(optimizer.params)[1])
    return np.array(model(x))


def interface(sample):
    """All that a sample says of itself, as JSON holds it."""
    if isinstance(sample, mxdnn.Symbol):
        return {"inputs": sample.inputs}
    return {
        "repr": repr(sample),
        "inputs": sample.inputs,
        "outputs": sample.outputs,
        "params": [[name, list(array.shape)] for name, array in sample.params.items()],
        "internals": sample.internals,
        "report": sample.report and [list(row) for row in sample.report],
    }


def excess(results, expected, precision):
    """The largest error of any result, as a multiple of what its precision allows."""
    errors = []
    for got, wanted in zip(results, expected, strict=True):
        assert got.shape == wanted.shape
        got, wanted = got.astype(float), wanted.astype(float)
        if precision == "int8":
            allowed, error = INT8_TOLERANCE * np.linalg.norm(wanted), np.linalg.norm(got - wanted)
        else:
            allowed, error = TOLERANCES[precision] * abs(wanted).max(), abs(got - wanted).max()
        errors.append(error and error / allowed)
    return np.max(errors)


def run_saved(path, call):
    """In ONNX Runtime as written, since its fused int8 kernels saturate on CPUs without VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    arrays = arrays_of(call)
    for port in session.get_inputs():
        if port.type == "tensor(float)":
            arrays[port.name] = arrays[port.name].astype(np.float32)
    return session.run(None, arrays)


def graphs_in(graph):
    inner = (entry.g for node in graph.node for entry in node.attribute if entry.HasField("g"))
    return [graph, *(nested for subgraph in inner for nested in graphs_in(subgraph))]


def quantisation_of(path):
    """A file's scales and zero points, in an order that depends on neither names nor node order.

    `data` has each constant pair that a value is rounded with. `layers` has a row for each int8
    layer: the largest and smallest scale of its weights, which tell it from the others, and its
    input's pair.
    """
    graphs = graphs_in(onnx.load(path).graph)
    nodes = [node for graph in graphs for node in graph.node]
    constants = {t.name: onnx.numpy_helper.to_array(t) for g in graphs for t in g.initializer}
    producers = {name: node for node in nodes for name in node.output}

    def dequantiser(name):
        while (node := producers.get(name)) and node.op_type in VIEWS:
            name = node.input[0]
        return node if node and node.op_type == "DequantizeLinear" else None

    def pair(node):
        return tuple(constants[name].item() for name in node.input[1:])

    layers = set()
    for node in nodes:
        if node.op_type in LAYERS and all(sources := list(map(dequantiser, node.input[:2]))):
            scales = constants[sources[1].input[1]]
            layers.add((scales.max().item(), scales.min().item(), *pair(sources[0])))
    fixed = (n for n in nodes if n.op_type == "QuantizeLinear" and n.input[1] in constants)
    data = set(map(pair, fixed))
    return {"layers": sorted(layers), "data": sorted(data)}

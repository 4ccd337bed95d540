"""Has MXNet 1.9.1 fuse and quantise small made-up networks, and records what it answers.

Run it with a Python that has MXNet's oneDNN build, on a CPU with VNNI: without that, MXNet's own
sums saturate. Each file holds a symbol, its parameters, inputs, and the int8 and float32 results.
"""

import json
import logging
import os
import runpy
from functools import partial
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.contrib.quantization import quantize_model, quantize_model_mkldnn

S = mx.sym


def unit(x, name, filters, kernel=3, activation="relu", **options):
    window = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2}
    y = S.Convolution(x, num_filter=filters, name=name, **window, **options)
    y = S.BatchNorm(y, fix_gamma=False, eps=1e-5, name=f"{name}_bn")
    if activation == "relu6":
        return S.clip(y, 0, 6)
    return S.Activation(y, activation) if activation else y


def convolutional(is_calibrated=True):
    """Without calibrated ranges, MXNet gives nonsense for a fused sum or clip."""
    x = unit(S.var("data"), "stem", 16, stride=(2, 2), no_bias=True)
    x = unit(x, "depthwise", 16, num_group=16, activation="relu6" if is_calibrated else "relu")
    y = unit(x, "linear", 16, 1, None)
    x = S.Activation(unit(y, "branch", 16, 1, None) + y if is_calibrated else y, "relu")
    x = S.concat(x, unit(x, "side", 8, 1), unit(x, "signed", 8, 1, None))
    x = S.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
    x = S.flatten(S.Pooling(x, kernel=(2, 2), pool_type="avg"))
    x = S.Activation(S.FullyConnected(x, num_hidden=12, name="hidden"), "relu")
    return S.FullyConnected(x, num_hidden=20, name="last"), (4, 3, 12, 12)


def plain():
    x = S.Activation(S.FullyConnected(S.var("data"), num_hidden=24, name="first"), "relu")
    return S.FullyConnected(x, num_hidden=20, no_bias=True, name="last"), (8, 30)


def plain_convolution():
    x = S.Convolution(S.abs(S.var("data")), kernel=(3, 3), num_filter=8, no_bias=True, name="first")
    return S.Activation(x, "relu"), (2, 4, 6, 6)


def elementwise():
    x = S.Embedding(S.var("data"), input_dim=20, output_dim=8, name="table")
    y = S.BatchNorm(S.reshape(x, (0, 4, 2, 8)), fix_gamma=False, name="norm")
    z = S.Activation(y, "relu") + y
    return (z * y) * y + z, (4, 8)


def recurrent():
    state, sizes = S.zeros((1, 3, 8)), {"state_size": 8, "num_layers": 1}
    x = S.RNN(S.var("data"), S.var("lstm_weight"), state, state, **sizes, mode="lstm")
    return x, (5, 3, 8)


def attention():
    qkv = S.FullyConnected(S.var("data"), num_hidden=48, flatten=False, name="qkv")
    weights = S.softmax(S.contrib.interleaved_matmul_selfatt_qk(qkv, heads=2))
    y = S.contrib.interleaved_matmul_selfatt_valatt(qkv, weights, heads=2)
    return S.FullyConnected(y, num_hidden=10, flatten=False, name="last"), (7, 2, 12)


FULL = {"quantize_mode": "full"}
CASES = {
    "fused": (convolutional, None, {}),
    "calibrated": (convolutional, quantize_model_mkldnn, FULL),
    "by-channel": (convolutional, quantize_model_mkldnn, {"quantize_granularity": "channel-wise"}),
    "uncalibrated": (
        partial(convolutional, is_calibrated=False),
        quantize_model_mkldnn,
        {"calib_mode": "none"},
    ),
    "unfused": (plain, quantize_model, FULL),
    "unfused-uncalibrated": (plain, quantize_model, {**FULL, "calib_mode": "none"}),
    "unfused-convolution": (plain_convolution, quantize_model, FULL),
    "elementwise": (elementwise, quantize_model_mkldnn, FULL),
    "recurrent": (recurrent, quantize_model, FULL),
    "attention": (attention, quantize_model_mkldnn, FULL),
}

ONLY_FLOATS = "recurrent", "unfused-convolution"
"""MXNet fails to run the first, and its oneDNN path doubles the second."""


def drawn(rng, name, shape):
    if name.endswith(("_var", "_gamma")):
        return rng.uniform(0.5, 1.5, shape)
    return rng.normal(0, np.sqrt(2 / np.prod(shape[1:])) if len(shape) > 1 else 0.3, shape)


def run(symbol, arguments, statistics, x):
    bound = symbol.bind(mx.cpu(), {**arguments, "data": mx.nd.array(x)}, aux_states=statistics)
    return bound.forward()[0].asnumpy()


def record(name, network, quantize, options):
    rng, (symbol, shape) = np.random.RandomState(0), network()
    shapes, _, others = symbol.infer_shape(data=shape)
    arguments, statistics = (
        {key: mx.nd.array(drawn(rng, key, each)) for key, each in zip(keys, sizes) if key != "data"}
        for keys, sizes in [
            (symbol.list_arguments(), shapes),
            (symbol.list_auxiliary_states(), others),
        ]
    )
    x = rng.randint(0, 20, shape) if network is elementwise else rng.normal(0, 1, shape)
    x = x.astype("f")
    floats = run(symbol, arguments, statistics, x)
    if quantize is None:
        symbol = symbol.get_backend_symbol("MKLDNN")
    else:
        batches = mx.io.NDArrayIter(x, batch_size=len(x))
        options = {"calib_mode": "naive", "quantized_dtype": "auto", **options}
        symbol, arguments, statistics = quantize(
            symbol,
            arguments,
            statistics,
            label_names=(),
            calib_data=batches,
            logger=logging,
            **options,
        )
    np.savez_compressed(
        Path(__file__).with_name(f"{name}.npz"),
        symbol=json.dumps(json.loads(symbol.tojson())).encode(),
        x=x,
        **({} if name in ONLY_FLOATS else {"y": run(symbol, arguments, statistics, x)}),
        floats=floats,
        **{key: value.asnumpy() for key, value in {**arguments, **statistics}.items()},
    )


def without_quantization(graph):
    for node in graph["nodes"]:
        if node["op"] == "_sg_mkldnn_conv":
            del node["inputs"][-2:], node["attrs"]["quantized"]
        elif "quantize" in node["op"]:
            node.update(op="_copy", inputs=node["inputs"][:1], attrs={})
    return {key: value for key, value in graph.items() if key != "node_row_ptr"}


def record_mobilenet():
    """Only the answers, since the graph is GluonCV's and stays in the corpus."""
    recipe = runpy.run_path(str(Path(__file__).parents[2] / "int8_mobilenet.py"))
    path = Path(os.environ["MXDNN_CORPUS"], *recipe["SYMBOL"])
    params = {key: mx.nd.array(value) for key, value in recipe["seeded"](path).items()}
    graphs = {"y": json.loads(path.read_text())}
    graphs["floats"] = without_quantization(json.loads(path.read_text()))
    answers = {}
    for key, graph in graphs.items():
        symbol = S.load_json(json.dumps(graph))
        answers[key] = run(symbol, params, params, recipe["image"]())
    np.savez_compressed(Path(__file__).with_name("mobilenet.npz"), **answers)


if __name__ == "__main__":
    record_mobilenet()
    for name, case in CASES.items():
        record(name, *case)

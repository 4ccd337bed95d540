"""Seeded parameters for GluonCV's int8 MobileNet, which the corpus has without any."""

import ast
import json

import numpy as np

SYMBOL = "mxnet-graphs", "gluoncv_mobilenet_int8", "mobilenet1.0_int8-symbol.json"


def seeded(symbol):
    """Each layer's results spread over the range that it was calibrated for, roughly."""
    rng, nodes, params = np.random.RandomState(0), json.loads(symbol.read_text())["nodes"], {}
    spread = 1.0
    for node in nodes:
        if node["op"] not in ("_sg_mkldnn_conv", "FullyConnected"):
            continue
        weight, *vectors = (nodes[at] for at, *_ in node["inputs"] if nodes[at]["op"] == "null")
        shape = ast.literal_eval(weight["attrs"]["__shape__"])
        params[weight["name"]] = rng.normal(0, 1 / spread / np.prod(shape[1:]) ** 0.5, shape)
        spread = float(node["attrs"].get("max_calib_range", 1)) / 8
        ends = {"gamma": (spread, 1.5 * spread), "var": (0.8, 1.2)}
        for name in (vector["name"] for vector in vectors):
            params[name] = rng.uniform(*ends.get(name.rpartition("_")[2], (-0.2, 0.2)), shape[0])
    return {name: values.astype("f") for name, values in params.items()}


def image():
    return np.random.RandomState(1).normal(0, 1, (1, 3, 224, 224)).astype("f")

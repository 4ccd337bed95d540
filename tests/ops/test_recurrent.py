"""LSTM, GRU and RNN against ONNX Runtime, on every path, and through files and pickles."""

import pickle

import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx_graphs import build, session

import mxdnn

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
PATHS = {"own": {}, "onednn": {"own_kernels": False}, "numpy": {"backend": "numpy"}}
RARE_ACTIVATIONS = [
    'activations = ["HardSigmoid", "Softsign", "LeakyRelu"], activation_alpha = [0.3, 0.1]',
    'activations = ["Sigmoid", "ScaledTanh", "Affine"], activation_alpha = [0.9, 0.5], '
    "activation_beta = [1.5, 0.1]",
    'activations = ["Sigmoid", "Elu", "Softplus"]',
    'activations = ["Sigmoid", "ThresholdedRelu", "Relu"], activation_alpha = [0.2]',
]


class Layer:
    """A file of one node with free steps and batch, whose optional inputs are those listed."""

    def __init__(self, kind, features, size, attributes="", optional="b", seed=0):
        self.rng, self.features, self.size = np.random.default_rng(seed), features, size
        self.count = count = 2 if "bidirectional" in attributes else 1
        rows = GATES[kind] * size
        shapes = {"w": (rows, features), "r": (rows, size), "b": (2 * rows,), "p": (3 * size,)}
        self.weights = {
            name: self.normal(count, *shape) / np.float32(shape[-1] ** 0.5 if shape[1:] else 2)
            for name, shape in shapes.items()
            if name in "wr" + optional
        }
        types = {"n": "int32[B]", **dict.fromkeys("hc", f"float[{count},B,{size}]")}
        self.fed = [name for name in types if name in optional]
        inputs = "".join(f", {types[name]} {name}" for name in self.fed)
        operands = ",".join(name * (name in optional) for name in "bnhcp")
        outputs = ["y", "yh", "yc"][: 3 if kind == "LSTM" else 2]
        declared = ", ".join(f"float[{'?,' * (name == 'y')}?,?,?] {name}" for name in outputs)
        attributes = ", ".join(filter(None, [f"hidden_size = {size}", attributes]))
        node = f"{', '.join(outputs)} = {kind}<{attributes}>(x,w,r,{operands}".rstrip(",") + ")"
        text = f"(float[T,B,{features}] x{inputs}) => ({declared}) {{ {node} }}"
        self.proto = build(text, **self.weights)

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def feed(self, steps, batch):
        states = {name: self.normal(self.count, batch, self.size) for name in "hc"}
        given = states | {"n": self.rng.integers(0, steps + 1, batch, np.int32)}
        return {"x": self.normal(steps, batch, self.features)} | {n: given[n] for n in self.fed}

    def load(self, folder):
        onnx.save(self.proto, folder / "layer.onnx")
        return mxdnn.load(folder / "layer.onnx")

    def check(self, run, steps, batch):
        feed = self.feed(steps, batch)
        expected = session(self.proto.SerializeToString()).run(None, feed)
        for got, wanted in zip(run(feed), expected, strict=True):
            assert_close(got, wanted)


def random_layer(seed):
    rng = np.random.default_rng(seed)
    kind = ["LSTM", "GRU", "LSTM", "GRU", "RNN"][seed % 5]
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    own = {"LSTM": "input_forget = 1", "GRU": "linear_before_reset = 1", "RNN": ""}[kind]
    chances = {"clip = 0.7": 0.2, own: 0.5 if kind == "GRU" else 0.2}
    attributes = [text for text, chance in chances.items() if text and rng.random() < chance]
    optional = "".join(n for n in "bnhcp"[: 5 if kind == "LSTM" else 3] if rng.random() < 0.5)
    features, size = rng.choice([1, 3, 4, 8, 15, 16, 17, 40, 64, 70], 2)
    attributes = ", ".join([f'direction = "{direction}"', *attributes])
    return Layer(kind, features, size, attributes, optional, seed)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("seed", range(40))
def test_random_layers(seed, path, tmp_path):
    layer = random_layer(seed)
    model = layer.load(tmp_path)
    with mxdnn.options(**PATHS[path]):
        for steps, batch in [(1, 1), (9, 1), (4, 2 + seed % 13)]:
            layer.check(lambda feed: model(**feed), steps, batch)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        *(("LSTM", text) for text in RARE_ACTIVATIONS),
        ("GRU", 'activations = ["HardSigmoid", "Relu"]'),
        ("GRU", 'direction = "bidirectional", activations = ["Sigmoid","Relu","Tanh","Softsign"]'),
        ("RNN", 'activations = ["Relu"]'),
    ],
)
def test_other_activations(kind, attributes, path, tmp_path):
    layer = Layer(kind, 5, 19, attributes, "bh")
    model = layer.load(tmp_path)
    with mxdnn.options(**PATHS[path]):
        layer.check(lambda feed: model(**feed), 5, 3)
    model.save(tmp_path / "saved.onnx")
    layer.check(lambda feed: session(tmp_path / "saved.onnx").run(None, feed), 4, 2)


@pytest.mark.parametrize("kernel", ["own", "onednn"])
@pytest.mark.parametrize(
    ("kind", "attributes", "sizes"),
    [
        ("LSTM", 'direction = "bidirectional"', (640, 256, 37, 1)),
        ("LSTM", "", (257, 131, 5, 1)),
        ("GRU", 'direction = "reverse"', (80, 259, 21, 1)),
        ("GRU", "linear_before_reset = 1", (8, 8, 1, 33)),
        ("RNN", 'direction = "bidirectional"', (33, 300, 9, 19)),
    ],
)
def test_real_sizes_run_natively(kind, attributes, sizes, kernel, tmp_path):
    layer = Layer(kind, *sizes[:2], attributes, "bh")
    model = layer.load(tmp_path)
    with mxdnn.options(**PATHS[kernel]), mxdnn.profile() as ran:
        layer.check(lambda feed: model(**feed), *sizes[2:])
    (impl,) = {step.impl for step in ran.steps if step.op == kind.lower()} - {"mxdnn:remap"}
    assert impl != "numpy"
    assert impl.startswith("mxdnn:recurrent") == (kernel == "own")


@pytest.mark.parametrize("seed", range(10))
def test_saves_with_free_axes_and_pickles(seed, tmp_path, imports):
    layer = random_layer(seed)
    model = layer.load(tmp_path)
    for steps, batch in [(3, 2), (5, 4)]:
        layer.check(lambda feed: model(**feed), steps, batch)
    assert len(imports) == 1
    model.save(tmp_path / "saved.onnx")
    layer.check(lambda feed: session(tmp_path / "saved.onnx").run(None, feed), 7, 3)
    layer.check(lambda feed: pickle.loads(pickle.dumps(model))(**feed), 2, 1)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_public_lstm_with_the_batch_first(is_compiled):
    layer = Layer("LSTM", 6, 10, 'direction = "bidirectional", clip = 2.0', "bnhcp")
    w, r, b, p = layer.weights.values()
    options = {"direction": "bidirectional", "batch_first": True, "peepholes": p, "clip": 2}

    def function(x, n, h, c):
        return mxdnn.lstm(x, w, r, b, (h, c), lengths=n, **options)

    def run(feed):
        inputs = {name: x.swapaxes(0, 1) if x.ndim > 1 else x for name, x in feed.items()}
        model = function
        if is_compiled:
            (model := mxdnn.compile(function))(**inputs)
            model = pickle.loads(pickle.dumps(model))
        y, *states = map(np.asarray, model(**inputs))
        return y.transpose(1, 2, 0, 3), *(state.swapaxes(0, 1) for state in states)

    layer.check(run, 5, 3)


def test_public_gru_goes_on_from_its_state():
    layer = Layer("GRU", 6, 10, "linear_before_reset = 1")

    def run(feed):
        h, ys = None, []
        for part in np.split(feed["x"], [1, 4]):
            y, h = mxdnn.gru(part, *layer.weights.values(), h, linear_before_reset=True)
            ys.append(np.asarray(y))
        return np.concatenate(ys), h

    layer.check(run, 7, 2)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": np.ones((2, 3), np.float32)}, mxdnn.ShapeError, "x has shape"),
        ({"direction": "bidirectional"}, mxdnn.ShapeError, "r has shape"),
        ({"direction": "back"}, mxdnn.ParameterError, "direction='back'"),
        ({"bias": np.ones((1, 16), np.float32)}, mxdnn.ShapeError, r"expected \(1, 32\)"),
        ({"state": np.ones((1, 2, 4), np.float32)}, mxdnn.ParameterError, "the pair"),
        ({"lengths": [5, 6]}, IndexError, "lengths has 6, expected from 0 to the 5 steps"),
        ({"lengths": [-1, 2]}, IndexError, "lengths has -1"),
        ({"lengths": [1.0, 2.0]}, mxdnn.ParameterError, "expected integers"),
        ({"activations": ["relu"]}, mxdnn.ParameterError, "expected 3 for each direction"),
        ({"activations": ["relu", "relu", "cube"]}, mxdnn.ParameterError, "'cube'"),
        ({"activations": ["relu", "relu", ("elu", "a")]}, mxdnn.ParameterError, "up to 1 numbers"),
    ],
)
def test_refusals(change, error, message, normal):
    arguments = {"x": normal(5, 2, 3), "w": normal(1, 16, 3), "r": normal(1, 16, 4)}
    with pytest.raises(error, match=f"lstm: .*{message}"):
        mxdnn.lstm(**arguments | change)

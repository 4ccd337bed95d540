import itertools

import numpy as np
import pytest

import mxdnn


def pytorch_logits(weights, images):
    """The network as timm defines it, with its batch norms unfolded."""
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    nn = torch.nn.functional
    w = {name: torch.tensor(value) for name, value in weights.items()}

    def layer(x, conv, norm, stride=1):
        weight = w[f"{conv}.weight"]
        parts = "running_mean", "running_var", "weight", "bias"
        x = nn.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        return nn.batch_norm(x, *(w[f"{norm}.{part}"] for part in parts))

    x = nn.max_pool2d(layer(torch.tensor(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage, index in itertools.product(range(1, 5), range(6)):
        at = f"layer{stage}.{index}."
        if at + "conv1.weight" not in w:
            continue
        stride = 2 if at in {"layer2.0.", "layer3.0.", "layer4.0."} else 1
        if at + "conv3.weight" in w:
            y = layer(x, at + "conv1", at + "bn1").relu()
            y = layer(y, at + "conv2", at + "bn2", stride).relu()
            y = layer(y, at + "conv3", at + "bn3")
        else:
            y = layer(x, at + "conv1", at + "bn1", stride).relu()
            y = layer(y, at + "conv2", at + "bn2")
        if at + "downsample.0.weight" in w:
            x = layer(x, at + "downsample.0", at + "downsample.1", stride)
        x = (x + y).relu()
    return nn.linear(x.mean((2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


def fallback_logits(network, images):
    with mxdnn.options(backend="numpy"):
        return np.asarray(network(images))


@pytest.fixture(scope="module", params=["trained 18", "random 18", "random 50"])
def case(request, example):
    kind, depth = request.param.split()
    resnet, classify = example("resnet"), example("classify")
    if kind == "trained":
        weights = request.getfixturevalue("trained_weights")
        images = classify.prepare(classify.read_photo(None))
    else:
        weights = resnet.random_weights(int(depth))
        images = np.random.default_rng(1).standard_normal((2, 3, 64, 80), dtype=np.float32)
    return resnet.ResNet(weights), weights, images


def assert_close(logits, expected):
    assert logits.shape == expected.shape
    assert np.abs(np.asarray(logits) - expected).max() <= 1e-4 * np.abs(expected).max()


def test_logits_match_pytorch(case):
    network, weights, images = case
    assert_close(network(images), pytorch_logits(weights, images))


def test_logits_match_the_fallback(case):
    network, _, images = case
    assert_close(network(images), fallback_logits(network, images))


def test_every_step_is_an_optimised_kernel(case):
    network, _, images = case
    with mxdnn.profile() as profile:
        network(images)
    assert sum(step.op == "convolution" for step in profile.steps) in {20, 53}
    assert not [step for step in profile.steps if step.impl == "numpy" or "ref" in step.impl]


@pytest.mark.parametrize(("depth", "published"), [(18, 11_689_512), (50, 25_557_032)])
def test_random_weights_have_the_published_parameter_count(example, depth, published):
    weights = example("resnet").random_weights(depth)
    assert sum(value.size for name, value in weights.items() if "running" not in name) == published

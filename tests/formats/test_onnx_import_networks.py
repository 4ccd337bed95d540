"""Whole networks from ONNX files."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_graphs import assert_matches_runtime

import mxdnn

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_NAMES = """
    bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512
"""
WHOLE_NETWORK = 1e-4


def slow(steps):
    return [step for step in steps if step.impl == "numpy" or step.impl.startswith("ref")]


@pytest.fixture
def networks():
    pytest.importorskip("torch", reason="exporting the networks needs PyTorch")
    import torch_networks

    return torch_networks


@pytest.mark.parametrize(
    ("name", "opset"),
    [
        ("resnet50", 17),
        ("mobilenet_v2", 9),
        ("mobilenet_v3_small", 11),
        ("efficientnet_b0", 13),
        ("densenet121", 17),
        ("unet", 11),
    ],
)
def test_pytorch_export(networks, name, opset, normal, tmp_path):
    path = networks.export(networks.settled(getattr(networks, name)), tmp_path / "m.onnx", opset)
    images = normal(2, 3, 75, 93), normal(1, 3, 128, 128)
    assert not slow(assert_matches_runtime(path, *images, tolerance=WHOLE_NETWORK))


def test_export_by_dynamo(networks, normal, tmp_path):
    pytest.importorskip("onnxscript", reason="PyTorch's newer exporter needs onnxscript")
    path = networks.export(networks.settled(networks.unet), tmp_path / "m.onnx", 18, dynamo=True)
    assert not slow(assert_matches_runtime(path, normal(1, 3, 75, 93), tolerance=WHOLE_NETWORK))


@pytest.mark.parametrize("name", LIGHT_NAMES.split())
def test_light_model(name):
    """The stored answer is for the input that ONNX's own runner makes."""
    model = mxdnn.load(LIGHT / f"light_{name}.onnx")
    count = 3 * 224 * 224
    result = model((np.arange(count) / count).reshape(1, 3, 224, 224))
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    np.testing.assert_allclose(np.asarray(result), expected, rtol=2e-3, strict=True)
    del model
    mxdnn.clear_caches()

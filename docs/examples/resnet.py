"""ResNet-18 and ResNet-50 written with mxdnn's calls, from weights under timm's names."""

from collections.abc import Mapping

import numpy as np

import mxdnn

BLOCKS_PER_STAGE = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


class ConvNorm:
    """A convolution, with the batch norm that follows it folded into its weights."""

    def __init__(self, weights: Mapping[str, np.ndarray], conv: str, norm: str, stride: int = 1):
        gamma, beta, mean, variance = (
            weights[f"{norm}.{name}"] for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + 1e-5)
        # mxdnn owns these copies, so it packs them for the CPU only once.
        self.weight = mxdnn.array(weights[f"{conv}.weight"] * scale[:, None, None, None])
        self.bias = mxdnn.array(beta - mean * scale)
        self.stride = stride
        self.pad = self.weight.shape[-1] // 2

    def __call__(self, x, activation: str | None = None):
        return mxdnn.convolution(
            x, self.weight, self.bias, stride=self.stride, pad=self.pad, activation=activation
        )


class Block:
    """Two convolutions, or a bottleneck of three, added to a shortcut."""

    def __init__(self, weights: Mapping[str, np.ndarray], name: str, stride: int):
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        *self.hidden, self.last = (
            ConvNorm(weights, f"{name}.conv{number}", f"{name}.bn{number}", step)
            for number, step in enumerate(strides, 1)
        )
        self.project = None
        if f"{name}.downsample.0.weight" in weights:
            self.project = ConvNorm(weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)

    def __call__(self, x):
        shortcut = self.project(x) if self.project else x
        for layer in self.hidden:
            x = layer(x, "relu")
        return mxdnn.relu(mxdnn.add_n(self.last(x), shortcut))


class ResNet:
    """Maps normalised RGB images, (batch, 3, height, width), to logits. Takes symbols too."""

    def __init__(self, weights: Mapping[str, np.ndarray]):
        self.stem = ConvNorm(weights, "conv1", "bn1", stride=2)
        self.blocks = []
        for stage in range(1, 5):
            index = 0
            while f"layer{stage}.{index}.conv1.weight" in weights:
                stride = 2 if stage > 1 and index == 0 else 1
                self.blocks.append(Block(weights, f"layer{stage}.{index}", stride))
                index += 1
        self.weight = mxdnn.array(weights["fc.weight"])
        self.bias = mxdnn.array(weights["fc.bias"])

    def __call__(self, images):
        x = mxdnn.pooling(self.stem(images, "relu"), "max", kernel=3, stride=2, pad=1)
        for block in self.blocks:
            x = block(x)
        x = mxdnn.pooling(x, "avg", global_pool=True)
        return mxdnn.fully_connected(x, self.weight, self.bias)


def trained_weights(depth: int = 18) -> dict[str, np.ndarray]:
    """timm's ImageNet weights, from Hugging Face. Raises OSError where that is out of reach."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download(f"timm/resnet{depth}.a1_in1k", "model.safetensors"))


def random_weights(depth: int = 18, seed: int = 0) -> dict[str, np.ndarray]:
    """Weights with the trained ones' names and shapes, scaled to keep activations near one."""
    rng = np.random.default_rng(seed)
    weights = {}

    def normal(deviation: float, *shape: int) -> np.ndarray:
        return deviation * rng.standard_normal(shape, dtype=np.float32)

    def add(conv: str, norm: str, inputs: int, outputs: int, kernel: int) -> None:
        deviation = (inputs * kernel**2) ** -0.5
        weights[f"{conv}.weight"] = normal(deviation, outputs, inputs, kernel, kernel)
        for name, centre in ("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1):
            weights[f"{norm}.{name}"] = centre + normal(0.1, outputs)

    add("conv1", "bn1", 3, 64, 7)
    channels = 64
    for stage, count in enumerate(BLOCKS_PER_STAGE[depth], 1):
        width = 32 << stage
        layers = [(width, 3)] * 2 if depth == 18 else [(width, 1), (width, 3), (4 * width, 1)]
        for index in range(count):
            name, inputs = f"layer{stage}.{index}", channels
            for number, (outputs, kernel) in enumerate(layers, 1):
                add(f"{name}.conv{number}", f"{name}.bn{number}", channels, outputs, kernel)
                channels = outputs
            if channels != inputs:
                add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, channels, 1)
    weights["fc.weight"] = normal(channels**-0.5, 1000, channels)
    weights["fc.bias"] = normal(0.1, 1000)
    return weights

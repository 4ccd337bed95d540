"""The four standard networks in plain PyTorch."""

from collections import OrderedDict
from functools import partial
from itertools import pairwise

import torch
from torch import nn


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


def conv_norm(inputs: int, outputs: int, *window: int) -> list[nn.Module]:
    return [conv(inputs, outputs, *window), nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    """`layers` has the width, kernel and stride of each convolution. The names are timm's."""

    def __init__(self, inputs: int, layers: list[tuple[int, int, int]], stride: int):
        super().__init__()
        self.names, channels = [], inputs
        for number, (width, *window) in enumerate(layers, 1):
            self.names.append((f"conv{number}", f"bn{number}"))
            for name, module in zip(self.names[-1], conv_norm(channels, width, *window)):
                self.add_module(name, module)
            channels = width
        projection = conv_norm(inputs, channels, 1, stride) if channels != inputs else []
        self.downsample = nn.Sequential(*projection)

    def forward(self, x):
        y = x
        for number, (convolution, norm) in enumerate(self.names):
            y = getattr(self, norm)(getattr(self, convolution)(y.relu_() if number else y))
        return y.add_(self.downsample(x)).relu_()


def resnet(counts: tuple[int, ...], bottleneck: bool) -> nn.Module:
    parts = OrderedDict(zip(("conv1", "bn1"), conv_norm(3, 64, 7, 2)))
    parts.update(relu=nn.ReLU(inplace=True), maxpool=nn.MaxPool2d(3, 2, 1))
    channels = 64
    for stage, count in enumerate(counts, 1):
        width, blocks = 32 << stage, []
        for index in range(count):
            stride = 2 if stage > 1 and index == 0 else 1
            layers = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            blocks.append(Residual(channels, layers, stride))
            channels = layers[-1][0]
        parts[f"layer{stage}"] = nn.Sequential(*blocks)
    parts.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(channels, 1000))
    return nn.Sequential(parts)


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int):
        super().__init__()
        wide = inputs * expansion
        self.has_shortcut = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            *([*conv_norm(inputs, wide, 1), nn.ReLU6(inplace=True)] if expansion > 1 else []),
            *conv_norm(wide, wide, 3, stride, wide),
            nn.ReLU6(inplace=True),
            *conv_norm(wide, outputs, 1),
        )

    def forward(self, x):
        return x + self.body(x) if self.has_shortcut else self.body(x)


def mobilenet_v2() -> nn.Module:
    layers, channels = [*conv_norm(3, 32, 3, 2), nn.ReLU6(inplace=True)], 32
    widths, counts = (16, 24, 32, 64, 96, 160, 320), (1, 2, 3, 4, 3, 3, 1)
    for width, count, stride in zip(widths, counts, (1, 2, 2, 2, 1, 2, 1)):
        for index in range(count):
            expansion = 1 if width == widths[0] else 6
            layers.append(InvertedResidual(channels, width, 1 if index else stride, expansion))
            channels = width
    head = nn.ReLU6(inplace=True), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)
    return nn.Sequential(*layers, *conv_norm(channels, 1280, 1), *head)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 2):
        super().__init__()

        def twice(inputs: int, outputs: int) -> nn.Module:
            first, second = (conv_norm(channels, outputs, 3) for channels in (inputs, outputs))
            return nn.Sequential(*first, nn.ReLU(inplace=True), *second, nn.ReLU(inplace=True))

        rising = list(pairwise(reversed(widths)))
        self.encoders = nn.ModuleList(twice(*pair) for pair in pairwise((3, *widths)))
        self.upsamplers = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in rising)
        self.decoders = nn.ModuleList(twice(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x):
        skips = []
        for encoder in self.encoders:
            skips.append(encoder(nn.functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for upsampler, decoder in zip(self.upsamplers, self.decoders):
            x = decoder(torch.cat([skips.pop(), upsampler(x)], 1))
        return self.head(x)


NETWORKS = {
    "resnet18": partial(resnet, (2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(resnet, (3, 4, 6, 3), bottleneck=True),
    "mobilenetv2": mobilenet_v2,
    "unet": UNet,
}

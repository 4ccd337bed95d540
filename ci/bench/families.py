"""One network of each of six other families, in plain PyTorch."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from standard import conv_norm


class Shortcut(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Gate(nn.Sequential):
    def forward(self, x):
        return x * super().forward(x).sigmoid()


def conv_silu(inputs: int, outputs: int, *window: int) -> nn.Module:
    return nn.Sequential(*conv_norm(inputs, outputs, *window), nn.SiLU())


def mobile_block(inputs: int, outputs: int, kernel: int, stride: int, expansion: int) -> nn.Module:
    wide, narrow = inputs * expansion, inputs // 4
    squeeze = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, narrow, 1), nn.SiLU()
    return (Shortcut if stride == 1 and inputs == outputs else nn.Sequential)(
        *([conv_silu(inputs, wide, 1)] if expansion > 1 else []),
        conv_silu(wide, wide, kernel, stride, wide),
        Gate(*squeeze, nn.Conv2d(narrow, wide, 1)),
        *conv_norm(wide, outputs, 1),
    )


def efficientnet_b0() -> nn.Module:
    layers, channels = [conv_silu(3, 32, 3, 2)], 32
    widths, counts = (16, 24, 40, 80, 112, 192, 320), (1, 2, 2, 3, 3, 4, 1)
    kernels, strides = (3, 3, 5, 3, 5, 5, 3), (1, 2, 2, 2, 1, 2, 1)
    for width, count, kernel, stride in zip(widths, counts, kernels, strides):
        for index in range(count):
            expansion = 1 if width == widths[0] else 6
            layers.append(mobile_block(channels, width, kernel, 1 if index else stride, expansion))
            channels = width
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)
    return nn.Sequential(*layers, conv_silu(channels, 1280, 1), *head)


class ChannelsLast(nn.Sequential):
    def forward(self, x):
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class LayerScale(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.scale = nn.Parameter(torch.rand(width))

    def forward(self, x):
        return x * self.scale


def convnext_tiny() -> nn.Module:
    def norm(width: int) -> nn.Module:
        return nn.LayerNorm(width, eps=1e-6)

    def block(width: int) -> nn.Module:
        mixer = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        return Shortcut(
            nn.Conv2d(width, width, 7, padding=3, groups=width),
            ChannelsLast(norm(width), *mixer, LayerScale(width)),
        )

    layers = [nn.Conv2d(3, 96, 4, 4), ChannelsLast(norm(96))]
    for width, count in zip((96, 192, 384, 768), (3, 3, 9, 3)):
        if width > 96:
            layers += [ChannelsLast(norm(width // 2)), nn.Conv2d(width // 2, width, 2, 2)]
        layers += [block(width) for _ in range(count)]
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), norm(768), nn.Linear(768, 1000)
    return nn.Sequential(*layers, *head)


class CrossStage(nn.Module):
    """Half of the channels go through `blocks`, and every result on the way is joined."""

    def __init__(self, inputs: int, outputs: int, count: int = 1, block: type = nn.Sequential):
        super().__init__()
        half = outputs // 2
        self.first = conv_silu(inputs, outputs, 1)
        self.blocks = nn.ModuleList(
            block(conv_silu(half, half, 3), conv_silu(half, half, 3)) for _ in range(count)
        )
        self.last = conv_silu((2 + count) * half, outputs, 1)

    def forward(self, x):
        parts = list(self.first(x).split(self.first[0].out_channels // 2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class PyramidPooling(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.first, self.last = conv_silu(width, width // 2, 1), conv_silu(2 * width, width, 1)

    def forward(self, x):
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.last(torch.cat(parts, 1))


class Yolo(nn.Module):
    """The size and structure of YOLOv8-nano, up to each cell's distances and class scores."""

    BINS, CLASSES = 16, 80

    def __init__(self):
        super().__init__()

        def stage(width: int, count: int) -> list[nn.Module]:
            return [conv_silu(width // 2, width, 3, 2), CrossStage(width, width, count, Shortcut)]

        def heads(outputs: int) -> nn.ModuleList:
            return nn.ModuleList(
                nn.Sequential(
                    conv_silu(width, outputs, 3),
                    conv_silu(outputs, outputs, 3),
                    nn.Conv2d(outputs, outputs, 1),
                )
                for width in (64, 128, 256)
            )

        self.fine = nn.Sequential(conv_silu(3, 16, 3, 2), *stage(32, 1), *stage(64, 2))
        self.middle = nn.Sequential(*stage(128, 2))
        self.coarse = nn.Sequential(*stage(256, 1), PyramidPooling(256))
        self.rising = nn.ModuleList([CrossStage(384, 128), CrossStage(192, 64)])
        self.strided = nn.ModuleList(conv_silu(width, width, 3, 2) for width in (64, 128))
        self.falling = nn.ModuleList([CrossStage(192, 128), CrossStage(384, 256)])
        self.boxes, self.classes = heads(4 * self.BINS), heads(self.CLASSES)

    def forward(self, x):
        levels = [self.fine(x)]
        levels.append(self.middle(levels[0]))
        levels.append(self.coarse(levels[1]))
        for level, merge in zip((1, 0), self.rising):
            above = functional.interpolate(levels[level + 1], scale_factor=2.0)
            levels[level] = merge(torch.cat([above, levels[level]], 1))
        for level, strided, merge in zip((1, 2), self.strided, self.falling):
            levels[level] = merge(torch.cat([strided(levels[level - 1]), levels[level]], 1))
        boxes, classes = (
            torch.cat([head(y).flatten(2) for head, y in zip(heads, levels)], 2)
            for heads in (self.boxes, self.classes)
        )
        odds = boxes.unflatten(1, (4, self.BINS)).softmax(2)
        distances = (odds * torch.arange(float(self.BINS))[:, None]).sum(2)
        return torch.cat([distances, classes.sigmoid()], 1)


class UNet3d(nn.Module):
    """With instance norms and strided convolutions, as medical images are usually segmented."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), classes: int = 3):
        super().__init__()

        def layer(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
            convolution = nn.Conv3d(inputs, outputs, 3, stride, 1)
            return [convolution, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]

        def twice(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return nn.Sequential(*layer(inputs, outputs, stride), *layer(outputs, outputs, 1))

        rising = list(pairwise(reversed(widths)))
        falling = (twice(*pair, 2) for pair in pairwise(widths))
        self.encoders = nn.ModuleList([twice(1, widths[0]), *falling])
        self.upsamplers = nn.ModuleList(nn.ConvTranspose3d(*pair, 2, 2) for pair in rising)
        self.decoders = nn.ModuleList(twice(*pair) for pair in rising)
        self.head = nn.Conv3d(widths[0], classes, 1)

    def forward(self, x):
        *skips, x = [x := encoder(x) for encoder in self.encoders]
        for upsampler, decoder in zip(self.upsamplers, self.decoders):
            x = decoder(torch.cat([skips.pop(), upsampler(x)], 1))
        return self.head(x)


class Average(nn.ModuleList):
    def forward(self, x):
        first, *rest = (branch(x) for branch in self)
        return sum(rest, first) / len(self)


def vocoder(width: int = 256) -> nn.Module:
    """HiFi-GAN's generator, at half the width of its largest version."""

    def layer(width: int, kernel: int, dilation: int = 1) -> list[nn.Module]:
        padding = kernel // 2 * dilation
        return [nn.LeakyReLU(0.1), nn.Conv1d(width, width, kernel, 1, padding, dilation)]

    def branch(width: int, kernel: int) -> nn.Module:
        steps = (Shortcut(*layer(width, kernel, n), *layer(width, kernel)) for n in (1, 3, 5))
        return nn.Sequential(*steps)

    layers = [nn.Conv1d(80, width, 7, padding=3)]
    for rate in 8, 8, 2, 2:
        width //= 2
        upsampler = nn.ConvTranspose1d(2 * width, width, 2 * rate, rate, rate // 2)
        layers += [nn.LeakyReLU(0.1), upsampler, Average(branch(width, n) for n in (3, 7, 11))]
    return nn.Sequential(*layers, nn.LeakyReLU(), nn.Conv1d(width, 1, 7, padding=3), nn.Tanh())


class Dense(nn.Module):
    def __init__(self, width: int = 64, growth: int = 32):
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(width + n * growth, growth, 3, padding=1) for n in range(4)
        )
        self.last = nn.Conv2d(width + 4 * growth, width, 3, padding=1)

    def forward(self, x):
        parts = [x]
        for layer in self.layers:
            joined = torch.cat(parts, 1) if parts[1:] else x
            parts.append(functional.leaky_relu(layer(joined), 0.2))
        return x + 0.2 * self.last(torch.cat(parts, 1))


class DampedShortcut(nn.Sequential):
    def forward(self, x):
        return x + 0.2 * super().forward(x)


def esrgan(blocks: int = 3) -> nn.Module:
    """Enlarges four times. The published network has 23 such blocks."""

    def conv(inputs: int = 64, outputs: int = 64) -> nn.Module:
        return nn.Conv2d(inputs, outputs, 3, padding=1)

    trunk = (DampedShortcut(Dense(), Dense(), Dense()) for _ in range(blocks))
    layers = [conv(3), Shortcut(*trunk, conv())]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2), conv(), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, conv(), nn.LeakyReLU(0.2), conv(outputs=3))


NETWORKS = {
    "efficientnet": efficientnet_b0,
    "convnext": convnext_tiny,
    "yolo": Yolo,
    "unet3d": UNet3d,
    "vocoder": vocoder,
    "esrgan": esrgan,
}

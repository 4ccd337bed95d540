"""Well-known architectures in PyTorch, with random weights. Importing this needs torch."""

import warnings

import torch
from torch import nn


class Residual(nn.Module):
    def __init__(self, body, shortcut=None):
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x):
        return self.body(x) + self.shortcut(x)


class Gated(nn.Sequential):
    def forward(self, x):
        return x * super().forward(x)


class Appended(nn.Sequential):
    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


def unit(a, b, kernel=1, stride=1, groups=1, act=nn.ReLU):
    convolution = nn.Conv2d(a, b, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(b), act())


def head(width):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def resnet50():
    layers, a = [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for width, count, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for stride in [first_stride] + [1] * (count - 1):
            b = 4 * width
            body = unit(a, width), unit(width, width, 3, stride), unit(width, b, act=nn.Identity)
            shortcut = None if a == b else unit(a, b, 1, stride, act=nn.Identity)
            layers += [Residual(nn.Sequential(*body), shortcut), nn.ReLU()]
            a = b
    return nn.Sequential(*layers, head(a))


def excitation(width, squeezed, act, gate):
    narrow, widen = nn.Conv2d(width, squeezed, 1), nn.Conv2d(squeezed, width, 1)
    return Gated(nn.AdaptiveAvgPool2d(1), narrow, act(), widen, gate())


def inverted(a, wide, b, kernel, stride, act, *extra):
    body = nn.Sequential(
        *([] if wide == a else [unit(a, wide, act=act)]),
        unit(wide, wide, kernel, stride, wide, act),
        *extra,
        unit(wide, b, act=nn.Identity),
    )
    return Residual(body) if (a, stride) == (b, 1) else body


def stacked(stages, act, extra):
    layers, a = [unit(3, 32, 3, 2, act=act)], 32
    for expansion, b, count, kernel, first_stride in stages:
        for stride in [first_stride] + [1] * (count - 1):
            wide = a * expansion
            layers.append(inverted(a, wide, b, kernel, stride, act, *extra(a, wide)))
            a = b
    return nn.Sequential(*layers, unit(a, 1280, act=act), nn.Dropout(), head(1280))


def mobilenet_v2():
    widths, counts = (16, 24, 32, 64, 96, 160, 320), (1, 2, 3, 4, 3, 3, 1)
    stages = zip([1] + [6] * 6, widths, counts, [3] * 7, (1, 2, 2, 2, 1, 2, 1))
    return stacked(stages, nn.ReLU6, lambda a, wide: [])


def efficientnet_b0():
    widths, counts = (16, 24, 40, 80, 112, 192, 320), (1, 2, 2, 3, 3, 4, 1)
    stages = zip([1] + [6] * 6, widths, counts, (3, 3, 5, 3, 5, 5, 3), (1, 2, 2, 2, 1, 2, 1))
    return stacked(stages, nn.SiLU, lambda a, wide: [excitation(wide, a // 4, nn.SiLU, nn.Sigmoid)])


def mobilenet_v3_small():
    wides = 16, 72, 88, 96, 240, 240, 120, 144, 288, 576, 576
    widths = 16, 24, 24, 40, 40, 40, 48, 48, 96, 96, 96
    layers = [unit(3, 16, 3, 2, act=nn.Hardswish)]
    for n, (a, wide, b) in enumerate(zip((16, *widths), wides, widths)):
        gates = [] if n in (1, 2) else [excitation(wide, wide // 4, nn.ReLU, nn.Hardsigmoid)]
        kernel, act = (3, nn.ReLU) if n < 3 else (5, nn.Hardswish)
        layers.append(inverted(a, wide, b, kernel, 2 if n in (0, 1, 3, 8) else 1, act, *gates))
    top = head(576), nn.Hardswish(), nn.Linear(1000, 1000)
    return nn.Sequential(*layers, unit(96, 576, act=nn.Hardswish), *top)


def densenet121():
    layers, a = [unit(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)], 64
    for count in 6, 12, 24, 16:
        for _ in range(count):
            grow = nn.Conv2d(128, 32, 3, padding=1, bias=False)
            layers.append(Appended(nn.BatchNorm2d(a), nn.ReLU(), unit(a, 128), grow))
            a += 32
        layers += [nn.BatchNorm2d(a), nn.ReLU()]
        if count != 16:
            layers += [nn.Conv2d(a, a // 2, 1, bias=False), nn.AvgPool2d(2)]
            a //= 2
    return nn.Sequential(*layers, head(a))


class Level(nn.Module):
    """Of a U-Net. It pads what comes up from below, so that any size of image works."""

    def __init__(self, a, width, ups):
        super().__init__()
        self.down = nn.Sequential(unit(a, width, 3), unit(width, width, 3))
        inner = Level(width, 2 * width, ups[1:]) if ups[1:] else unit(width, 2 * width, 3)
        self.below = nn.Sequential(nn.MaxPool2d(2), inner, ups[0](2 * width))
        self.up = nn.Sequential(unit(3 * width, width, 3), unit(width, width, 3))

    def forward(self, x):
        x = self.down(x)
        y = self.below(x)
        y = nn.functional.pad(y, [0, x.shape[3] - y.shape[3], 0, x.shape[2] - y.shape[2]])
        return self.up(torch.cat([x, y], 1))


def unet():
    """Each level enlarges in another of the usual ways."""
    ups = [
        lambda width: nn.ConvTranspose2d(width, width, 2, 2),
        lambda _: nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        lambda _: nn.Upsample(scale_factor=2, mode="bilinear"),
        lambda _: nn.Upsample(scale_factor=2),
    ]
    return nn.Sequential(Level(3, 16, ups), nn.Conv2d(16, 2, 1))


NETWORKS = resnet50, mobilenet_v2, mobilenet_v3_small, efficientnet_b0, densenet121, unet


def settled(make):
    """With the statistics of random images, without which the input fades out on the way."""
    torch.manual_seed(0)
    network = make()
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.2, 0.6)
            nn.init.normal_(module.bias, std=0.2)
    with torch.no_grad():
        network(torch.randn(4, 3, 64, 64))
    return network.eval()


def export(network, path, opset=17, dynamo=False):
    """With free batch and image axes."""
    if dynamo:
        free = {"dynamic_shapes": [dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)]}
    else:
        free = {"dynamic_axes": {"x": {0: "batch", 2: "height", 3: "width"}}}
    names = {"input_names": ["x"], "output_names": ["y"]}
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(2, 3, 98, 102),)
        torch.onnx.export(
            network, example, path, opset_version=opset, dynamo=dynamo, **names, **free
        )
    return path

"""The inputs of the networks in networks.py, for processes with or without PyTorch."""

import numpy as np

SIDES = {"resnet18": 224, "resnet50": 224, "mobilenetv2": 224, "unet": 128}


def sample_input(name: str, batch: int, seed: int = 0) -> np.ndarray:
    side = SIDES[name]
    return np.random.default_rng(seed).standard_normal((batch, 3, side, side), np.float32)

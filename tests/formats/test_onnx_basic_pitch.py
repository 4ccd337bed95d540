"""Spotify's basic-pitch, which stacks harmonics by joining long planes along their last axis."""

import checkpoints
import numpy as np
import pytest
from onnx_graphs import assert_matches_runtime

SECONDS = np.arange(43_844) / 22_050
NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, SECONDS.size)
CHORD = sum(np.sin(2 * np.pi * hertz * SECONDS) for hertz in (220, 277.18, 329.63)) / 8


# The model takes the logarithm of each bin, so a nearly silent one magnifies any rounding.
@pytest.mark.parametrize("audio", [NOISE, CHORD + NOISE / 4], ids=["noise", "chord"])
def test_matches_unoptimised_onnx_runtime(audio):
    path = checkpoints.shared("onnx", "basic_pitch", "model.onnx")
    assert_matches_runtime(path, audio.astype(np.float32).reshape(1, -1, 1), tolerance=1e-4)

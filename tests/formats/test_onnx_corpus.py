"""The public ONNX files in MXDNN_CORPUS, against unoptimised ONNX Runtime, before and after saving.

Each folder's source.json gives the shape, the type and the range of each input.
"""

import json
import os
from pathlib import Path

import checkpoints
import numpy as np
import onnx
import pytest
from corpus import assert_close
from onnx_graphs import session
from PIL import Image, ImageOps
from saving import interface, listed
from skimage import data

import mxdnn

CORPUS = os.environ.get("MXDNN_CORPUS")
NAMES = sorted(p.parent.name for p in Path(CORPUS).glob("onnx/*/source.json")) if CORPUS else ["-"]
TOLERANCE = 1e-4
TOLERANCES = {"winml_candy": 1e-3}
"""ONNX Runtime's own answer moves by 3e-4 if its instance norms sum their planes in float64."""
READS_TEXT = "ppocr_det", "ppocr_cls"


def picture(name, shape):
    """From 0 to 1. On noise, a detector finds nothing, and all its answers are alike."""
    is_planar = shape[1] == 3
    height, width = shape[2:] if is_planar else shape[1:3]
    image = Image.fromarray(data.page() if name in READS_TEXT else data.astronaut())
    pixels = np.asarray(ImageOps.fit(image.convert("RGB"), (width, height))) / 255
    return np.broadcast_to(pixels.transpose(2, 0, 1) if is_planar else pixels, shape)


def inputs_of(name, shapes=None):
    rng, feed = np.random.default_rng(0), {}
    described = json.loads(checkpoints.shared("onnx", name, "source.json").read_text())["inputs"]
    for key, port in described.items():
        shape = (shapes or {}).get(key, port["shape"])
        is_image = len(shape) == 4 and 3 in (shape[1], shape[3]) and np.prod(shape) > 10_000
        fractions = picture(name, shape) if is_image else rng.random(shape)
        values = port["low"] + fractions * (port["high"] - port["low"])
        feed[key] = np.array(values, port["dtype"], order="C")
    return feed


def widened(x):
    """A float16 file is saved as float32."""
    return x.astype(np.float32) if x.dtype == np.float16 else x


def assert_all_match(results, expected, tolerance):
    for got, wanted in zip(listed(results), expected, strict=True):
        assert got.dtype in (wanted.dtype, widened(wanted).dtype)
        assert_close(np.asarray(got, np.float64), wanted.astype(np.float64), tolerance)


def metadata(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


@pytest.mark.parametrize("name", NAMES)
def test_matches_onnx_runtime_before_and_after_saving(name, tmp_path):
    source, saved = checkpoints.shared("onnx", name, "model.onnx"), tmp_path / "saved.onnx"
    feed, tolerance = inputs_of(name), TOLERANCES.get(name, TOLERANCE)
    expected = session(source).run(None, feed)
    assert any(np.ptp(y) > 0.01 or y.size == 1 for y in expected)

    model = mxdnn.load(source)
    model.save(saved)
    with mxdnn.profile() as ran:
        assert_all_match(model(**feed), expected, tolerance)
    assert not [step for step in ran.steps if step.impl == "numpy"]
    feed = {key: widened(x) for key, x in feed.items()}
    assert_all_match(session(saved).run(None, feed), expected, tolerance)
    assert_all_match(mxdnn.load(saved)(**feed), expected, tolerance)

    before, after = interface(source), interface(saved)
    assert list(after) == list(before)
    for key in feed:  # a free axis is a name, or in some files 0 or -1
        for declared, kept in zip(before[key], after[key], strict=True):
            if declared in (0, -1):
                assert isinstance(kept, str)
            elif isinstance(declared, str) or isinstance(kept, int):
                assert kept == declared
    assert model.metadata == metadata(saved) == metadata(source)


OTHER_SIZES = {
    "basic_pitch": {"serving_default_input_2:0": (2, 43_844, 1)},
    "magika_v3_3": {"bytes": (2, 2048)},
    "ppocr_cls": {"x": (3, 3, 48, 130)},
    "ppocr_det": {"image": (1, 3, 160, 288)},
    "silero_vad": {"input": (3, 576), "state": (2, 3, 128)},
    "yunet_n_dynamic": {"input": (2, 3, 96, 160)},
}


@pytest.mark.parametrize("name", OTHER_SIZES)
def test_a_saved_file_matches_along_its_free_axes(name, tmp_path):
    source, saved = checkpoints.shared("onnx", name, "model.onnx"), tmp_path / "saved.onnx"
    feed = inputs_of(name, OTHER_SIZES[name])
    mxdnn.load(source).save(saved)
    assert_all_match(session(saved).run(None, feed), session(source).run(None, feed), TOLERANCE)

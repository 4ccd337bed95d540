import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def classify(example):
    return example("classify")


@pytest.mark.usefixtures("trained_weights")
def test_the_default_photo_is_a_cat(classify, capsys):
    classify.main([])
    *classes, timing = capsys.readouterr().out.splitlines()
    assert len(classes) == 5
    assert re.search(r"%  .*\bcat\b", classes[0])
    assert re.search(r"took [\d.]+ ms", timing)


def test_without_the_hub_random_weights_are_checked(classify, tmp_path):
    environ = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    done = subprocess.run(
        [sys.executable, classify.__file__], env=environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "out of reach" in done.stdout
    assert float(re.search(r"fallback's by (\S+)", done.stdout)[1]) < 1e-4


@pytest.mark.parametrize(
    ("name", "reason"),
    [("absent.png", "No such file"), (".", "Is a directory"), ("notes.txt", "cannot identify")],
)
def test_an_unreadable_image_gets_one_line(classify, tmp_path, name, reason):
    (tmp_path / "notes.txt").write_text("not a photo")
    with pytest.raises(SystemExit, match=rf"\ACannot read .*: {reason}.*\Z"):
        classify.main([str(tmp_path / name)])


@pytest.mark.parametrize(
    ("mode", "grey", "size"),
    [
        ("RGB", (51, 51, 51), (640, 480)),
        ("RGBA", (51, 51, 51, 255), (3, 900)),
        ("L", 51, (1, 1)),
        ("I;16", 51 * 257, (300, 300)),
    ],
)
def test_any_photo_becomes_a_normalised_batch(classify, tmp_path, mode, grey, size):
    Image.new(mode, size, grey).save(tmp_path / "photo.png")
    images = classify.prepare(classify.read_photo(tmp_path / "photo.png"))
    assert (images.shape, images.dtype) == ((1, 3, 224, 224), np.float32)
    np.testing.assert_allclose(images[0, :, 99, 99], [-1.2445, -1.1429, -0.9156], atol=1e-4)

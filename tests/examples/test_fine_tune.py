import json

import numpy as np
import pytest
from saving import run_saved

import mxdnn

pytest.importorskip("tqdm")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture
def script(example, monkeypatch):
    """With small images, and random weights for the stem and the first block alone."""
    resnet = example("resnet")
    kept = {k: w for k, w in resnet.random_weights().items() if "layer" not in k or "1.0." in k}
    kept["fc.weight"] = kept["fc.weight"][:, :64]
    monkeypatch.setattr(resnet, "trained_weights", lambda: kept)
    monkeypatch.setattr(example("classify"), "SIZE", 32)
    return example("fine_tune")


@pytest.fixture
def folder(tmp_path, rng):
    for name, colour in ("blue", (0, 0, 150)), ("red", (150, 0, 0)):
        (tmp_path / name).mkdir()
        for other in "notes.txt", "notes.pdf", "features.h5", "._0.png":
            (tmp_path / name / other).touch()
        for number in range(5):
            pixels = rng.integers(100, size=(40, 50, 3)) + colour
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name / f"{number}.PNG")
    return tmp_path


def test_the_saved_model_has_learnt_the_classes(script, folder, capsys):
    path = folder / "tuned.onnx"
    script.main([str(folder), str(path), "--epochs", "5"])
    printed = capsys.readouterr()
    assert "training: 100%" in printed.err
    assert "2 held-out images: 100.0%" in printed.out
    images = np.concatenate([script.read(folder / name / "4.PNG") for name in ("blue", "red")])
    assert run_saved(path, images)[0].argmax(1).tolist() == [0, 1]
    assert json.loads(mxdnn.load(path).metadata["classes"]) == ["blue", "red"]


def test_a_broken_image_is_named_before_training(script, folder, capsys):
    (folder / "red" / "cut.jpg").write_bytes(b"\xff\xd8")
    with pytest.raises(SystemExit, match=r"Cannot read .*cut\.jpg"):
        script.main([str(folder), str(folder / "tuned.onnx")])
    assert "training" not in capsys.readouterr().err

"""The `mxdnn` command."""

import os
import sys
import zipfile

import numpy as np
import pytest
from checkpoints import (
    assert_matches,
    assert_runs_like_mxnet,
    case_of,
    folder_of,
    symbol_of,
    write_symbol,
)
from onnx_graphs import write
from PIL import Image

import mxdnn

NAME = "made-residual"
MODEL, CASE = symbol_of(NAME), folder_of(NAME) / "case.npz"
INPUTS, (SCORES,) = case_of(NAME)
SHAPE = ",".join(map(str, INPUTS["data"].shape))


@pytest.fixture
def pixels(tmp_path, rng):
    values = rng.integers(256, size=(6, 10, 3), dtype=np.uint8)
    Image.fromarray(values).save(tmp_path / "photo.png")
    return values.transpose(2, 0, 1)[None].astype(np.float32)


@pytest.fixture
def seen(command, tmp_path):
    """What a model is given for these files and flags."""
    identity = write_symbol(tmp_path / "identity.json", "data", ("_copy", "same", [0], {}))

    def seen(*arguments):
        command("run", identity, *arguments, "-o", "seen.npy")
        return np.load("seen.npy")

    return seen


def test_runs_as_a_module(run_python):
    finished = run_python("-m", "mxdnn", "info")
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "oneDNN" in finished.stdout
    assert run_python("-m", "mxdnn", "info", "absent.json").returncode == 1


def test_importing_the_package_leaves_out_the_formats_and_the_command(run_python):
    loaded = run_python("-c", "import sys, mxdnn; print(*sys.modules)").stdout.split()
    assert "mxdnn" in loaded
    assert not {"mxdnn._formats", "mxdnn._cli", "argparse"}.intersection(loaded)


@pytest.mark.parametrize("name", ["info", "run", "bench", "convert", "quantize"])
def test_help(command, name):
    assert f"mxdnn {name}" in command()
    assert "--params" in command(name, "--help")


def test_info(command):
    printed = command("info", MODEL, "--shape", f"data={SHAPE}")
    assert f"softmax_output  float32 {SCORES.shape}" in printed
    assert "Convolution" in printed
    assert "unsupported: none" in printed
    assert command("info", MODEL, "--internals").split() == mxdnn.load(MODEL).internals


def test_info_shows_what_is_unsupported(command, tmp_path):
    path = write_symbol(tmp_path / "n.json", "x", ("relu", "a", [0], {}), ("_cond", "b", [1], {}))
    assert "unsupported:\n  _cond" in command("info", path)
    assert "unsupported: none" in command("info", path, "--outputs", "a")
    assert "--outputs" in command("bench", path, fails=True)


def test_run_shows_the_best_classes_and_saves(command, tmp_path):
    names = [f"thing {number}" for number in range(SCORES.shape[1])]
    (tmp_path / "labels.txt").write_text("\r\n".join(names), "utf-8-sig")
    printed = command("run", MODEL, CASE, "--top", 2, "--labels", "labels.txt", "-o", "out.npz")
    shown = [int(line.split()[-1]) for line in printed.splitlines() if "thing" in line]
    assert shown == np.argsort(-SCORES)[:, :2].ravel().tolist()
    with np.load("out.npz") as saved:
        assert_matches(saved["softmax_output"], [SCORES])


def test_labels_that_the_terminal_cannot_show(run_python, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("é\n" * SCORES.shape[1], "utf-16")
    arguments = "-m", "mxdnn", "run", MODEL, CASE, "--labels", labels
    assert r"\xe9" in run_python(*arguments, PYTHONIOENCODING="ascii").stdout


def test_inputs_by_order_or_by_name(command):
    model, (inputs, expected) = symbol_of("made-float16-siamese"), case_of("made-float16-siamese")
    for name, array in inputs.items():
        np.save(name, array)
    for files in (["left.npy", "right.npy"], ["right=right.npy", "left.npy"]):
        command("run", model, files[0], "-o", "out.npz", files[1])
        with np.load("out.npz") as saved:
            assert_matches(list(saved.values()), expected)
    assert "no file is given for ['right']" in command("run", model, "left.npy", fails=True)


def test_several_files_make_one_batch(seen, pixels, tmp_path):
    (tmp_path / "more").mkdir()
    np.save("more/a.npy", pixels + 1)
    np.savez("more/b.npz", anything=pixels + 2)
    expected = np.concatenate([pixels, pixels + 1, pixels + 2])
    np.testing.assert_array_equal(seen("photo.png", "more"), expected)


def test_image_flags(seen, pixels):
    got = seen(
        "photo.png", "--channel-order", "bgr", "--mean", "1,2,3", "--scale", "1/255", "--std", 0.5
    )
    assert_matches(got, [(pixels[:, ::-1] - np.float32([1, 2, 3])[:, None, None]) * 2 / 255])
    np.testing.assert_array_equal(
        seen("photo.png", "--resize", 6, "--size", 4), pixels[..., 1:5, 3:7]
    )
    assert seen("photo.png", "--size", "5x7").shape == (1, 3, 5, 7)
    np.testing.assert_array_equal(
        seen("photo.png", "--shape", "1,6,10,3"), pixels.transpose(0, 2, 3, 1)
    )
    luma = np.einsum("nchw,c->nhw", pixels, [0.299, 0.587, 0.114])[:, None]
    np.testing.assert_allclose(seen("photo.png", "--channel-order", "gray"), luma, atol=0.51)


@pytest.mark.parametrize("axes", ["3, h, w", "h, w, 3", "n, 6, 10"])
def test_an_input_of_three_axes_gets_three(axes, command, pixels, tmp_path):
    model = write(tmp_path, f"(float[{axes}] x) => (float[{axes}] y) {{ y = Relu(x) }}")
    command("run", model, "photo.png", "-o", "seen.NPY")
    gray = np.asarray(Image.open("photo.png").convert("L"))[None]
    expected = {"3": pixels[0], "h": pixels[0].transpose(1, 2, 0), "n": gray}[axes[0]]
    assert np.array_equal(np.load("seen.NPY"), expected)


def test_a_mean_for_scaled_pixels_is_questioned(seen, command, pixels):
    seen("photo.png", "--scale", "1/255", "--mean", "0.5")
    assert "did you mean --mean 127.5?" in command.complaints
    seen("photo.png", "--scale", "1/255", "--mean", "127.5")
    assert not command.complaints


def test_an_archives_other_entries_are_not_read(seen):
    np.savez("notes.npz", data=[[1.0, 2.0]], notes=np.array({"epoch": 3}))
    assert seen("notes.npz").tolist() == [[1, 2]]


def test_indices_are_not_ranked_as_scores(command, tmp_path):
    model = write(tmp_path, "(int64[1, 3] x) => (int64[1, 3] y) { y = Abs(x) }")
    assert command("run", model, "x=7,9,8").endswith("max 9\n")


def test_imagenet_preset(seen):
    Image.new("RGBA", (300, 400), (255, 0, 51, 255)).save("flat.png")
    got = seen("flat.png", "--imagenet")
    colour = (np.array([1, 0, 0.2]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    assert_matches(got, [np.broadcast_to(colour[:, None, None], (1, 3, 224, 224))])


def test_images_are_turned_upright_and_given_8_bits(seen, pixels):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    with Image.open("photo.png") as image:
        image.save("turned.png", exif=exif)
    np.testing.assert_array_equal(seen("turned.png"), pixels[..., ::-1, ::-1])
    Image.fromarray(np.uint16([[0, 257 * 100, 65535]])).save("deep.png")
    assert seen("deep.png")[0, 0].tolist() == [[0, 100, 255]]


def test_without_pillow(command, pixels, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "pip install pillow" in command("run", MODEL, "photo.png", fails=True)


def test_bench(command):
    printed = command("bench", MODEL, "--shape", SHAPE, "--runs", 3)
    assert all(text in printed for text in ("convolution", "median", "of 3 calls"))
    command("bench", MODEL, "--runs", 1)
    assert "assuming --shape data=1,3," in command.complaints


@pytest.mark.filterwarnings("ignore:.*bfloat16")
def test_bfloat16(command):
    command("run", MODEL, CASE, "--precision", "bfloat16", "-o", "out.npy")
    assert_matches(np.load("out.npy"), [SCORES], 0.05)


@pytest.mark.parametrize("flags", [[], ["--shape", SHAPE], ["--shape", SHAPE, "--fixed"]])
def test_convert(command, tmp_path, flags):
    printed = command("convert", MODEL, "out.onnx", *flags)
    assert ("(?, 3," in printed) != ("--fixed" in flags)
    assert [path.name for path in tmp_path.iterdir()] == ["out.onnx"]
    assert_runs_like_mxnet(mxdnn.load("out.onnx"), NAME)
    assert "Conv" in command("info", "out.onnx")


def test_convert_never_keeps_a_guessed_image_size(command, tmp_path):
    model, (inputs, _) = symbol_of("made-inception-lrn"), case_of("made-inception-lrn")
    assert "trained size with --shape" in command("convert", model, "out.onnx", fails=True)
    assert not list(tmp_path.iterdir())
    command("convert", model, "out.onnx", "--shape", inputs["data"].shape)
    assert_runs_like_mxnet(mxdnn.load("out.onnx"), "made-inception-lrn")


def test_convert_offers_a_shape_that_can_be_typed(command, tmp_path, normal):
    rnn = {"mode": "rnn_tanh", "state_size": 8, "num_layers": 1}
    state = ("_zeros", "h", [], {"shape": (1, 0, 8)})
    write_symbol(
        tmp_path / "rnn.json", "data", "rnn_parameters", state, ("RNN", "y", [0, 1, 2], rnn)
    )
    np.savez("rnn.npz", rnn_parameters=normal(8 * (13 + 8 + 2)))
    arguments = "convert", "rnn.json", "out.onnx", "--params", "rnn.npz"
    complaint = command(*arguments, fails=True)
    assert "axis 2 of input 'data'" in complaint
    assert "(?, ?, 13)" in command(*arguments, *complaint.split()[-2:])


def test_convert_passes_over_random_outputs_and_keeps_a_stored_ones_name(command, tmp_path, normal):
    graph = """(float[n, 4] x) => (float[n, 4] y, float[n, 4] z, float[3] anchors) {
        y = Relu(x)  noise = RandomNormalLike(x)  z = Add(x, noise) }"""
    printed = command("convert", write(tmp_path, graph, anchors=normal(3)), "out.onnx")
    assert "y: checked" in printed
    assert "z: not checked, as it is random" in printed
    assert "anchors: checked" in printed


def test_a_failed_check_keeps_the_old_file(command, tmp_path, monkeypatch):
    def save_with_other_weights(model, path, **options):
        for weight in model.params.values():
            weight *= 2
        save(model, path, **options)

    save = mxdnn.Model.save
    monkeypatch.setattr(mxdnn.Model, "save", save_with_other_weights)
    (old := tmp_path / "out.onnx").write_text("old")
    assert "differs by" in command("convert", MODEL, old, "--shape", SHAPE, fails=True)
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old")


def test_quantize(command):
    printed = command("quantize", MODEL, "int8.onnx", CASE, CASE)
    assert "wrote int8.onnx" in printed
    assert "] 2/2" in command.complaints
    assert_matches(mxdnn.load("int8.onnx")(**INPUTS), [SCORES], 0.1)
    assert "QuantizeLinear" in command("info", "int8.onnx")


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(command):
    command("run", symbol_of("made-legacy"), folder_of("made-legacy") / "case.npz")
    assert command.complaints.startswith("mxdnn: warning: ")
    assert command.complaints.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["walk"], "invalid choice"),
        (["run", MODEL], "INPUT"),
        (["run", "absent", CASE], "absent: there is no such file"),
        (["run", MODEL, "absent.npy"], "absent.npy: there is no such file"),
        (["run", MODEL, MODEL], "not an image"),
        (["run", MODEL, "cut.npy"], "cut.npy: the arrays cannot be read"),
        (["run", MODEL, "objects.npy"], "objects.npy: the arrays cannot be read"),
        (["run", MODEL, "cut.png"], "cut.png: the image cannot be read"),
        (["run", MODEL, "flat.npy"], "flat.npy: node "),
        (["run", MODEL, "photo.png", "--channel-order", "gray"], "--channel-order?"),
        (["run", MODEL, "photo.png", "--mean", "1,2"], "--mean has 2 numbers"),
        (["run", MODEL, "photo.png", "--scale", "1/0"], "expected numbers"),
        (["run", MODEL, CASE, "--mean", "1"], "--mean is for images"),
        (["run", MODEL, CASE, "--labels", MODEL], "labels, but"),
        (["run", MODEL, CASE, "--labels", "absent"], "absent: No such file"),
        (["run", MODEL, CASE, "--outputs", "absent"], "'absent'"),
        (["run", MODEL, CASE, "-o", "absent/out.npz"], "no folder absent"),
        (["run", MODEL, "flat.npy", "-o", "flat.npy"], "being read"),
        (["bench", MODEL, "--shape", "image=1,3,8,8"], "inputs are ['data']"),
        (["bench", MODEL, "--shape", "1,-3"], "expected a shape"),
        (["bench", MODEL, "--shape", "9999,9999,9999"], "too large"),
        (["quantize", MODEL, "photo.png", CASE], "not a .onnx file"),
        (["run", MODEL, "pipe"], "pipe: a pipe or a device"),
        (["run", MODEL, "tensor.pt"], "tensor.pt: the arrays cannot be read (it is a zip archive"),
        (["run", MODEL, "many.npz"], "'n11', and 288 more]"),
        (["run", MODEL, "vast.npy"], "vast.npy: the arrays cannot be read"),
        (["run", MODEL, "data=1,2,"], "it is not numbers"),
        (["run", MODEL, "photo.png", "--resize", "30000"], "a side of 50000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_line(command, pixels, tmp_path, arguments, mention):
    np.save("flat.npy", np.ones(500))
    np.save("objects.npy", np.array([None]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "flat.npy").read_bytes()[:200])
    (tmp_path / "cut.png").write_bytes((tmp_path / "photo.png").read_bytes()[:100])
    os.mkfifo("pipe")
    with zipfile.ZipFile("tensor.pt", "w") as archive:
        archive.writestr("tensor/data.pkl", "")
    np.savez("many.npz", **{f"n{number}": 0 for number in range(300)})
    with (tmp_path / "vast.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**50,)}
        np.lib.format.write_array_header_1_0(file, header)
    complaint = command(*arguments, fails=True)
    assert mention in complaint
    assert complaint.count("\n") == 1


def test_a_flag_cannot_be_abbreviated(command):
    assert "unrecognized arguments: --inter" in command("info", MODEL, "--inter", fails=True)


@pytest.mark.parametrize(
    ("dtype", "kind"), [("float32", "floats"), ("int32", "signed integers")], ids=str
)
def test_pixels_of_no_known_range_are_refused(dtype, kind, command, tmp_path):
    Image.fromarray(np.array([[0, 50, 100]], dtype)).save(tmp_path / "scan.tif")
    assert f"scan.tif: its pixels are {kind}" in command("run", MODEL, "scan.tif", fails=True)


def test_signed_bytes_are_refused(command, tmp_path):
    Image.new("L", (3, 1), 200).save(tmp_path / "scan.tif", tiffinfo={339: 2})
    assert "signed integers" in command("run", MODEL, "scan.tif", fails=True)


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "deep.pgm"])
def test_sixteen_bits_are_scaled(name, seen, tmp_path):
    Image.fromarray(np.uint16([[0, 25700, 65535]])).save(tmp_path / name)
    assert seen(name)[0, 0, 0].tolist() == [0, 100, 255]


def test_a_folder_names_what_it_skips_and_leaves_out_what_is_hidden(seen, command, tmp_path):
    for name in ("a.png", "sub/b.jfif", "c.png.bak", ".cache/d.png", "sub/.old/e.png", "._a.png"):
        (path := tmp_path / ".photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(path, "PNG")
    assert len(seen(".photos")) == 2
    assert command.complaints == "mxdnn: skipping .photos/c.png.bak\n"


def test_labels_that_do_not_decode(command, tmp_path):
    (tmp_path / "labels.txt").write_bytes("café\n".encode("cp1252") * SCORES.shape[1])
    complaint = command("run", MODEL, CASE, "--labels", "labels.txt", fails=True)
    assert "labels.txt: its encoding is not UTF-8" in complaint


def test_control_characters_are_escaped(command, tmp_path):
    name, shown = "a\x1b[2J\n\x85\u202eé", "a\\x1b[2J\\n\\x85\\u202eé"
    path = write_symbol(tmp_path / "net.json", name, ("relu", f"{name}2", [0], {}))
    odd = write_symbol(tmp_path / "odd.json", "data", (name, "node", [0], {}))
    np.save(tmp_path / f"{name}.npy", np.float32([[1, 2]]))
    (tmp_path / "labels.txt").write_text("b\x0c\x1b[31m\r\nc\r\n")
    texts = [
        command("info", path),
        command("info", path, "--internals"),
        command("info", odd),
        command("bench", path, "--runs", 1) + command.complaints,
        command("convert", path, "net.onnx"),
        command("run", odd, f"{name}.npy", fails=True),
        repr(mxdnn.load(path)),
        command("run", path, f"{name}.npy", "--labels", "labels.txt"),
    ]
    for text in texts:
        assert shown in text
        assert text.replace("\n", "").isprintable()
    assert "b\\x0c\\x1b[31m" in texts[-1]


def test_a_vast_declared_input_is_not_made_up(command, tmp_path):
    path = write(tmp_path, "(float[1, 3, 30000, 30000] x) => (float[] y) { y = Relu(x) }")
    assert "too large to make up" in command("bench", path, fails=True)

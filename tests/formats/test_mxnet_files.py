"""Checkpoints as people have them: untidy, under other names, or damaged."""

import gzip
import json
import re
import shutil

import numpy as np
import pytest
from checkpoints import (
    assert_runs_like_mxnet,
    case_of,
    load_quietly,
    params_of,
    symbol_of,
    write_params,
    write_symbol,
)

import mxdnn

NAME = "made-residual"
TEXT = symbol_of(NAME).read_text()


@pytest.fixture
def symbol(tmp_path):
    folder = tmp_path / "mes modèles [v1.2]"
    folder.mkdir()
    shutil.copy(params_of(NAME), folder / "réseau 1.0-0007.params")
    return shutil.copy(symbol_of(NAME), folder / "réseau 1.0-symbol.json")


def unquoted(text):
    text = re.sub(r'"(True|False)"', lambda found: found[1].lower(), text)
    text = re.sub(r'"\((\d+, \d+)\)"', r"[\1]", text)
    return re.sub(r'"(-?\d[\d.e-]*)"', r"\1", text)


UNTIDY = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16-be": TEXT.encode("utf-16-be"),
    "reformatted": b"\n " + json.dumps(json.loads(TEXT), sort_keys=True, indent="\t").encode(),
    "unquoted": unquoted(TEXT).encode(),
    "floats": json.dumps(json.loads(TEXT, parse_int=float)).encode(),
    "python-2": re.sub(r'"\((\d+), (\d+)\)"', r'"(\1L,\2L)"', TEXT).encode(),
}


@pytest.mark.parametrize("form", UNTIDY)
def test_untidy_json_loads_the_same(symbol, form):
    assert UNTIDY[form] != TEXT.encode()
    symbol.write_bytes(UNTIDY[form])
    assert_runs_like_mxnet(mxdnn.load(symbol), NAME)


@pytest.mark.parametrize(
    "name", ["réseau 1.0-symbol.json", "réseau 1.0-0007.params", "réseau 1.0", ""]
)
def test_any_name_of_a_checkpoint(symbol, name):
    assert_runs_like_mxnet(mxdnn.load(str(symbol.parent / name)), NAME)


def test_formats_are_told_by_content(tmp_path):
    symbol = shutil.copy(symbol_of(NAME), tmp_path / "model.onnx")
    with (params := tmp_path / "weights.json").open("wb") as file:
        np.savez(file, **mxdnn.load_params(params_of(NAME)))
    assert_runs_like_mxnet(mxdnn.load(symbol, params), NAME)


def test_the_last_epoch_is_the_default(tmp_path):
    for prefix in ("net", "net_20000"):
        write_symbol(tmp_path / f"{prefix}-symbol.json", "x", "a_bias", ("_plus", "y", [0, 1], {}))
    for number, stem in enumerate(["net-9999", "net-10000", "net_20000", "net-big-30000"]):
        write_params(tmp_path / f"{stem}.params", {"arg:a_bias": np.float32([number])})
    for name, number in [("net", 1), ("net-9999.params", 0), ("net_20000.params", 2)]:
        assert np.asarray(mxdnn.load(tmp_path / name)([0.0])).item() == number


def test_files_that_are_not_there(symbol):
    with pytest.raises(mxdnn.ModelError, match="absent: there is no such file"):
        mxdnn.load(symbol.with_name("absent"))
    with pytest.raises(mxdnn.ModelError, match="absent: No such file"):
        mxdnn.load(symbol, symbol.with_name("absent"))
    symbol.unlink()
    with pytest.raises(mxdnn.ModelError, match=r"no réseau 1\.0-symbol\.json beside it"):
        mxdnn.load(next(symbol.parent.iterdir()))


IMPOSTORS = {
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n",
    "HTML": b"\n\n<!DOCTYPE html><html><body>Not Found</body></html>",
    "empty": b"",
    "unpack it": gzip.compress(b"{}"),
    "pickle": b"\x80\x04N.",
    "neither": b"404: Not Found",
}


@pytest.mark.parametrize("cause", IMPOSTORS)
@pytest.mark.parametrize("ending", ["json", "params"])
def test_something_else_in_the_place_of_a_file(symbol, cause, ending):
    next(symbol.parent.glob(f"*.{ending}")).write_bytes(IMPOSTORS[cause])
    with pytest.raises(mxdnn.ModelError, match=rf"\.{ending}: .*{cause}"):
        mxdnn.load(symbol)


def test_a_symbol_cut_at_any_byte(tmp_path):
    path = write_symbol(tmp_path / "net.json", "é", ("relu", "y", [0], {}))
    for whole in (path.read_bytes(), path.read_text().encode("utf-16")):
        for length in range(len(whole)):
            path.write_bytes(whole[:length])
            with pytest.raises(mxdnn.ModelError, match=r"net\.json: .*(truncated|cut|empty)"):
                mxdnn.load(path)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([("relu", "a", [1], {}), ("relu", "b", [0], {})], "cycle"),
        ([("relu", "a", [0], {})], "cycle through node 'a'"),
        (["x", ("relu", "a", [7], {})], "not an output of any node"),
        (["x", ("relu", "a", [0, 0], {})], "2 inputs, expected 1"),
        (["x", ("clip", "a", [0], {"a_min": "0"})], "node 'a' .* a_max is missing"),
        (["x", ("Reshape", "a", [0], {"shape": "(1 + 1,)"})], "expected a tuple of integers"),
    ],
)
def test_unsound_graphs(tmp_path, nodes, cause):
    with pytest.raises(mxdnn.ModelError, match=rf"net\.json: .*{cause}"):
        mxdnn.load(write_symbol(tmp_path / "net.json", *nodes))


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a":' * 100_000, "nested too deeply"), ('{"a": 1}', "not an MXNet symbol")],
    ids=["deep", "other"],
)
def test_other_json(symbol, text, cause):
    symbol.write_text(text)
    with pytest.raises(mxdnn.ModelError, match=cause):
        mxdnn.load(symbol)


def test_nodes_may_come_in_any_order(tmp_path):
    path = write_symbol(tmp_path / "net.json", ("negative", "y", [1], {}), "x", heads=[0])
    assert np.asarray(mxdnn.load(path)([2.0])).tolist() == [-2]


def slots(value):
    """Each place in a JSON document, as a container and a key."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@pytest.mark.parametrize(
    "name", ["made-legacy", "made-shuffle", "made-pixel-shuffle", "made-style"]
)
def test_mutated_symbols_run_or_are_refused(tmp_path, rng, name):
    replacements = [None, -1, 0, 1, 3, 2**70, 0.5, [], {}, [[0, 0]], "", "null", "Reshape", "nan"]
    replacements += ["0", "-1", "7", "True", "(0,)", "(-4, 2)", "(None, 1)", "(2, 2, 2)"]
    text, params = symbol_of(name).read_text(), mxdnn.load_params(params_of(name))
    inputs, path, refusals = case_of(name)[0], tmp_path / "mutant.json", 0
    for _ in range(100):
        places = list(slots(document := json.loads(text)))
        container, key = places[rng.integers(len(places))]
        container[key] = replacements[rng.integers(len(replacements))]
        path.write_text(json.dumps(document))
        try:
            load_quietly(path, params).symbol.infer_shape(**{n: x.shape for n, x in inputs.items()})
        except mxdnn.Error:
            refusals += 1
    assert 20 < refusals < 100

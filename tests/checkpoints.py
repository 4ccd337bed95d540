"""MXNet checkpoints for tests: those with MXNet's answers, and small ones written on the spot."""

import json
import os
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest

import mxdnn

MADE = Path(__file__).parent / "data" / "models"
TYPE_NUMBERS = {"float32": 0, "float64": 1, "float16": 2, "int32": 4, "int64": 6}


def shared(*parts):
    if not os.environ.get("MXDNN_CORPUS"):
        pytest.skip("MXDNN_CORPUS is not set")
    return Path(os.environ["MXDNN_CORPUS"], *parts)


def folder_of(name):
    return MADE / name if name.startswith("made-") else shared("models", name)


def symbol_of(name):
    return next(folder_of(name).glob("*.json"))


def params_of(name):
    return next(folder_of(name).glob("*.params"))


def load_quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*may predate")
        return mxdnn.load(*arguments, **options)


def case_of(name):
    """The inputs by name, and MXNet's outputs."""
    with np.load(folder_of(name) / "case.npz") as case:
        inputs = {key[3:]: case[key] for key in case if key.startswith("in/")}
        return inputs, [case[f"out/{n}"] for n in range(len(case) - len(inputs))]


def assert_matches(results, expected, tolerance=1e-4):
    results = results if isinstance(results, tuple | list) else [results]
    for got, wanted in zip(map(np.asarray, results), expected, strict=True):
        assert got.shape == wanted.shape
        assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max()


def assert_runs_like_mxnet(model, name):
    inputs, expected = case_of(name)
    assert_matches(model(**inputs), expected)


def write_symbol(path, *nodes, heads=(-1,)):
    """A node is a variable's name, or `(op, name, positions of inputs, attributes)`."""
    entries = [("null", node, [], {}) if isinstance(node, str) else node for node in nodes]
    document = {
        "nodes": [
            {"op": op, "name": name, "attrs": attributes, "inputs": [[n, 0, 0] for n in inputs]}
            for op, name, inputs, attributes in entries
        ],
        "heads": [[head % len(nodes), 0, 0] for head in heads],
    }
    path.write_text(json.dumps(document))
    return path


def sizes(shape):
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def record(array, mark=0xF993FAC9):
    """One dense array. A `mark` of None is the oldest encoding."""
    if mark is None:
        head = struct.pack(f"<{array.ndim + 1}I", array.ndim, *array.shape)
    else:
        head = struct.pack("<I", mark) + bytes(4 * (mark != 0xF993FAC8)) + sizes(array.shape)
    return head + struct.pack("<3i", 1, 0, TYPE_NUMBERS[array.dtype.name]) + array.tobytes()


def params_bytes(records, names=()):
    texts = [struct.pack("<Q", len(name.encode())) + name.encode() for name in names]
    head = struct.pack("<3Q", 0x112, 0, len(records))
    return b"".join([head, *records, struct.pack("<Q", len(names)), *texts])


def write_params(path, arrays):
    path.write_bytes(params_bytes([record(array) for array in arrays.values()], arrays))
    return path

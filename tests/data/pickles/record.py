"""Records models of every kind in models-VERSION, for tests/formats/test_recorded_pickles.py.

Run it with the release that is to be recorded, and with tests/ on PYTHONPATH. A sample that exists
is never replaced. Beside each pickle go its results, and as JSON its names, its calls, and what the
ONNX files that it could be saved as serve and hold. Optimisers go into
optimizers-VERSION, each with its model, and with the results after some more steps.
"""

import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from pickle_samples import FOLDER, excess, interface, quantisation_of, run, run_saved, train
from recipes_3 import CHECKPOINTS, RECIPES

import mxdnn
from mxdnn._native.cpu_info import CPU


def for_eight_bits(layer):
    """A quantised model's file has 7-bit weights on some CPUs, and a recording is for them all."""
    largest, smallest, *data = layer
    factor = 63 / 127 if CPU.int8_products_saturate and largest != smallest else 1
    return largest * factor, smallest * factor, *data


def saved_files(data, calls, results, precision, path):
    """A file for each call that no earlier file serves, where the sample can be saved at all."""

    def serves(number):
        try:
            saved = run_saved(path, calls[number])
        except (Fail, InvalidArgument, KeyError, ValueError):
            return False
        shapes = [[y.shape for y in ys] for ys in (saved, results[number])]
        return shapes[0] == shapes[1] and excess(saved, results[number], precision) <= 1

    files, left = [], list(range(len(calls)))
    while left and isinstance(model := pickle.loads(data), mxdnn.Model):
        run(model, calls[first := left.pop(0)])
        try:
            model.save(path)
        except mxdnn.UnsupportedError:
            continue
        if serves(first):
            served = [first, *filter(serves, left)]
            left = [number for number in left if number not in served]
            found = quantisation_of(path)
            if model.report is not None:
                found["layers"] = sorted(map(for_eight_bits, found["layers"]))
            files.append({"serves": served, **found})
        else:
            print(f"  the file saved after call {first} does not serve it")
    return files


def record(recipe, stem, scratch):
    sample, calls, precision, unrounded = recipe(scratch)
    data = pickle.dumps(sample, 4)
    results = [run(sample, call) for call in calls]
    for call, expected in zip(calls, results):
        assert all(np.isfinite(y).all() and y.any() for y in expected)
        assert excess(run(pickle.loads(data), call), expected, "float32") <= 1
    if unrounded:  # The last call is clipped so hard that float32 cannot pass for int8.
        assert excess(run(unrounded, calls[-1]), results[-1], precision) > 3
    notes = {
        "interface": interface(pickle.loads(data)),
        "precision": precision,
        "calls": calls,
        "files": saved_files(data, calls, results, precision, scratch / "saved.onnx"),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in notes.items())
    stem.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    arrays = {f"{n}/{m}": y for n, ys in enumerate(results) for m, y in enumerate(ys)}
    np.savez_compressed(stem.with_suffix(".npz"), **arrays)
    stem.with_suffix(".pickle").write_bytes(data)


def record_checkpoint(model, optimizer, name):
    _, (version, _) = optimizer.__reduce__()
    (folder := FOLDER / f"optimizers-{version}").mkdir(exist_ok=True)
    if not (path := folder / f"{name}.pickle").exists():
        path.write_bytes(pickle.dumps((model, optimizer), 4))
        np.save(path.with_suffix(".npy"), train(model, optimizer))


if __name__ == "__main__":
    warnings.simplefilter("ignore", mxdnn.FallbackWarning)
    _, (version, _) = mxdnn.compile(lambda x: x).__reduce__()
    (folder := FOLDER / f"models-{version}").mkdir(exist_ok=True)
    for name, recipe in RECIPES.items():
        if not (folder / f"{name}.pickle").exists():
            print(name)
            with tempfile.TemporaryDirectory() as scratch:
                record(recipe, folder / name, Path(scratch))
    for name, make in CHECKPOINTS.items():
        record_checkpoint(*make(), name)

"""Pickles that a release wrote still do what they did in it."""

import json
import pickle
from itertools import product

import numpy as np
import onnx
import pytest
from pickle_samples import (
    FOLDER,
    excess,
    graphs_in,
    interface,
    quantisation_of,
    run,
    run_saved,
    train,
)

from mxdnn._native.cpu_info import CPU

pytestmark = pytest.mark.filterwarnings("ignore::mxdnn.FallbackWarning", "ignore:.*bfloat16")


class Recording:
    """A pickle, with what tests/data/pickles/record.py noted of it."""

    def __init__(self, path):
        self.path, self.name = path, f"{path.parent.name}/{path.stem}"
        notes = json.loads(path.with_suffix(".json").read_text())
        self.interface, self.precision = notes["interface"], notes["precision"]
        self.calls, self.files = notes["calls"], notes["files"]

    def open(self, copies):
        sample = pickle.loads(self.path.read_bytes())
        for _ in range(copies):
            sample = pickle.loads(pickle.dumps(sample))
        return sample

    def results(self, number):
        with np.load(self.path.with_suffix(".npz")) as arrays:
            return [arrays[key] for key in arrays if key.startswith(f"{number}/")]


RECORDINGS = [Recording(path) for path in sorted(FOLDER.glob("models-*/*.pickle"))]
opened_and_copied = pytest.mark.parametrize("copies", [0, 1], ids=["opened", "copied"])


def each(recordings):
    return pytest.mark.parametrize("recording", recordings, ids=lambda recording: recording.name)


def as_planned(layer):
    """The recorded scales are for 8 bits. Without VNNI, a model and so its file have 7."""
    largest, smallest, *data = layer
    factor = 127 / 63 if CPU.int8_products_saturate and largest != smallest else 1
    return largest * factor, smallest * factor, *data


def test_no_recording_is_lost():
    assert sum(recording.name.startswith("models-1/") for recording in RECORDINGS) == 47
    assert sum(recording.name.startswith("models-2/") for recording in RECORDINGS) == 47
    assert sum(recording.name.startswith("models-3/") for recording in RECORDINGS) == 72


@pytest.mark.parametrize("name", ["optimizers-1/adamw", "optimizers-1/sgd"])
def test_training_resumes(name):
    model, optimizer = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    assert excess([train(model, optimizer)], [np.load(FOLDER / f"{name}.npy")], "float32") <= 1


@opened_and_copied
@each(RECORDINGS)
def test_names_and_report(recording, copies):
    assert interface(recording.open(copies)) == recording.interface


@opened_and_copied
@each(RECORDINGS)
def test_results(recording, copies):
    sample = recording.open(copies)
    for number, call in enumerate(recording.calls):
        results, expected = run(sample, call), recording.results(number)
        assert [y.dtype for y in results] == [y.dtype for y in expected]
        assert excess(results, expected, recording.precision) <= 1, call


@each(RECORDINGS)
def test_a_copy_of_one_that_has_run_serves_every_call(recording):
    sample = recording.open(0)
    run(sample, recording.calls[0])
    copied = pickle.loads(pickle.dumps(sample))
    for number, call in enumerate(recording.calls):
        assert excess(run(copied, call), recording.results(number), recording.precision) <= 1, call


@each([recording for recording in RECORDINGS if recording.files])
def test_saved_as_onnx(recording, tmp_path):
    has_ranges = recording.interface["report"] is not None  # which a copy must keep too
    for file, copies in product(recording.files, range(1 + has_ranges)):
        sample, path = recording.open(copies), tmp_path / "model.onnx"
        run(sample, recording.calls[file["serves"][0]])
        sample.save(path)
        onnx.checker.check_model(path, full_check=True)
        for number in file["serves"]:
            results = run_saved(path, recording.calls[number])
            assert excess(results, recording.results(number), recording.precision) <= 1, number
        # A file that keeps an `If` holds what was recorded for all of its branches.
        branches = recording.files if graphs_in(onnx.load(path).graph)[1:] else [file]
        for kind, rows in quantisation_of(path).items():
            expected = {tuple(row) for branch in branches for row in branch[kind]}
            if kind == "layers" and has_ranges:
                expected = map(as_planned, expected)
            expected = sorted(expected)
            np.testing.assert_allclose(rows, expected, rtol=1e-5, err_msg=kind)

"""`mxdnn run`."""

import io
import json
import zipfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .._ir import dtypes
from .._ir.op import Data
from .._model import Model
from .._native.errors import Error, ParameterError, ShapeError, blame, listed
from .console import counted, show
from .destination import staged
from .models import model_files, open_model, results_of, shape_text
from .samples import Sample, Samples

_DEFAULT_TOP = 5
_MOST_ROWS = 8


def run(options: Namespace) -> None:
    """run a model on arrays or images, and show or save its outputs"""
    model = open_model(options)
    samples = Samples(model, options)
    results = _shown_results(model, samples, options)
    if options.out is None:
        for _ in results:
            pass
        return
    is_npy = options.out.suffix.lower() == ".npy"
    if is_npy and len(model.outputs) > 1:
        raise ParameterError(f"a .npy file holds one array; use .npz for {model.outputs}")
    with staged(options.out, [".npz", ".npy"], [*samples.paths, *model_files(options)]) as scratch:
        arrays = _joined(model.outputs, list(results))
        if is_npy and len(arrays) > 1:
            raise ParameterError("a .npy file holds one array, but the results differ in shape")
        if is_npy:
            with scratch.open("wb") as file:
                np.save(file, arrays[model.outputs[0]])
        else:
            _save_npz(scratch, arrays)
    show(f"wrote {options.out}")


def call(model: Model, sample: Sample) -> list[Data]:
    with blaming(sample):
        return results_of(model, sample.arrays)


@contextmanager
def blaming(sample: Sample) -> Iterator[None]:
    """Errors name the files, and for an image the flags that may help."""
    try:
        yield
    except Error as error:
        if isinstance(error, ShapeError) and sample.has_image:
            error.args = (f"{error}. Does the model need another --size or --channel-order?",)
        blame(error, sample.title)
        raise


def _shown_results(model: Model, samples: Samples, options: Namespace) -> Iterator[list[Data]]:
    labels = _read_labels(options.labels) if options.labels else None
    for sample in samples:
        results = call(model, sample)
        # Beside boxes, a column has a detector's ids or scores for each, and ranks no classes.
        columns = {(*y.shape[:2], 1) for y in results if y.shape[2:] == (4,)}
        widths = [y.shape[1] for y in results if holds_scores(y) and y.shape not in columns]
        if labels is not None and len(labels) not in widths:
            raise ParameterError(
                f"{options.labels} has {counted(len(labels), 'label')}, but the outputs' shapes "
                f"are {listed(y.shape for y in results)}. It needs a line for each class"
            )
        show(sample.title)
        for name, y in zip(model.outputs, results):
            show(f"  {name}: {y.dtype} {shape_text(y.shape)}{_summary(y)}")
            if holds_scores(y) and y.shape not in columns:
                _show_best(y.reshape(y.shape[:2]), options.top, labels)
        yield results


def holds_scores(y: Data) -> bool:
    """Bytes may be quantised scores, but wider integers are indices."""
    is_real = dtypes.is_floating(y.dtype) or y.dtype in (np.int8, np.uint8)
    return is_real and y.ndim >= 2 and y.shape[1] > 1 and y.size == y.shape[0] * y.shape[1] > 0


def _summary(y: Data) -> str:
    if y.size <= 1:
        return f", value {y.item():.6g}" if y.size else ""
    with np.errstate(all="ignore"):
        return f", min {y.min():.6g}, mean {y.mean(dtype=float):.6g}, max {y.max():.6g}"


def _show_best(scores: Data, top: int | None, labels: list[str] | None) -> None:
    """A long batch is shown whole only if `top` is given."""
    names = labels if labels and len(labels) == scores.shape[1] else None
    rows = scores.astype(float) if top else scores[:_MOST_ROWS].astype(float)
    for number, row in enumerate(rows):
        if len(scores) > 1:
            print(f"    row {number}")
        for best in np.argsort(-row, kind="stable")[: top or _DEFAULT_TOP]:
            show(f"    {best:>6}  {row[best]:<11.6g}  {names[best] if names else ''}".rstrip())
    if len(rows) < len(scores):
        print(f"    and {len(scores) - len(rows)} more rows, which --top shows")


def _read_labels(path: Path) -> list[str]:
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ParameterError(
            f"{path}: its encoding is not {error.encoding.upper()} (see byte {error.start}); "
            "save the labels as UTF-8"
        ) from None
    # `splitlines` would also break a label at a control character.
    return [line.strip() for line in io.StringIO(text.rstrip(), newline=None)]


def _joined(names: list[str], results: list[list[Data]]) -> dict[str, Data]:
    """Each output as one batch, or as `name/0`, `name/1`, ... where the shapes do not allow it."""
    arrays = {}
    for name, parts in zip(names, zip(*results)):
        if len(parts) == 1:
            arrays[name] = parts[0]
        elif len({part.shape[1:] for part in parts}) == 1:
            arrays[name] = np.concatenate([np.atleast_1d(part) for part in parts])
        else:
            arrays |= {f"{name}/{number}": part for number, part in enumerate(parts)}
    return arrays


def _save_npz(path: Path, arrays: dict[str, Data]) -> None:
    """`np.savez` would change the file's suffix, and cannot take an array that is named "file"."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)

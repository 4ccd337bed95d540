"""Models and parameters from files. Each format's reader is imported when a file needs it."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from ._formats.files import InMemory, Kind, Source, kind_of, require_onnx_file
from ._formats.mxnet import checkpoint
from ._ir.op import Data
from ._model import Model
from ._native.collector import collector_paused
from ._native.errors import ParameterError
from ._native.on_demand import importing
from ._ops.custom import CustomOp, CustomOps

if TYPE_CHECKING:
    from onnx import ModelProto

    from ._formats.survey import Survey

PathLike: TypeAlias = str | os.PathLike[str]
Weights: TypeAlias = "Path | Mapping[str, Any] | None"

_PATH_AS_BYTES = re.compile(rb"[^\0-\x1f]{1,4096}")
"""An ONNX file starts with a control character, and few paths have one."""


@collector_paused()
def load(
    path: "PathLike | bytes | BinaryIO | ModelProto",
    params: PathLike | Mapping[str, Any] | None = None,
    *,
    outputs: str | Iterable[str] | None = None,
    precision: str = "float32",
    custom_ops: CustomOps | None = None,
) -> Model:
    """A Model from an ONNX file or an MXNet checkpoint: its symbol, its `.params` or its prefix.

    In place of its path, an ONNX model may be its bytes, a binary file or an `onnx.ModelProto`.
    `params` is a path or a dict of arrays; left out, it is the last epoch beside the symbol.
    `outputs` names inner values to return instead, and cuts off what follows them. `custom_ops`
    maps an operator's name to a function from its attributes to a `CustomOp`.
    """
    names, custom_ops = _output_names(outputs), _factories(custom_ops)
    weights = _weights(params)
    file: Source | None = _in_memory(path)
    if file is None:
        file, weights, is_onnx = _locate(path, weights)
        if not is_onnx:
            with importing():
                from ._formats.mxnet.reader import read

            return Model(read(file, weights, names, custom_ops), precision)
    with importing():
        from ._formats.onnx.reader import read as read_onnx

    return Model(read_onnx(file, _loaded(weights), names, custom_ops), precision)


def load_params(path: PathLike) -> dict[str, Data] | list[Data]:
    """An MXNet parameter file as dense NumPy arrays: a dict, or a list where it has no names.

    Names are as stored, with any `arg:` or `aux:`.
    """
    with importing():
        from ._formats.mxnet.params import read

    return read(_as_path("path", path))


def survey(path: PathLike, params: PathLike | None, outputs: list[str] | None) -> "Survey":
    file, weights, is_onnx = _locate(path, _weights(params))
    if is_onnx:
        with importing():
            from ._formats.onnx.reader import survey as survey_onnx

        return survey_onnx(file, outputs)
    with importing():
        from ._formats.mxnet.reader import survey as survey_mxnet

    return survey_mxnet(file, weights, outputs)


def _in_memory(source: Any) -> InMemory | None:
    """The ONNX file that `source` holds, or None if it can only be a path."""
    if isinstance(source, bytes) and _PATH_AS_BYTES.fullmatch(source):
        return None
    if isinstance(source, bytes | bytearray | memoryview):
        contents = bytes(source)
    elif hasattr(source, "SerializeToString"):
        contents = source.SerializeToString()
    elif isinstance(source, os.PathLike) or not hasattr(source, "read"):
        return None
    elif isinstance(source.read(0), bytes):
        contents = source.read()
    else:
        raise ParameterError(f"path={source!r:.60} is open as text; open it in mode 'rb'")
    require_onnx_file(file := InMemory(contents))
    return file


def _weights(params: object) -> Weights:
    weights = (
        params if params is None or isinstance(params, Mapping) else _as_path("params", params)
    )
    if isinstance(weights, Mapping) and not all(isinstance(name, str) for name in weights):
        raise ParameterError("params has a key that is not a string, expected names of arrays")
    return weights


def _locate(path: object, weights: Weights) -> tuple[Path, Weights, bool]:
    """The file that holds the graph, its parameters if they are known, and whether it is ONNX."""
    file = checkpoint.file_meant_by(_as_path("path", path))
    if (kind := kind_of(file)) in (Kind.PARAMS, Kind.ARCHIVE):
        with importing():
            from ._formats.mxnet.params import contents

        with contents(file):  # its own faults say more than a missing symbol would
            pass
        return checkpoint.symbol_beside(file), file if weights is None else weights, False
    return file, weights, kind is Kind.ONNX


def _loaded(params: Weights) -> Mapping[str, Any] | None:
    if params is None or isinstance(params, Mapping):
        return params
    with importing():
        from ._formats.mxnet.params import named_contents

    with named_contents(params) as arrays:
        return {name: stored.read() for name, stored in arrays.items()}


def _as_path(name: str, value: object) -> Path:
    if not isinstance(value, str | bytes | os.PathLike) or "\0" in os.fsdecode(value):
        raise ParameterError(f"{name}={value!r:.60}, expected the path of a file")
    return Path(os.fsdecode(value))


def _output_names(outputs: object) -> list[str] | None:
    if outputs is None:
        return None
    names: list[Any] = [outputs]
    if isinstance(outputs, Iterable) and not isinstance(outputs, str):
        names = list(outputs)
    if not names or not all(isinstance(name, str) for name in names):
        raise ParameterError(f"outputs={outputs!r:.60}, expected one name or a list of them")
    return names


def _factories(custom_ops: object) -> CustomOps:
    if custom_ops is None:
        return {}
    if not isinstance(custom_ops, Mapping) or not all(
        callable(make) and not isinstance(make, CustomOp) for make in custom_ops.values()
    ):
        raise ParameterError(
            f"custom_ops={custom_ops!r:.60}, expected a dict of functions, "
            "each from a node's attributes to a CustomOp"
        )
    return custom_ops

"""Puts an ONNX model on disk, whole or not at all."""

import itertools
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto, checker, helper, numpy_helper, shape_inference

from ..._ir.op import Data
from ..._native.errors import UnsupportedError

LARGEST_MESSAGE = 2**31 - 2**24
"""Protobuf's limit, less room for the tensors' headers."""
_SMALLEST_EXTERNAL = 1024  # shape inference must be able to read the small ones
_ALIGNMENT = 4096


def write(
    model: ModelProto, arrays: Mapping[str, Data], path: Path, *, checks: bool = True
) -> None:
    """Adds `arrays` to the model as its initializers."""
    is_large = model.ByteSize() + sum(a.nbytes for a in arrays.values()) > LARGEST_MESSAGE
    external = {n: a for n, a in arrays.items() if is_large and a.nbytes >= _SMALLEST_EXTERNAL}
    model.graph.initializer.extend(
        numpy_helper.from_array(a, name) for name, a in arrays.items() if name not in external
    )
    target = path.resolve()
    draft = target.with_name(f".mxdnn-{secrets.token_hex(8)}.onnx")
    try:
        with ExitStack() as undo:
            if external:
                with _created(_free_data_path(target), undo) as file:
                    model.graph.initializer.extend(
                        _appended(file, *item) for item in external.items()
                    )
            with _created(draft, undo) as file:
                file.write(model.SerializeToString())
            if checks:
                _check(draft if external else model)
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
            undo.pop_all()
    except OSError as error:
        if error.filename == str(draft):
            raise type(error)(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def _created(path: Path, undo: ExitStack) -> Iterator[BinaryIO]:
    with path.open("xb") as file:
        undo.callback(path.unlink, missing_ok=True)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _free_data_path(path: Path) -> Path:
    """The model that is being replaced needs its own data until the last moment."""
    suffixes = itertools.chain([""], (f".{number}" for number in itertools.count(1)))
    paths = (path.with_name(f"{path.name}{suffix}.data") for suffix in suffixes)
    return next(candidate for candidate in paths if not os.path.lexists(candidate))


def _appended(file: BinaryIO, name: str, array: Data) -> TensorProto:
    file.write(bytes(-file.tell() % _ALIGNMENT))
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor = TensorProto(name=name, dims=array.shape, data_type=kind)
    tensor.data_location = TensorProto.EXTERNAL
    where = {"location": Path(file.name).name, "offset": file.tell(), "length": array.nbytes}
    for key, value in where.items():
        tensor.external_data.add(key=key, value=str(value))
    file.write(array.ravel().view("uint8").data)
    return tensor


def _check(model: ModelProto | Path) -> None:
    """What fails here is a type that an ONNX operator does not take, such as int8 for MatMul."""
    try:
        checker.check_model(model, full_check=True)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        raise UnsupportedError(f"ONNX cannot express this model: {str(error).strip()}") from None

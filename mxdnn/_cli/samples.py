"""The files on a command line, as inputs for one call of the model after another."""

import os
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from .._ir.op import Data
from .._native.errors import ParameterError, printable
from .._runtime.network import Port
from . import images
from .console import note
from .models import with_shapes

_ARRAY_SUFFIXES = ".npy", ".npz"
_NPY, _NPZ = b"\x93NUMPY", b"PK"
_DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


class Sample(NamedTuple):
    title: str
    arrays: dict[str, Data]
    has_image: bool


class Samples:
    """Files are read one at a time, and afresh for each pass."""

    def __init__(self, ports: Sequence[Port], options: Namespace) -> None:
        self._options = options
        self._ports = {port.name: port for port in with_shapes(ports, options)}
        self._files = [file for argument in options.inputs for file in self._expand(argument)]
        self.files_read = 0
        flags = [flag for flag in images.FLAGS if getattr(options, flag)]
        if flags and not any(map(_is_image, self.paths)):
            flag = flags[0].replace("_", "-")
            raise ParameterError(f"--{flag} is for images; arrays go to the model as they are")

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self._files]

    def _expand(self, argument: str) -> list[tuple[str | None, Path]]:
        name, _, rest = argument.partition("=")
        chosen, path = (
            (name, Path(rest)) if rest and name in self._ports else (None, Path(argument))
        )
        if not path.exists():
            hint = f", and the model's inputs are {[*self._ports]}" if rest and not chosen else ""
            raise ParameterError(f"{path}: there is no such file{hint}")
        if not path.is_dir():
            return [(chosen, path)]
        if not (files := _inputs_in(path)):
            raise ParameterError(f"{path}: the folder has no images, .npy files or .npz files")
        return [(chosen, file) for file in files]

    def __iter__(self) -> Iterator[Sample]:
        arrays: dict[str, Data] = {}
        paths: list[Path] = []
        for self.files_read, (name, path) in enumerate(self._files, 1):  # noqa: B020
            vacant = [other for other in self._ports if other not in arrays]
            if not vacant:
                raise ParameterError("the model has no inputs")
            read = self._read(path, self._ports[name or vacant[0]])
            if twice := sorted(read.keys() & arrays.keys()):
                raise ParameterError(f"{path}: input {twice[0]!r} is given again before {vacant}")
            arrays |= read
            paths.append(path)
            if len(arrays) == len(self._ports):
                yield Sample(" ".join(map(str, paths)), arrays, any(map(_is_image, paths)))
                arrays, paths = {}, []
        if arrays:
            lacking = [name for name in self._ports if name not in arrays]
            raise ParameterError(f"no file is given for {lacking}; the inputs are {[*self._ports]}")

    def _read(self, path: Path, port: Port) -> dict[str, Data]:
        if _is_image(path):
            return {port.name: images.read_image(path, port, self._options)}
        stored = _load(path)
        # A prefix such as in `in/data` is allowed, so that one file can hold outputs too.
        arrays = {
            name: array
            for key, array in stored.items()
            if (name := key if key in self._ports else key.removeprefix("in/")) in self._ports
        }
        if not arrays and len(stored) != 1:
            raise ParameterError(f"{path} holds {[*stored]}, but the inputs are {[*self._ports]}")
        arrays = arrays or {port.name: next(iter(stored.values()))}
        return {name: _batched(array, self._ports[name]) for name, array in arrays.items()}


def _inputs_in(folder: Path) -> list[Path]:
    """Its arrays and images. It names what else it finds, except for what is hidden."""
    files, skipped, unreadable = list[Path](), list[Path](), list[OSError]()
    for parent, folders, names in os.walk(folder, onerror=unreadable.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        skipped += filter(Path.is_symlink, (Path(parent, name) for name in folders))
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            is_input = file.suffix.lower() in (*_ARRAY_SUFFIXES, *images.SUFFIXES)
            (files if is_input and file.is_file() else skipped).append(file)
    for file in sorted([*skipped, *(Path(error.filename) for error in unreadable)]):
        note(f"skipping {printable(str(file))}")
    return sorted(files)


def _is_image(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix not in _ARRAY_SUFFIXES and not file.read(6).startswith((_NPY, _NPZ))


def _load(path: Path) -> dict[str, Data]:
    with path.open("rb") as file:
        if not file.peek().startswith((_NPY, _NPZ)):
            raise ParameterError(f"{path}: it is not in NumPy's format")
        try:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except _DAMAGE as error:
            raise ParameterError(f"{path}: the arrays cannot be read ({error})") from None


def _batched(array: Data, port: Port) -> Data:
    lacks_batch = port.shape is not None and np.ndim(array) == len(port.shape) - 1
    return np.expand_dims(array, 0) if lacks_batch else array

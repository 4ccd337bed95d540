"""The files and values on a command line, as inputs for one call of the model after another."""

import os
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import NamedTuple

import numpy as np

from .._ir.op import Data
from .._model import Model
from .._native.errors import ParameterError, listed, printable
from .._runtime.network import Port
from . import images
from .console import note
from .made_up import MadeUp, parse_values
from .models import shape_text, with_shapes

_ARRAY_SUFFIXES = ".npy", ".npz"
_NPY, _NPZ = b"\x93NUMPY", b"PK"
_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, TokenError, MemoryError),
    *(zipfile.BadZipFile, zlib.error, RuntimeError),  # the last for an encrypted archive
)


class Sample(NamedTuple):
    title: str
    arrays: dict[str, Data]
    has_image: bool
    from_files: tuple[str, ...]
    """The inputs that were read, and not made up."""

    @property
    def description(self) -> str:
        return ", ".join(f"{name} {shape_text(x.shape)}" for name, x in self.arrays.items())


class Samples:
    """Files are read one at a time, and afresh for each pass. A value holds for every call."""

    def __init__(self, model: Model, options: Namespace, *, makes_up: bool = False) -> None:
        """With `makes_up`, an input that is not given is random, and otherwise an error."""
        self._options, self._makes_up = options, makes_up
        self._ports = {port.name: port for port in with_shapes(model._network.inputs, options)}
        self._names = listed(self._ports)
        self._values: dict[str, Data] = {}
        self._files: list[tuple[str | None, Path]] = []
        for argument in options.inputs:
            self._add(argument)
        self._made_up = MadeUp(model, [*self._ports.values()], self._values)
        self.files_read = self.count = 0
        """How far the latest pass has come, in files and in samples."""
        flags = [flag for flag in images.FLAGS if getattr(options, flag)]
        if flags and not any(map(_is_image, self.paths)):
            flag = flags[0].replace("_", "-")
            raise ParameterError(f"--{flag} is for images; arrays go to the model as they are")
        images.warn_of_a_scaled_mean(options)

    @property
    def paths(self) -> list[Path]:
        return [path for _, path in self._files]

    def first(self) -> Sample:
        return next(self._samples())

    def __iter__(self) -> Iterator[Sample]:
        for self.count, sample in enumerate(self._samples(), 1):  # noqa: B020
            yield sample

    def _add(self, argument: str) -> None:
        name, _, rest = argument.partition("=")
        chosen, path = (
            (name, Path(rest)) if rest and name in self._ports else (None, Path(argument))
        )
        if os.path.isdir(path):  # noqa: PTH112, as a long list of values is too long for a Path
            if not (files := _inputs_in(path)):
                raise ParameterError(f"{path}: the folder has no images, .npy files or .npz files")
            self._files += [(chosen, file) for file in files]
        elif os.path.exists(path):  # noqa: PTH110
            if not path.is_file():
                raise ParameterError(
                    f"{path}: a pipe or a device cannot be an input; save it first"
                )
            self._files.append((chosen, path))
        elif chosen and (values := parse_values(rest, self._ports[chosen])) is not None:
            if chosen in self._values:
                raise ParameterError(f"input {chosen!r} is given two values")
            self._values[chosen] = values
        else:
            hint = "it is not numbers" if chosen else f"the model's inputs are {self._names}"
            raise ParameterError(f"{path}: there is no such file{f', and {hint}' if rest else ''}")

    def _samples(self) -> Iterator[Sample]:
        wanted = [name for name in self._ports if name not in self._values]
        arrays: dict[str, Data] = {}
        paths: list[Path] = []
        for self.files_read, (name, path) in enumerate(self._files, 1):  # noqa: B020
            vacant = [other for other in wanted if other not in arrays]
            if not vacant or name in self._values:
                raise ParameterError(f"{path}: no input is left for it among {self._names}")
            read = self._read(path, self._ports[name or vacant[0]])
            if twice := sorted(read.keys() & arrays.keys()):
                raise ParameterError(
                    f"{path}: input {twice[0]!r} is given again before {listed(vacant)}"
                )
            arrays |= {key: array for key, array in read.items() if key in wanted}
            paths.append(path)
            if len(arrays) == len(wanted):
                yield self._completed(arrays, paths)
                arrays, paths = {}, []
        if paths or not self._files:
            if (lacking := [name for name in wanted if name not in arrays]) and not self._makes_up:
                raise ParameterError(
                    f"no file is given for {listed(lacking)}; the inputs are {self._names}. "
                    "NAME=VALUE fills one with a number"
                )
            yield self._completed(arrays, paths)

    def _completed(self, arrays: dict[str, Data], paths: list[Path]) -> Sample:
        unread = "the given values" if len(self._values) == len(self._ports) else "random inputs"
        title = " ".join(map(str, paths)) or unread
        whole = self._made_up.complete(arrays)
        return Sample(title, whole, any(map(_is_image, paths)), tuple(arrays))

    def _read(self, path: Path, port: Port) -> dict[str, Data]:
        if _is_image(path):
            return {port.name: images.read_image(path, port, self._options)}
        with path.open("rb") as file:
            if not file.peek().startswith((_NPY, _NPZ)):
                raise ParameterError(f"{path}: it is not in NumPy's format")
            try:
                arrays = _arrays_in(np.load(file, allow_pickle=False), self._ports, port.name)
            except _DAMAGE as error:
                raise ParameterError(f"{path}: the arrays cannot be read ({error})") from None
        return {name: _batched(x, self._ports[name]) for name, x in arrays.items()}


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


def _arrays_in(
    stored: Data | Mapping[str, Data], names: Collection[str], default: str
) -> dict[str, Data]:
    """Those of an archive that have an input's name, or else a lone one. No others are read."""
    if isinstance(stored, np.ndarray):
        return {default: stored}
    # A prefix such as in `in/data` is allowed, so that one file can hold outputs too.
    keys = {
        name: key
        for key in stored
        if (name := key if key in names else key.removeprefix("in/")) in names
    }
    if not keys and len(stored) != 1:
        raise ValueError(f"it holds {listed(stored)}, but the inputs are {listed(names)}")
    arrays = {name: stored[key] for name, key in (keys or {default: next(iter(stored))}).items()}
    if not all(isinstance(array, np.ndarray) for array in arrays.values()):
        raise ValueError("it is a zip archive, but not a .npz file")
    return arrays


def _batched(array: Data, port: Port) -> Data:
    lacks_batch = port.shape is not None and np.ndim(array) == len(port.shape) - 1
    return np.expand_dims(array, 0) if lacks_batch else array

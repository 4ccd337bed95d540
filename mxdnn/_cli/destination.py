"""Output files, which replace what is there only once they are complete."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._native.errors import ParameterError


@contextmanager
def staged(path: Path, suffixes: Sequence[str], sources: Iterable[Path]) -> Iterator[Path]:
    """A path of the same name in a scratch folder, whose files move into place on success."""
    if path.is_dir():
        raise ParameterError(f"{path} is a folder; name the file to write")
    if not path.parent.is_dir():
        raise ParameterError(f"{path}: there is no folder {path.parent}")
    if path.exists() and any(source.exists() and source.samefile(path) for source in sources):
        raise ParameterError(f"{path} is one of the files being read; write to another")
    # With the output's name left out, the next file on the command line would take its place.
    if path.exists() and path.suffix.lower() not in suffixes:
        raise ParameterError(f"{path} exists and is not a {suffixes[0]} file; write to another")
    with tempfile.TemporaryDirectory(prefix=".mxdnn-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.with_name(file.name))

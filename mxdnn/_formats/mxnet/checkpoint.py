"""Finds one file of a checkpoint, given the other or their common prefix."""

import re
from pathlib import Path

from ..._native.errors import ModelError
from ..files import reading

_SYMBOL_ENDING = re.compile(r"([-_.]symbol)?(\.json)?$", re.IGNORECASE)
_PARAMS_ENDING = r"(?:[-_](\d+))?\.(?:params|npz)"


def params_beside(symbol: Path) -> Path | None:
    """The last epoch of the symbol's prefix, or else the one parameter file of a lone symbol."""
    prefix = _SYMBOL_ENDING.sub("", symbol.name, count=1)
    pattern = re.compile(f"{re.escape(prefix)}(?:-symbol)?{_PARAMS_ENDING}")
    epochs = [
        (int(found[1] or -1), path.suffix == ".params", path)
        for path in _files(symbol.parent)
        # net_2.params belongs to net_2-symbol.json, if that exists, and is no epoch of net.
        if (found := pattern.fullmatch(path.name))
        and (path.stem == prefix or symbol_of_prefix(path.with_suffix("")) in (None, symbol))
    ]
    if epochs:
        return max(epochs)[-1]
    params = _files(symbol.parent, ".params")
    return params[0] if len(params) == 1 and _files(symbol.parent, ".json") == [symbol] else None


def symbol_beside(params: Path) -> Path:
    prefix = re.sub(f"{_PARAMS_ENDING}$", "", params.name)
    for name in (params.stem, prefix):
        if symbol := symbol_of_prefix(params.parent / name):
            return symbol
    if len(symbols := _files(params.parent, ".json")) == 1:
        return symbols[0]
    raise ModelError(
        f"{params}: it holds only parameters, and there is no {prefix}-symbol.json beside it; "
        "give the symbol's path, and this one as params"
    )


def symbol_of_prefix(prefix: Path) -> Path | None:
    candidates = (Path(f"{prefix}{ending}") for ending in ("-symbol.json", ".json"))
    return next(filter(Path.is_file, candidates), None)


def file_meant_by(path: Path) -> Path:
    """The path itself, unless it is a checkpoint's prefix or a folder with one symbol."""
    with reading(path):
        if path.is_file():
            return path
        if symbol := symbol_of_prefix(path):
            return symbol
        if not path.is_dir():
            raise ModelError(f"there is no such file, and no {path.name}-symbol.json")
        symbols = _files(path, "-symbol.json") or _files(path, ".json")
        if len(symbols) != 1:
            raise ModelError(f"it is a folder with {len(symbols)} symbols; name the model's file")
        return symbols[0]


def _files(folder: Path, ending: str = "") -> list[Path]:
    """Leaves out hidden files, such as the `._` companions that macOS adds to archives."""
    return sorted(path for path in folder.glob(f"*{ending}") if not path.name.startswith("."))

"""Finds the oneDNN that the importable mxdnn was built with. Run it to print the headers' path."""

import importlib
import re
from pathlib import Path

FETCHED = Path(__file__).resolve().parents[2] / "build/onednn"


def libraries() -> tuple[Path, Path]:
    """oneDNN and its OpenMP runtime, as the loader found them."""
    importlib.import_module("mxdnn._native.runtime")
    maps = Path("/proc/self/maps").read_text()
    mapped = [Path(name) for name in re.findall(r" (/.*)$", maps, re.MULTILINE)]

    def find(pattern: str) -> Path:
        return next(path for path in mapped if re.fullmatch(pattern, path.name))

    return find(r"lib(mxdnn_)?dnnl\.so.*"), find(r"libgomp\.so.*")


def headers() -> Path:
    """An installed oneDNN has them in its prefix. A bundled one left them in the build folder."""
    dnnl, _ = libraries()
    return (dnnl.parents[1] if dnnl.name.startswith("libdnnl") else FETCHED) / "include"


if __name__ == "__main__":
    print(headers())

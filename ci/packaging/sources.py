"""How csrc/ is compiled, for the build and for the tests.

A file named *.simd.c is compiled once for each instruction set: see csrc/core/vectors.h.
"""

import platform
from collections.abc import Iterator
from pathlib import Path

_VARIANTS = {"portable": []}
if platform.machine() == "x86_64":
    _VARIANTS["avx2"] = ["-DMX_BUILDS_AVX2", "-mavx2", "-mfma"]
    _VARIANTS["avx512"] = ["-DMX_BUILDS_AVX512", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"]


def compilations(folder: Path) -> Iterator[tuple[Path, str, list[str]]]:
    """Each source, with the name of a variant and its flags."""
    for source in sorted(folder.rglob("*.c")):
        for variant in _VARIANTS if source.name.endswith(".simd.c") else ["portable"]:
            yield source, variant, _VARIANTS[variant]

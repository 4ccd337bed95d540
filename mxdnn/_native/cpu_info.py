"""What this CPU can do and how large its caches are, for those that choose kernels."""

from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple, Self

from . import runtime

_USUAL_CACHES = {1: 32 << 10, 2: 1 << 20, 3: 8 << 20}


class CpuInfo(NamedTuple):
    isa: str
    """oneDNN's name for the instructions that it may use. It is for people: test the others."""
    kernel_variant: Literal["portable", "avx2", "avx512"]
    """Which build of mxdnn's own kernels runs."""
    vector_bytes: int
    int8_products_saturate: bool
    """Whether pairs of int8 products are summed in 16 bits, for want of a dot product."""
    multiplies_bfloat16: bool
    has_matrix_unit: bool
    """Whether int8 and bfloat16 have instructions for whole matrices, which only oneDNN uses."""
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int
    pairing_is_faster: bool
    """Whether it has the registers for paired.h, and adders that work beside its multipliers."""

    @classmethod
    def of(
        cls, isa: str, l1_bytes: int, l2_bytes: int, l3_bytes: int, *, is_amd: bool = False
    ) -> Self:
        has_avx512, has_avx2 = isa.startswith(("avx512_core", "avx10")), isa.startswith("avx2")
        has_bfloat16 = any(mark in isa for mark in ("bf16", "fp16", "amx", "avx10"))
        return cls(
            isa,
            kernel_variant="avx512" if has_avx512 else "avx2" if has_avx2 else "portable",
            vector_bytes=64 if has_avx512 else 32 if has_avx2 else 16,
            int8_products_saturate=not has_bfloat16 and "vnni" not in isa,
            multiplies_bfloat16=has_bfloat16,
            has_matrix_unit="amx" in isa,
            l1_bytes=l1_bytes,
            l2_bytes=l2_bytes,
            l3_bytes=l3_bytes,
            pairing_is_faster=is_amd and has_avx512,
        )

    @property
    def lanes(self) -> int:
        """The floats in a vector."""
        return self.vector_bytes // 4

    @property
    def instructions(self) -> int:
        """`kernel_variant` as an mx_instructions."""
        return ("portable", "avx2", "avx512").index(self.kernel_variant)

    @property
    def int16_is_faster(self) -> bool:
        """Without VNNI a product takes two instructions, which only AVX2 runs side by side."""
        return self.vector_bytes == 32 or (
            self.vector_bytes == 64 and not self.int8_products_saturate
        )

    def share_of_l1(self, fraction: float) -> int:
        """In bytes, to the nearest thousand."""
        return int(round(self.l1_bytes * fraction, -3))

    def share_of_l2(self, fraction: float) -> int:
        """In bytes, to the nearest thousand."""
        return int(round(self.l2_bytes * fraction, -3))


def cache_sizes(folder: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> list[int]:
    """The data caches of levels 1 to 3, in bytes.

    Linux's figures for the first core come before sysconf's, which are those of whichever core the
    process started on: where cores differ, two runs could then choose different kernels.
    """
    sizes = {level: runtime.cache_bytes(level) or size for level, size in _USUAL_CACHES.items()}
    for cache in folder.glob("index*"):
        with suppress(OSError, ValueError):
            kind, level, size = ((cache / name).read_text() for name in ("type", "level", "size"))
            if kind != "Instruction\n" and (kibibytes := int(size.removesuffix("K\n"))):
                sizes[int(level)] = kibibytes << 10
    return [sizes[level] for level in _USUAL_CACHES]


# Asking oneDNN, and not the CPU, makes ONEDNN_MAX_CPU_ISA hold for our own kernels too.
CPU = CpuInfo.of(runtime.effective_isa(), *cache_sizes(), is_amd=runtime.is_amd())

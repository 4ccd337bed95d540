"""What is known of the CPU."""

import pytest

from mxdnn._native import runtime
from mxdnn._native.cpu_info import CpuInfo, cache_sizes


@pytest.mark.parametrize(
    ("isa", "variant", "vector_bytes", "instructions"),
    [
        ("default", "portable", 16, ""),
        ("sse41", "portable", 16, ""),
        ("avx", "portable", 16, ""),
        ("avx2", "avx2", 32, ""),
        ("avx2_vnni", "avx2", 32, "vnni"),
        ("avx2_vnni_2", "avx2", 32, "vnni"),
        ("avx512_core", "avx512", 64, ""),
        ("avx512_core_vnni", "avx512", 64, "vnni"),
        ("avx512_core_bf16", "avx512", 64, "vnni bf16"),
        ("avx512_core_fp16", "avx512", 64, "vnni bf16"),
        ("avx512_core_amx", "avx512", 64, "vnni bf16 amx"),
        ("avx10_1_512", "avx512", 64, "vnni bf16"),
        ("avx10_1_512_amx_fp16", "avx512", 64, "vnni bf16 amx"),
        ("avx10_2", "avx512", 64, "vnni bf16"),
    ],
)
def test_capabilities(isa, variant, vector_bytes, instructions):
    cpu = CpuInfo.of(isa, 1, 2, 3)
    assert (cpu.kernel_variant, cpu.vector_bytes) == (variant, vector_bytes)
    assert cpu.int8_products_saturate == ("vnni" not in instructions)
    assert cpu.multiplies_bfloat16 == ("bf16" in instructions)
    assert cpu.has_matrix_unit == ("amx" in instructions)
    assert not cpu.pairing_is_faster
    assert CpuInfo.of(isa, 1, 2, 3, is_amd=True).pairing_is_faster == (variant == "avx512")


def test_caches_come_from_linux_then_sysconf_then_the_defaults(tmp_path, monkeypatch):
    caches = [("Data", 1, "48K"), ("Instruction", 1, "64K"), ("Unified", 2, "0K"), ("Unified", 3)]
    for number, cache in enumerate(caches):
        (folder := tmp_path / f"index{number}").mkdir()
        for name, value in zip(("type", "level", "size"), cache):
            (folder / name).write_text(f"{value}\n")
    monkeypatch.setattr(runtime, "cache_bytes", {1: 16 << 10, 2: 256 << 10, 3: 0}.get)
    assert cache_sizes(tmp_path) == [48 << 10, 256 << 10, 8 << 20]
    assert cache_sizes(tmp_path / "missing") == [16 << 10, 256 << 10, 8 << 20]


def test_shares_follow_the_caches():
    cpu = CpuInfo.of("avx2", 48 << 10, 2 << 20, 30 << 20)
    assert (cpu.share_of_l1(0.5), cpu.share_of_l2(0.25)) == (25_000, 524_000)

"""Finds a oneDNN to build against, or fetches conda-forge's and bundles it into the package."""

import asyncio
import os
import platform
import re
import shutil
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

SPEC = "onednn ==3.13.4 omp_*"
OLDEST_VERSION = (3, 13)
OLDEST_GLIBC = (2, 28)

PRIVATE_DNNL = "libmxdnn_dnnl.so.3"
SHIM = "libmxdnn_cxxabi.so"
# Under its usual name the process gets one pool of threads. Under a private one, taking turns
# with PyTorch is 16 times slower, and threadpoolctl cannot find it.
OPENMP = "libgomp.so.1"


class BuildError(Exception):
    """Something that the build needs is missing."""


@dataclass(frozen=True)
class Linkage:
    """What the compiler and linker need to use one oneDNN."""

    include: Path
    libraries: tuple[Path | str, ...]
    rpath: str


def installed(environ: Mapping[str, str], python_prefix: Path) -> Linkage | None:
    """The oneDNN that `DNNL_ROOT` names, or else a conda environment's own, if it will do."""
    if root := environ.get("DNNL_ROOT"):
        try:
            return _inspect(Path(root).resolve())
        except BuildError as error:
            raise BuildError(f"DNNL_ROOT={root} cannot be used: {error}") from None
    if (python_prefix / "conda-meta").is_dir() and (python_prefix / "include/dnnl.h").exists():
        try:
            return _inspect(python_prefix)
        except BuildError as error:
            print(f"mxdnn: bundling oneDNN, as this environment's cannot be used: {error}")
    return None


def _inspect(prefix: Path) -> Linkage:
    places = "lib", "lib64", "lib/*-linux-*"
    found = [library for place in places for library in prefix.glob(f"{place}/libdnnl.so")]
    if not found:
        raise BuildError("it lacks lib/libdnnl.so")
    library, macros = found[0], {}
    for header in "include/oneapi/dnnl/dnnl_version.h", "include/oneapi/dnnl/dnnl_config.h":
        if not (prefix / header).exists():
            raise BuildError(f"it lacks {header}")
        macros.update(re.findall(r"#define (DNNL_\w+) +(\w+)", (prefix / header).read_text()))
    version = int(macros["DNNL_VERSION_MAJOR"]), int(macros["DNNL_VERSION_MINOR"])
    if version < OLDEST_VERSION or version[0] != OLDEST_VERSION[0]:
        needed = f"{_dotted(OLDEST_VERSION)} or a later {OLDEST_VERSION[0]}.x"
        raise BuildError(f"it is oneDNN {_dotted(version)}, and mxdnn needs {needed}")
    if (runtime := macros["DNNL_CPU_THREADING_RUNTIME"]) != "DNNL_RUNTIME_OMP":
        raise BuildError(f"it is built for {runtime}, and mxdnn needs the OpenMP build")
    openmp = library.with_name(OPENMP)
    libraries = library, openmp if openmp.exists() else f"-l:{OPENMP}"
    return Linkage(prefix / "include", libraries, str(library.parent))


def require_platform(system: str, machine: str, libc: tuple[str, str]) -> None:
    """Refuses a platform for which no oneDNN can be bundled."""
    name, version = libc
    if system != "Linux":
        raise BuildError(f"mxdnn builds on Linux only, and this is {system}")
    way_out = "Install oneDNN with OpenMP, and set DNNL_ROOT to its prefix."
    if machine != "x86_64":
        raise BuildError(f"oneDNN is bundled for x86_64 only, and this is {machine}. {way_out}")
    if name != "glibc" or tuple(map(int, version.split(".")[:2])) < OLDEST_GLIBC:
        found = f"{name} {version}" if name else "another C library"
        raise BuildError(
            f"the bundled oneDNN needs glibc {_dotted(OLDEST_GLIBC)} or later, "
            f"and this system has {found}. {way_out}"
        )


def provide(downloads: Path, package: Path, compiler: Sequence[str]) -> Linkage:
    """A oneDNN for the extension modules in `package`, bundled beside them if none is installed."""
    bundled = package / "lib"
    shutil.rmtree(bundled, ignore_errors=True)
    if shutil.which(compiler[0]) is None:
        raise BuildError(f"mxdnn needs a C compiler, and {compiler[0]!r} was not found")
    if sys.platform == "linux" and (linkage := installed(os.environ, Path(sys.prefix))):
        return linkage
    require_platform(platform.system(), platform.machine(), platform.libc_ver())
    _fetch(downloads)
    _bundle(downloads, bundled, compiler)
    return Linkage(downloads / "include", (bundled / PRIVATE_DNNL, bundled / OPENMP), "$ORIGIN/lib")


def _fetch(prefix: Path) -> None:
    import rattler

    async def install() -> None:
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [SPEC], virtual_packages=virtual)
        await rattler.install(records, prefix, cache_dir=prefix / "pkgs", show_progress=False)

    stamp = prefix / "fetched"
    if stamp.exists() and stamp.read_text() == SPEC:
        return
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        asyncio.run(install())
    except Exception as error:
        raise BuildError(
            f"could not fetch {SPEC!r} from conda-forge: {error}\n"
            "To build offline, set DNNL_ROOT to the prefix of an installed oneDNN."
        ) from error
    stamp.write_text(SPEC)


def _bundle(prefix: Path, target: Path, compiler: Sequence[str]) -> None:
    target.mkdir(parents=True)
    dnnl, openmp = target / PRIVATE_DNNL, target / OPENMP
    # strip writes copies, which matters: the fetched files are hard links into a cache.
    _run("strip", "-o", dnnl, prefix / "lib/libdnnl.so")
    _run("strip", "-o", openmp, prefix / "lib" / OPENMP)

    # A private libstdc++ would crash beside SciPy or PyTorch, as the two copies share their
    # GNU_UNIQUE locale symbols. So use the system's, and supply the one symbol it may lack.
    source = Path(__file__).with_name("call_terminate.c")
    flags = "-shared", "-fPIC", "-fexceptions", f"-Wl,-soname,{SHIM}"
    _run(*compiler, *flags, source, "-l:libstdc++.so.6", "-o", target / SHIM)
    _run("patchelf", "--clear-symbol-version", "__cxa_call_terminate", dnnl)
    _run("patchelf", "--add-needed", SHIM, dnnl)
    _run("patchelf", "--set-soname", PRIVATE_DNNL, dnnl)
    _run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", dnnl)
    replace_needed_version(dnnl, "CXXABI_1.3.15", "CXXABI_1.3")
    _run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", dnnl, hint=_OLD_CXX)

    licences = next(prefix.glob("pkgs/onednn-*/info/licenses"))
    shutil.copytree(licences, target / "licenses/onednn")
    shutil.copytree(
        next(prefix.glob("pkgs/libgomp-*/share/licenses/*")), target / "licenses/libgomp"
    )
    shutil.copy(Path(__file__).with_name("libgomp.NOTICE"), target / "licenses/libgomp/NOTICE")
    if (gpl := Path("/usr/share/common-licenses/GPL-3")).exists():
        shutil.copy(gpl, target / "licenses/libgomp/COPYING3")


_OLD_CXX = "The bundled oneDNN needs the libstdc++ of GCC 11 or later."


def replace_needed_version(library: Path, old: str, new: str) -> None:
    """Makes `library` ask for symbol version `new`, which it needs already, in place of `old`."""
    from elftools.elf.elffile import ELFFile

    with library.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".gnu.version_r")
        needs = {need.name: need.entry for _, group in section.iter_versions() for need in group}

        def entry(name: str) -> bytes:  # an Elf64_Vernaux up to its link to the next
            flags, index = needs[old]["vna_flags"], needs[old]["vna_other"]
            return struct.pack(
                "<IHHI", needs[name]["vna_hash"], flags, index, needs[name]["vna_name"]
            )

        position = section["sh_offset"] + section.data().index(entry(old))
        file.seek(position)
        file.write(entry(new))


def _run(*command: str | Path, hint: str = "") -> None:
    # pip puts build tools on PATH, but a bare `python setup.py` in a virtual environment does not.
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    if (program := shutil.which(command[0], path=path)) is None:
        raise BuildError(f"the build needs {command[0]}, which was not found")
    done = subprocess.run([program, *command[1:]], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BuildError(f"{' '.join(map(str, command))} failed:\n{done.stderr}{hint}")


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))

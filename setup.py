"""Builds the extension modules. Everything else is declared in pyproject.toml."""

import os
import runpy
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

onednn = runpy.run_path("ci/packaging/onednn.py")
sources = runpy.run_path("ci/packaging/sources.py")

NATIVE = Path("mxdnn/_native")
GENERATED = Path("build/cython")
C_FLAGS = ["-std=c11", "-O2", "-fvisibility=hidden", "-Wno-psabi"]
if "CFLAGS" not in os.environ:
    C_FLAGS.append("-g0")  # Python's own flags ask for debugging data, which is large and slow
CSRC_FLAGS = [*C_FLAGS, "-O3", "-ffp-contract=fast"]
if os.environ.get("_MXDNN_WERROR"):
    CSRC_FLAGS += ["-Wall", "-Wextra", "-Werror"]


def record(file: Path, *settings: object) -> Path:
    """Touches `file` if the settings differ from the last build's, so that it is not reused."""
    if not file.exists() or file.read_text() != repr(settings):
        file.write_text(repr(settings))
    return file


def declarations_changed() -> bool:
    """Cython does not follow relative cimports when it decides what is out of date."""
    newest = max(file.stat().st_mtime for file in NATIVE.glob("*.pxd"))
    return any(file.stat().st_mtime < newest for file in (GENERATED / NATIVE).glob("*.c"))


class BuildWithOneDNN(build_ext):
    def build_extensions(self) -> None:
        downloads, built = Path("build/onednn").resolve(), Path(self.build_lib, NATIVE)
        try:
            linkage = onednn["provide"](downloads, built, self.compiler.linker_exe)
        except onednn["BuildError"] as error:
            raise PlatformError(str(error)) from None

        includes = ["csrc", str(linkage.include), numpy.get_include()]
        self.parallel = self.parallel or os.cpu_count()
        # csrc/ has no globals, so each module can link its own copy of what it calls.
        objects = self.compile_csrc(includes)
        archive = Path(self.build_temp, "libcsrc.a")
        archive.unlink(missing_ok=True)  # or it would keep the objects of deleted sources
        self.compiler.create_static_lib(objects, "csrc", self.build_temp)
        # Python's own link flags may name folders of the machine that built it.
        self.compiler.linker_so = [flag for flag in self.compiler.linker_so if "-rpath" not in flag]
        settings = record(Path(self.build_temp, "settings"), linkage, self.compiler.compiler_so)
        for extension in self.extensions:
            extension.depends = [*extension.depends, str(settings)]
            extension.include_dirs += includes
            extension.extra_objects = [str(archive), *map(str, linkage.libraries)]
            extension.extra_link_args = [f"-Wl,-rpath,{linkage.rpath}", "-Wl,--disable-new-dtags"]
        super().build_extensions()

    def compile_csrc(self, includes: list[str]) -> list[str]:
        def compile_one(source: Path, variant: str, flags: list[str]) -> str:
            folder, flags = str(Path(self.build_temp, variant)), [*CSRC_FLAGS, *flags]
            return self.compiler.compile([str(source)], folder, None, includes, 0, None, flags)[0]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(compile_one, *zip(*sources["compilations"](Path("csrc")))))

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        if (bundled := Path(self.build_lib, NATIVE, "lib")).exists():
            self.copy_tree(str(bundled), str(NATIVE / "lib"))
        else:
            shutil.rmtree(NATIVE / "lib", ignore_errors=True)


modules = Extension(
    "*",
    [f"{NATIVE}/*.pyx"],
    depends=sorted(map(str, Path("csrc").rglob("*.[ch]"))),
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    extra_compile_args=C_FLAGS,
    libraries=["m"],
)

if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        cmdclass={"build_ext": BuildWithOneDNN},
        ext_modules=cythonize(
            modules,
            build_dir=str(GENERATED),
            nthreads=os.cpu_count(),
            force=declarations_changed(),
            compiler_directives={"language_level": 3, "auto_pickle": False},
        ),
    )

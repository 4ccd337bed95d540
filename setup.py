"""Builds the extension modules. Everything else is declared in pyproject.toml."""

import os
import runpy
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import PlatformError

onednn = runpy.run_path("ci/packaging/onednn.py")

NATIVE = Path("mxdnn/_native")
C_FLAGS = ["-std=c11", "-O2", "-g0", "-fvisibility=hidden"]


class BuildWithOneDNN(build_ext):
    def build_extensions(self) -> None:
        built = Path(self.build_lib, NATIVE)
        try:
            linkage = onednn["provide"](Path("build/onednn").resolve(), built, self.compiler.linker_exe)
        except onednn["BuildError"] as error:
            raise PlatformError(str(error)) from None

        includes = ["csrc", str(linkage.include), numpy.get_include()]
        # csrc/ has no globals, so each module can link its own copy of what it calls.
        objects = self.compiler.compile(
            sorted(map(str, Path("csrc").glob("*.c"))),
            output_dir=self.build_temp,
            include_dirs=includes,
            extra_postargs=[*C_FLAGS, "-O3"],
        )
        self.compiler.create_static_lib(objects, "csrc", self.build_temp)
        # Python's own link flags may name folders of the machine that built it.
        self.compiler.linker_so = [flag for flag in self.compiler.linker_so if "-rpath" not in flag]
        for extension in self.extensions:
            extension.include_dirs += includes
            extension.extra_objects = [f"{self.build_temp}/libcsrc.a", *map(str, linkage.libraries)]
            extension.extra_link_args = [f"-Wl,-rpath,{linkage.rpath}", "-Wl,--disable-new-dtags"]
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        if (bundled := Path(self.build_lib, NATIVE, "lib")).exists():
            self.copy_tree(str(bundled), str(NATIVE / "lib"))


modules = Extension(
    "*",
    [f"{NATIVE}/*.pyx"],
    depends=sorted(map(str, Path("csrc").glob("*.[ch]"))),
    define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    extra_compile_args=C_FLAGS,
)

setup(
    cmdclass={"build_ext": BuildWithOneDNN},
    ext_modules=cythonize(
        modules,
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "auto_pickle": False},
    ),
)

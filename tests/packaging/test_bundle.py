"""The libraries that the build put in the package."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import mxdnn

NATIVE = Path(mxdnn.__file__).parent / "_native"
bundled = pytest.mark.skipif(not (NATIVE / "lib").exists(), reason="oneDNN is not bundled")


@bundled
@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("onednn/LICENSE", "Apache License"),
        ("onednn/THIRD-PARTY-PROGRAMS", "Xbyak"),
        ("libgomp/RUNTIME.LIBRARY.EXCEPTION*", "GCC RUNTIME LIBRARY EXCEPTION"),
        ("libgomp/NOTICE", "GNU General Public License"),
    ],
)
def test_licences_are_shipped(pattern, words):
    (licence,) = NATIVE.glob(f"lib/licenses/{pattern}")
    assert words in licence.read_text(encoding="utf-8")


@bundled
def test_the_cpp_runtime_is_left_to_the_system():
    names = {library.name for library in NATIVE.glob("lib/*.so*")}
    assert names == {"libmxdnn_dnnl.so.3", "libmxdnn_cxxabi.so", "libgomp.so.1"}


@bundled
def test_libraries_are_sought_only_inside_the_package():
    folders = set()
    for library in NATIVE.rglob("*.so*"):
        with library.open("rb") as file:
            for tag in ELFFile(file).get_section_by_name(".dynamic").iter_tags():
                search = getattr(tag, "rpath", None) or getattr(tag, "runpath", "$ORIGIN")
                folders.update(map(Path, search.split(":")))
    assert folders == {Path("$ORIGIN"), Path("$ORIGIN/lib")}


def test_exceptions_unwind_inside_onednn():
    # oneDNN compiles this filter as a regular expression, and catches the error.
    environ = {**os.environ, "ONEDNN_VERBOSE": "all,filter=["}
    script = "import mxdnn; print(mxdnn.convolution(*[mxdnn.zeros((8, 8, 3, 3))] * 2).shape)"
    done = subprocess.run([sys.executable, "-c", script], env=environ, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"ill-formed" in done.stdout
    assert b"(8, 8, 1, 1)" in done.stdout

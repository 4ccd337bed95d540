"""The build's choice of a oneDNN, on made-up prefixes."""

import ctypes
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

onednn = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "ci/packaging/onednn.py"))


def make_prefix(prefix, version=(3, 13), runtime="OMP", lib="lib", conda=False):
    headers = prefix / "include/oneapi/dnnl"
    headers.mkdir(parents=True)
    (prefix / "include/dnnl.h").touch()
    (headers / "dnnl_version.h").write_text(
        "#define DNNL_VERSION_MAJOR {}\n#define DNNL_VERSION_MINOR {}\n".format(*version)
    )
    (headers / "dnnl_config.h").write_text(
        f"#define DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_{runtime}\n"
    )
    (prefix / lib).mkdir(parents=True)
    (prefix / lib / "libdnnl.so").touch()
    if conda:
        (prefix / "conda-meta").mkdir()
        (prefix / lib / "libgomp.so.1").touch()
    return prefix


@pytest.mark.parametrize("lib", ["lib", "lib64", "lib/x86_64-linux-gnu"])
def test_dnnl_root_is_used_with_the_systems_openmp(tmp_path, lib):
    root = make_prefix(tmp_path / "root", version=(3, 20), lib=lib)
    conda = make_prefix(tmp_path / "conda", conda=True)
    libraries = root / lib / "libdnnl.so", "-l:libgomp.so.1"
    expected = onednn.Linkage(root / "include", libraries, str(root / lib))
    assert onednn.installed({"DNNL_ROOT": str(root)}, conda) == expected


def test_a_conda_environment_supplies_both_libraries(tmp_path):
    linkage = onednn.installed({"DNNL_ROOT": ""}, make_prefix(tmp_path, conda=True))
    assert linkage.libraries == (tmp_path / "lib/libdnnl.so", tmp_path / "lib/libgomp.so.1")


def test_other_python_prefixes_are_not_searched(tmp_path):
    assert onednn.installed({}, make_prefix(tmp_path)) is None


UNFIT = [
    ({"version": (3, 9)}, "oneDNN 3.9, and mxdnn needs 3.13"),
    ({"version": (4, 0)}, "oneDNN 4.0, and mxdnn needs 3.13 or a later 3.x"),
    ({"runtime": "TBB"}, "DNNL_RUNTIME_TBB, and mxdnn needs the OpenMP build"),
    ({"lib": "elsewhere"}, "lacks lib/libdnnl.so"),
]


@pytest.mark.parametrize(("fault", "reason"), UNFIT)
def test_an_unfit_dnnl_root_is_refused(tmp_path, fault, reason):
    with pytest.raises(onednn.BuildError, match=f"DNNL_ROOT=.*{reason}"):
        onednn.installed({"DNNL_ROOT": str(make_prefix(tmp_path, **fault))}, tmp_path)


@pytest.mark.parametrize(("fault", "reason"), UNFIT)
def test_an_unfit_conda_onednn_is_passed_over(tmp_path, capsys, fault, reason):
    assert onednn.installed({}, make_prefix(tmp_path, conda=True, **fault)) is None
    assert reason in capsys.readouterr().out


@pytest.mark.parametrize("header", ["dnnl_version.h", "dnnl_config.h"])
def test_a_missing_header_is_named(tmp_path, header):
    (make_prefix(tmp_path) / "include/oneapi/dnnl" / header).unlink()
    with pytest.raises(onednn.BuildError, match=f"lacks .*{header}"):
        onednn.installed({"DNNL_ROOT": str(tmp_path)}, tmp_path)


@pytest.mark.parametrize(
    ("system", "machine", "libc", "reason"),
    [
        ("Darwin", "arm64", ("", ""), "Linux only, and this is Darwin"),
        ("Windows", "AMD64", ("", ""), "Linux only, and this is Windows"),
        ("Linux", "aarch64", ("glibc", "2.36"), "aarch64.*DNNL_ROOT"),
        ("Linux", "x86_64", ("glibc", "2.9"), "needs glibc 2.28.*has glibc 2.9.*DNNL_ROOT"),
        ("Linux", "x86_64", ("musl", "1"), "has musl 1"),
        ("Linux", "x86_64", ("", ""), "another C library"),
    ],
)
def test_unsupported_platforms_are_told_what_is_missing(system, machine, libc, reason):
    onednn.require_platform("Linux", "x86_64", ("glibc", "2.28"))
    with pytest.raises(onednn.BuildError, match=reason):
        onednn.require_platform(system, machine, libc)


def test_a_missing_compiler_is_named(tmp_path):
    with pytest.raises(onednn.BuildError, match="needs a C compiler, and 'no-such-cc'"):
        onednn.provide(tmp_path / "downloads", tmp_path, ["no-such-cc"])


def test_an_installed_onednn_replaces_an_earlier_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("DNNL_ROOT", str(make_prefix(tmp_path / "root")))
    (tmp_path / "package/lib").mkdir(parents=True)
    linkage = onednn.provide(tmp_path / "downloads", tmp_path / "package", [sys.executable])
    assert linkage.rpath == str(tmp_path / "root/lib")
    assert not (tmp_path / "package/lib").exists()
    assert not (tmp_path / "downloads").exists()


def test_a_failed_fetch_says_how_to_build_offline(tmp_path, monkeypatch):
    async def solve(*arguments, **keywords):
        raise ConnectionError("no route")

    rattler = SimpleNamespace(solve=solve, VirtualPackage=SimpleNamespace(detect=list))
    monkeypatch.setitem(sys.modules, "rattler", rattler)
    with pytest.raises(onednn.BuildError, match=r"no route\n.*DNNL_ROOT"):
        onednn._fetch(tmp_path)


def test_a_failing_or_missing_tool_is_reported():
    with pytest.raises(onednn.BuildError, match="failed:\nbroken\nadvice"):
        onednn._run(sys.executable, "-c", "raise SystemExit('broken')", hint="advice")
    with pytest.raises(onednn.BuildError, match="needs no-such-tool"):
        onednn._run("no-such-tool")


def test_a_library_loads_once_its_missing_symbol_version_is_replaced(tmp_path):
    def build(name, source, *flags):
        command = "cc", "-shared", "-fPIC", "-xc", "-", "-xnone", *flags, "-o", tmp_path / name
        subprocess.run(command, input=source, text=True, check=True)
        return tmp_path / name

    def build_runtime(versions):
        (tmp_path / "versions").write_text(versions)
        source = "int one(void) { return 1; } int two(void) { return 2; }"
        return build("runtime.so", source, f"-Wl,--version-script={tmp_path}/versions")

    source = "int one(void), two(void); int three(void) { return one() + two(); }"
    client = build("client.so", source, build_runtime("OLD { one; }; NEW { two; };"))
    build_runtime("OLD { one; two; };")
    with pytest.raises(OSError, match="NEW"):
        ctypes.CDLL(client)
    onednn.replace_needed_version(client, "NEW", "OLD")
    assert ctypes.CDLL(client).three() == 3

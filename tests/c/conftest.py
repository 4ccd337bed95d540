"""Makes a pytest item of each `TEST(name)` in this folder's test_*.c files."""

import fcntl
import os
import re
import runpy
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SANITIZERS = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
# Forced inlining has the sanitizers instrument every copy, which takes far longer.
NO_FORCED_INLINING = "-Dalways_inline="
FLAGS = "-std=c11", "-O1", "-g1", "-Wall", "-Wextra", "-Werror", NO_FORCED_INLINING, *SANITIZERS
SKIPPED = 77
BUILDER = pytest.StashKey()

# The programs bring their own sanitizer, whatever Python is running under.
ENVIRON = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
ENVIRON["ASAN_OPTIONS"] = "allocator_may_return_null=1"


def run(*command):
    return subprocess.run(command, env=ENVIRON, capture_output=True, text=True, timeout=300)


def require(done):
    if done.returncode == SKIPPED:
        pytest.skip(done.stderr)
    if done.returncode != 0:
        pytest.fail(f"{done.stdout}{done.stderr}exit status {done.returncode}", pytrace=False)


class Builder:
    """Compiles csrc/ once, and each test file once, into `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self.compiler = shlex.split(os.environ.get("CC", "cc"))
        linked = runpy.run_path(ROOT / "ci/packaging/linked.py")
        self.headers, self.libraries = linked["headers"](), linked["libraries"]()

    def cc(self, *arguments):
        return run(*self.compiler, *FLAGS, f"-I{ROOT}/csrc", "-isystem", self.headers, *arguments)

    @cached_property
    def obstacle(self):
        if not (self.headers / "dnnl.h").exists():
            return "oneDNN's headers are missing, as mxdnn was not built from this checkout"
        probe = self.folder / f"probe_{os.getpid()}.c"
        probe.write_text("int main(void) { return 0; }\n")
        if self.cc(probe, "-o", probe.with_suffix("")).returncode != 0:
            return "the C compiler lacks the ASan and UBSan runtimes"
        return None

    def make(self, name, *arguments):
        """Other workers share the folder, and wait for the one that came first."""
        target = self.folder / name
        with target.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                require(self.cc(*arguments, "-o", target))
        return target

    @cached_property
    def objects(self):
        def compile_one(source, variant, flags):
            return self.make(
                f"{source.parent.name}_{source.stem}_{variant}.o", "-c", source, *flags
            )

        listed = runpy.run_path(ROOT / "ci/packaging/sources.py")["compilations"](ROOT / "csrc")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(compile_one, *zip(*listed, (HERE / "check.c", "", []))))

    def program(self, source):
        if self.obstacle:
            pytest.skip(self.obstacle)
        rpaths = [f"-Wl,-rpath,{library.parent}" for library in self.libraries]
        inputs = source, *self.objects, *self.libraries
        return self.make(source.stem, *inputs, "-lm", *rpaths, "-pthread")


def builder_of(config):
    if BUILDER not in config.stash:
        own = config._tmp_path_factory.getbasetemp()
        folder = (own.parent if hasattr(config, "workerinput") else own) / "c"
        folder.mkdir(exist_ok=True)
        config.stash[BUILDER] = Builder(folder)
    return config.stash[BUILDER]


class CTest(pytest.Item):
    def __init__(self, *, line, **arguments):
        super().__init__(**arguments)
        self.line = line

    def runtest(self):
        require(run(builder_of(self.config).program(self.path), self.name))

    def reportinfo(self):
        return self.path, self.line, self.name


class CFile(pytest.File):
    def collect(self):
        for number, line in enumerate(self.path.read_text().splitlines()):
            if test := re.match(r"TEST\((\w+)\)", line):
                yield CTest.from_parent(self, name=test[1], line=number)


def pytest_collect_file(file_path, parent):
    return CFile.from_parent(parent, path=file_path) if file_path.match("test_*.c") else None

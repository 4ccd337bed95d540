"""Processes that run functions for the benchmarks, under this interpreter or another checkout's."""

import importlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from time import perf_counter

import numpy as np

from timing import mean_seconds, seconds_per_call


def memory(field: str, process: int | str = "self") -> int:
    """Bytes: `VmRSS` are resident now, and `VmHWM` were at the most."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError):
        while True:
            connection.send(connection.recv()())


class ProcessFailed(SystemExit):
    pass


class Process:
    """Runs functions, which it must be able to import. Another `python` uses its own mxdnn."""

    def __init__(self, python: Path | None = None):
        inherited = [] if python else os.environ.get("PYTHONPATH", "").split(os.pathsep)
        paths = os.pathsep.join(filter(None, [str(Path(__file__).parent), *inherited]))
        self._connection, theirs = Pipe()
        with theirs:
            program = f"import worker; worker.serve({theirs.fileno()})"
            self._process = subprocess.Popen(
                [python or sys.executable, "-P", "-c", program],
                env=os.environ | {"PYTHONPATH": paths},
                pass_fds=[theirs.fileno()],
            )

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()

    def run(self, function: Callable):
        try:
            self._connection.send(function)
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise ProcessFailed(f"a process of {self._process.args[0]} failed") from None


def run_afresh(function: Callable, python: Path | None = None):
    with closing(Process(python)) as process:
        return process.run(function)


_call: Callable
"""In a worker's process, what it times."""


def _load(package: str, prepare: Callable[[], Callable]) -> tuple[list[np.ndarray], float]:
    global _call
    importlib.import_module(package)
    start = perf_counter()
    _call = prepare()
    return _outputs(), perf_counter() - start


def _outputs() -> list[np.ndarray]:
    result = _call()
    return list(map(np.asarray, result if isinstance(result, list | tuple) else [result]))


def _time(method: Callable[[Callable, float], float], duration: float) -> float:
    return method(_call, duration)


class Worker(Process):
    """A contender, which is stopped whenever it is not being timed.

    It imports `package`, then calls `prepare` for a function that returns one or more arrays.
    """

    def __init__(self, package: str, prepare: Callable[[], Callable], python: Path | None = None):
        super().__init__(python)
        self._package = package
        try:
            self.load(prepare)
        except BaseException:
            self.close()
            raise

    def load(self, prepare: Callable[[], Callable]) -> None:
        self.first_outputs, self.seconds_to_first = self.run(partial(_load, self._package, prepare))

    def call(self) -> list[np.ndarray]:
        return self.run(_outputs)

    def time(self, duration: float) -> float:
        return self.run(partial(_time, seconds_per_call, duration))

    def mean_time(self, duration: float) -> float:
        return self.run(partial(_time, mean_seconds, duration))

    def peak_bytes(self) -> int:
        return memory("VmHWM", self._process.pid)

    def run(self, function: Callable):
        self._process.send_signal(signal.SIGCONT)
        answer = super().run(function)
        self._process.send_signal(signal.SIGSTOP)  # or its idle threads would spin
        return answer

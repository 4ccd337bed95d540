"""A contender in a process of its own, which is stopped whenever it is not being timed."""

import importlib
import multiprocessing
import os
import re
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter

import numpy as np

from timing import seconds_per_call


def _serve(connection: Connection, package: str, prepare: Callable[[], Callable]) -> None:
    importlib.import_module(package)
    start = perf_counter()
    call = prepare()
    outputs = [np.asarray(output) for output in call()]
    connection.send((outputs, perf_counter() - start))
    while True:
        if (duration := connection.recv()) is None:
            connection.send([np.asarray(output) for output in call()])
        else:
            connection.send(seconds_per_call(call, duration))


class Worker:
    """Imports `package`, then calls `prepare` for a function that returns a list of arrays."""

    def __init__(self, package: str, prepare: Callable[[], Callable]):
        context = multiprocessing.get_context("spawn")
        self._package = package
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, package, prepare))
        self._process.start()
        theirs.close()
        try:
            self.first_outputs, self.seconds_to_first = self._receive()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def call(self) -> list[np.ndarray]:
        return self._ask(None)

    def time(self, duration: float) -> float:
        return self._ask(duration)

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    def _ask(self, request: float | None):
        os.kill(self._process.pid, signal.SIGCONT)
        self._connection.send(request)
        return self._receive()

    def _receive(self):
        try:
            answer = self._connection.recv()
        except EOFError:
            raise SystemExit(f"the process that runs {self._package} failed") from None
        os.kill(self._process.pid, signal.SIGSTOP)  # or its idle threads would spin
        return answer

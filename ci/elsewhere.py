"""Runs assertions in other processes, so that their memory does not count as this one's.

A check in float64 makes temporaries many times the size of the call that it checks, and glibc
then keeps up to 64 MB free at the end of that thread's heap.
"""

import multiprocessing
import pickle
import queue
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

_idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()


def check(assertion: Callable[..., None], *arguments: object) -> None:
    """Waits for `assertion(*arguments)`, and fails if it raises. Any thread may call this."""
    try:
        checker = _idle.get_nowait()
    except queue.Empty:
        checker = _start()
    buffers: list[pickle.PickleBuffer] = []  # arrays are sent without a copy
    message = pickle.dumps((assertion, arguments), protocol=5, buffer_callback=buffers.append)
    checker.send((message, len(buffers)))
    for buffer in buffers:
        checker.send_bytes(buffer.raw())
    failure = checker.recv()
    _idle.put(checker)
    if failure:
        raise AssertionError(failure)


def _start() -> Connection:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_serve, args=[theirs], daemon=True).start()
    return ours


def _serve(caller: Connection) -> None:
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            message, count = caller.recv()
            assertion, arguments = pickle.loads(
                message, buffers=[caller.recv_bytes() for _ in range(count)]
            )
            try:
                assertion(*arguments)
            except Exception:
                caller.send(traceback.format_exc())
            else:
                caller.send(None)

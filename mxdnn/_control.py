"""Options, profiles, threads and caches."""

import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._native import buffer, context, layout, plan, runtime
from ._native.cpu_info import CPU
from ._native.errors import ParameterError, printable
from ._ops.arguments import choice, flag, integer
from ._plan import fallback
from ._version import __version__

_MOST_THREADS = 1024


@contextmanager
def options(
    *,
    backend: str | None = None,
    check: bool | None = None,
    winograd: bool | None = None,
    own_kernels: bool | None = None,
) -> Iterator[None]:
    """Changes how operators run, within a `with` block of this thread or task.

    `backend` is "auto", "onednn" to raise rather than fall back, or "numpy". `check` compares each
    native step with its NumPy reference. `winograd=False` keeps convolutions direct and products
    plain, and `own_kernels=False` runs oneDNN's primitives wherever it has sound ones.
    """
    switches = {"check": check, "winograd": winograd, "own_kernels": own_kernels}
    changes: dict[str, Any] = {k: flag(k, on) for k, on in switches.items() if on is not None}
    if backend is not None:
        changes["backend"] = choice("backend", backend, context.BACKENDS)
    token = context.settings.set(context.settings.get()._replace(**changes))
    try:
        yield
    finally:
        context.settings.reset(token)


class Profile:
    """What ran within a `with profile()` block. `print` it for a table."""

    def __init__(self) -> None:
        self.steps: list[context.ProfileStep] = []

    def __str__(self) -> str:
        total = sum(step.seconds for step in self.steps)
        rows = [("op", "node", "kernel", "ms", "%", "fallback reason")]
        for op, impl, reason, seconds, node in self.steps:
            share = f"{100 * seconds / total:.1f}" if total else ""
            name = printable(node or "")
            rows.append((op, name, impl, f"{1e3 * seconds:.3f}", share, reason or ""))
        rows.append(("total", "", "", f"{1e3 * total:.3f}", "", ""))
        columns = [
            [f"{cell:{align}{max(map(len, cells))}}" for cell in cells]
            for cells, align in zip(zip(*rows), "<<<>><")
            if any(cells[1:])
        ]
        return "\n".join("  ".join(row).rstrip() for row in zip(*columns))

    __repr__ = __str__


@contextmanager
def profile() -> Iterator[Profile]:
    """Records in `.steps` each step that this thread or task runs: its kernel and its time."""
    recorded = Profile()
    token = context.recorders.set((*context.recorders.get(), recorded.steps))
    try:
        yield recorded
    finally:
        context.recorders.reset(token)


def set_num_threads(n: int) -> None:
    """Sets how many threads one call may use, for the whole process."""
    if integer("n", n, 1) > _MOST_THREADS:
        raise ParameterError(f"n={n}, expected at most {_MOST_THREADS} threads")
    runtime.set_thread_count(int(n))


def get_num_threads() -> int:
    """How many threads a call from this thread may use."""
    return runtime.thread_count()


def clear_caches() -> None:
    """Frees every plan, kernel, packed weight and idle buffer. They are made again when needed."""
    plan.clear_plans()
    gc.collect()  # planning leaves cycles, which hold kernels
    runtime.clear_kernel_cache()
    layout.forget_descs()
    buffer.release_memory()
    fallback.forget_warnings()


def show_config() -> None:
    """Prints the versions, the CPU's instruction set, the thread count and the options."""
    settings = context.settings.get()
    facts = {
        "mxdnn": __version__,
        "oneDNN": runtime.onednn_version(),
        "NumPy": np.__version__,
        "Python": platform.python_version(),
        "CPU": f"{platform.machine()}, {CPU.isa}",
        "threads": get_num_threads(),
        **{name: value for name, value in settings._asdict().items() if name != "int16"},
    }
    print("\n".join(f"{name:<9} {value}" for name, value in facts.items()))

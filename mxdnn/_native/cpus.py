"""What the environment allows: how many threads, with how large stacks, and how much memory."""

import math
import os
import re
import resource
from collections.abc import Iterator, Mapping
from pathlib import Path


def openmp_default(environ: Mapping[str, str]) -> int | None:
    """The outermost level of `OMP_NUM_THREADS`, if it is set and valid."""
    first = environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) > 0 else None


def default_threads(environ: Mapping[str, str], visible: int, root: Path = Path("/")) -> int:
    """`OMP_NUM_THREADS`, or else the visible CPUs that the tightest cgroup quota can keep busy."""
    return openmp_default(environ) or min([visible, *_quotas(root)])


def llvm_may_withhold_threads(environ: Mapping[str, str]) -> bool:
    """Whether it is serial, or has one limit for all callers, so that none is sure of a team."""
    is_serial = environ.get("KMP_LIBRARY", "").strip().lower().startswith("s")
    return is_serial or bool(environ.keys() & {"KMP_DEVICE_THREAD_LIMIT", "KMP_ALL_THREADS"})


def stack_bytes(environ: Mapping[str, str]) -> int:
    """At least the size of an OpenMP worker's stack."""
    sizes = [8 << 20, resource.getrlimit(resource.RLIMIT_STACK)[0]]  # which is -1 if unlimited
    for name in ("OMP_STACKSIZE", "GOMP_STACKSIZE", "KMP_STACKSIZE"):
        if size := re.fullmatch(r"\s*(\d{1,12})\s*([bkmg]?)b?\s*", environ.get(name, "").lower()):
            sizes.append(int(size[1]) * 1024 ** "bkmg".index(size[2] or "k"))
    return max(sizes)


def memory_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or the tightest cgroup limit."""
    limits = [
        _read(path)
        for unified, legacy in _cgroups(root, "memory")
        for path in (unified / "memory.max", legacy / "memory.limit_in_bytes")
    ]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdecimal())])


def _cgroups(root: Path, controller: str) -> Iterator[tuple[Path, Path]]:
    """The folders, in versions 2 and 1, of this process's group and of those above it."""
    groups = {"/"}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups.update(map(str, [Path(group), *Path(group).parents]))
    for group in groups:
        yield root / f"sys/fs/cgroup{group}", root / f"sys/fs/cgroup/{controller}{group}"


def _quotas(root: Path) -> Iterator[int]:
    for unified, legacy in _cgroups(root, "cpu"):
        for limit in (
            _read(unified / "cpu.max").split(),
            [_read(legacy / "cpu.cfs_quota_us"), _read(legacy / "cpu.cfs_period_us")],
        ):
            if len(limit) == 2 and all(word.isdecimal() and int(word) > 0 for word in limit):
                yield math.ceil(int(limit[0]) / int(limit[1]))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""

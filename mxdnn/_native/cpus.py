"""How many threads to use when nobody has said."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path


def openmp_default(environ: Mapping[str, str]) -> int | None:
    """The outermost level of `OMP_NUM_THREADS`, if it is set and valid."""
    first = environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(first) if first.isdecimal() and int(first) > 0 else None


def default_threads(environ: Mapping[str, str], visible: int, root: Path = Path("/")) -> int:
    """`OMP_NUM_THREADS`, or else the visible CPUs that the tightest cgroup quota can keep busy."""
    return openmp_default(environ) or min([visible, *_quotas(root)])


def _quotas(root: Path) -> Iterator[int]:
    groups = {"/"}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups.update(map(str, [Path(group), *Path(group).parents]))
    for group in groups:
        unified, legacy = root / f"sys/fs/cgroup{group}", root / f"sys/fs/cgroup/cpu{group}"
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

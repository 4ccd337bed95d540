import pytest

from mxdnn._native import cpus


@pytest.mark.parametrize(
    ("setting", "expected"),
    [("3", 3), (" 12 ", 12), ("4,2", 4), ("", None), ("0", None), ("-2", None), ("many", None)],
)
def test_omp_num_threads_is_parsed(setting, expected):
    assert cpus.openmp_default({"OMP_NUM_THREADS": setting}) == expected


def make_root(root, membership, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def legacy(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": 100000}


CGROUPS = {
    "no limit": ("0::/", {"cpu.max": "max 100000"}, 8),
    "a container's limit": ("0::/", {"cpu.max": "300000 100000"}, 3),
    "fractions round up": ("0::/", {"cpu.max": "150000 100000"}, 2),
    "less than one CPU": ("0::/", {"cpu.max": "1000 100000"}, 1),
    "more than is visible": ("0::/", {"cpu.max": "6400000 100000"}, 8),
    "a tighter parent": ("0::/a/b", {"a/cpu.max": "200 100", "a/b/cpu.max": "500 100"}, 2),
    "a tighter child": ("0::/a/b", {"a/cpu.max": "600 100", "a/b/cpu.max": "500 100"}, 5),
    "another group's limit": ("0::/a", {"b/cpu.max": "100 100"}, 8),
    "a group mounted as the root": ("0::/host/path", {"cpu.max": "400 100"}, 4),
    "a colon in the name": ("0::/a:b", {"a:b/cpu.max": "400 100"}, 4),
    "version 1": ("5:memory:/m\n4:cpu,cpuacct:/a", legacy("a", 300000), 3),
    "version 1 without a limit": ("4:cpu:/a", legacy("a", -1), 8),
    "another controller's group": ("4:cpuset:/a", legacy("a", 100000), 8),
    "nonsense": ("0::/", {"cpu.max": "100 0"}, 8),
}


@pytest.mark.parametrize(("membership", "limits", "expected"), CGROUPS.values(), ids=CGROUPS)
def test_the_tightest_quota_limits_the_threads(tmp_path, membership, limits, expected):
    assert cpus.default_threads({}, 8, make_root(tmp_path, membership, limits)) == expected


def test_without_cgroups_every_visible_cpu_is_used(tmp_path):
    assert cpus.default_threads({}, 8, tmp_path) == 8


def test_omp_num_threads_overrides_quota_and_cpus(tmp_path):
    root = make_root(tmp_path, "0::/", {"cpu.max": "100 100"})
    assert cpus.default_threads({"OMP_NUM_THREADS": "16"}, 8, root) == 16


@pytest.mark.parametrize("limits", [{"cpu.max": "200000 100000"}, legacy("", 200000)])
def test_a_small_container_on_a_large_host(tmp_path, limits):
    assert cpus.default_threads({}, 64, make_root(tmp_path, "4:cpu:/\n0::/", limits)) == 2


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 5_000_000}),
        (
            "4:memory:/a",
            {"memory/memory.limit_in_bytes": 2**63, "memory/a/memory.limit_in_bytes": 5_000_000},
        ),
    ],
)
def test_the_tightest_memory_limit_counts(tmp_path, membership, limits):
    assert cpus.memory_bytes(make_root(tmp_path, membership, limits)) == 5_000_000

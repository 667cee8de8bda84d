import pytest

from tf_custom_ops.toolchain import machine

GIB = 1 << 30


@pytest.mark.parametrize(
    ("membership", "files", "slots"),
    [
        ("0::/a", {"a/cpu.max": "max 100000", "a/memory.max": "max", "a/memory.current": "5"}, 16),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"memory.max": 8 * GIB, "memory.current": 5 * GIB}, 2),
        (
            "0::/",
            {
                "memory.max": 8 * GIB,
                "memory.current": 8 * GIB,
                "memory.stat": f"anon 1\ninactive_file {6 * GIB}",
            },
            4,
        ),
        ("0::/", {"memory.max": GIB, "memory.current": GIB}, 1),
        (
            "2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": 200000, "cpu,cpuacct/cpu.cfs_period_us": 100000},
            2,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 16),
        (
            "3:memory:/",
            {"memory/memory.limit_in_bytes": 5 * GIB, "memory/memory.usage_in_bytes": 0},
            3,
        ),
    ],
)
def test_container_limits_bound_the_jobs(write, tmp_path, monkeypatch, membership, files, slots):
    import psutil

    plenty = psutil.virtual_memory()._replace(available=100 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: plenty)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(16)))
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_CGROUP_MEMBERSHIP", write("membership", membership))
    for name, content in files.items():
        write(name, f"{content}\n")
    assert machine.compile_slots() == slots

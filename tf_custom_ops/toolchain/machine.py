"""The cores and memory that this process may really use, container limits included."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..base.errors import BuildError
from ..base.files import digest_values

# g++ peaks just under 1 GiB on a file that includes op_kernel.h, and higher with Eigen code.
_BYTES_PER_COMPILE = 3 << 29

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def job_count(jobs: int | None) -> int:
    """Returns how many files may compile at once."""
    chosen = jobs if jobs is not None else os.environ.get("TFOPS_JOBS") or compile_slots()
    if not str(chosen).isdecimal() or int(chosen) < 1:
        raise BuildError(f"jobs and TFOPS_JOBS must be a whole number from 1 up, not {chosen!r}")
    return int(chosen)


def compile_slots() -> int:
    return max(1, min(usable_cores(), usable_memory() // _BYTES_PER_COMPILE))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups("cpu"):
        quota = _numbers(group, "cpu.max") or _numbers(
            group, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if len(quota) == 2 and quota[0] > 0:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def threads_in_environment(variable: str) -> int:
    """The thread count that an environment variable sets, or 0 if it sets none."""
    text = os.environ.get(variable, "").strip()
    return int(text) if text.isdecimal() else 0


def usable_memory() -> int:
    import psutil  # noqa: PLC0415  A cached load has no use for it.

    available: int = psutil.virtual_memory().available
    for group in _control_groups("memory"):
        limits = _numbers(group, "memory.max", "memory.current") or _numbers(
            group, "memory.limit_in_bytes", "memory.usage_in_bytes"
        )
        if limits:
            # Usage counts the page cache, which the kernel gives back on demand.
            idle = re.search(r"^inactive_file (\d+)", _read(group / "memory.stat"), re.MULTILINE)
            available = min(available, limits[0] - limits[1] + (int(idle[1]) if idle else 0))
    return available


def processor_features() -> str:
    """Returns the line of /proc/cpuinfo that `-march=native` depends on."""
    match = re.search(r"^(flags|Features)\s*:.*", _read(Path("/proc/cpuinfo")), re.MULTILINE)
    return match[0] if match else ""


def processor_digest() -> str:
    return digest_values(processor_features())


def _control_groups(controller: str) -> Iterator[Path]:
    """Yields the folders of this process's group and its ancestors, in cgroup v1 and v2."""
    for line in _read(_CGROUP_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                yield _CGROUP_ROOT / controllers / level


def _numbers(group: Path, *names: str) -> list[int]:
    """Returns the numbers in these files, or none if a file is missing or says "max"."""
    texts = [_read(group / name) for name in names]
    with contextlib.suppress(ValueError):
        if all(texts):
            return [int(word) for text in texts for word in text.split()]
    return []


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""

"""How much of this machine the process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path


def _cgroup(*names: str) -> list[int]:
    """The numbers in some of a container's files; none if they are absent or say "max"."""
    try:
        return [int(word) for name in names for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


def cores() -> int:
    """The least of the CPU affinity, the container's quota and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["OMP_NUM_THREADS"].split(",")[0]))
    if quota := _cgroup("cpu.max") or _cgroup("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        limits.append(math.ceil(quota[0] / quota[1]))
    return min(limit for limit in limits if limit > 0)


def memory() -> float:
    """Bytes. The system may promise more than this, and then kill the process that uses it."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    return min([physical, *_cgroup("memory.max"), *_cgroup("memory/memory.limit_in_bytes")])

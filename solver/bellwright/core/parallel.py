"""Threads for large sweeps.

Kernels release the GIL, so plain Python threads run them in parallel. Numba's own threading layers are avoided:
one kills a process that forks after use, and the other aborts when two callers enter at once.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

_configured_count: int | None = None


def read_cpu_quota(cgroups: Path = Path("/sys/fs/cgroup")) -> float:
    """The container's CPU quota in cores, from cgroup v2 or v1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (cgroups / name).read_text().split())
            if quota > 0:
                return quota / period
    return math.inf


@cache
def count_available_cores() -> int:
    """The cores that this process may use, with a container's CPU quota counted."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(cores, read_cpu_quota())))


def set_threads(count: int | None) -> None:
    """Sets how many threads a sweep may use; None is every available core. Answers do not depend on it."""
    global _configured_count
    _configured_count = count


def get_thread_count() -> int:
    return max(1, min(_configured_count or count_available_cores(), count_available_cores()))


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, count_available_cores() - 1), thread_name_prefix="bellwright")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


def run_in_parallel(function: Callable[..., None], *arguments: object) -> None:
    """Call `function` on this thread and on the pool's. Its result must not depend on how many of those start."""
    futures = [_get_executor().submit(function, *arguments) for _ in range(get_thread_count() - 1)]
    function(*arguments)
    for future in futures:
        # A pool thread that is still busy with another caller's sweep is not waited for.
        if not future.cancel():
            future.result()

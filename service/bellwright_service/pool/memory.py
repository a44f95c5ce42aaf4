"""The default memory budget of a pool."""

from contextlib import suppress
from pathlib import Path

import psutil

from bellwright_service.core.settings import MEBIBYTE
from bellwright_service.pool.scheduler import QUICK_MEMORY_BYTES

# Reservations are estimates, and the page cache and other programs need memory too.
_USABLE_FRACTION = 0.8
# The API process, the fork server and the idle workers.
_BASELINE_BYTES = 384 * MEBIBYTE


def compute_default_budget(root: Path = Path("/")) -> int:
    """Return the bytes that tasks may reserve together. `root` is the directory that contains proc/ and sys/."""
    limit = min([psutil.virtual_memory().total, *_read_cgroup_limits(root)])
    return max(int(_USABLE_FRACTION * limit) - _BASELINE_BYTES, QUICK_MEMORY_BYTES)


def _read_cgroup_limits(root: Path) -> list[int]:
    """Return the memory limits of this process's cgroup and its ancestors, under cgroup v1 or v2."""
    limits = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for directory in (group, *group.parents):
                with suppress(OSError, ValueError):
                    limits.append(int((root / "sys/fs/cgroup" / controllers / directory / name).read_text()))
    return limits

"""A process's peak resident memory, on Linux."""

import re
from pathlib import Path


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def read_peak_bytes() -> int:
    """Return the peak since the process started, or since `reset_peak`."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])

"""A real `bellwright worker`."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def build_worker_command(**settings):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in {"workers": 1, **settings}.items()]
    return [Path(sys.executable).with_name("bellwright"), "worker", *flags]


@contextmanager
def run_worker(log=subprocess.DEVNULL, **settings):
    with subprocess.Popen(build_worker_command(**settings), stdin=subprocess.DEVNULL, stderr=log) as process:
        try:
            yield process
        finally:
            process.kill()

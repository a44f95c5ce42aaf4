"""Starts a disposable server in a child process, for tests and benchmarks.

with TemporaryServer(workers=1) as server:
    server.http.post("/solve", json={"model": {"preset": "forest"}})
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

import httpx
import psutil

T = TypeVar("T")

# The first start on a machine compiles the kernels, which takes minutes under load.
START_SECONDS = 540
# The default of `max_seconds`, and twice that of `drain_seconds`.
_TIMEOUT_SECONDS = 60
_POLL_SECONDS = 0.02


def wait_until(condition: Callable[[], T | None], seconds: float = 30) -> T:
    """Poll `condition` and return its first true value. Raises TimeoutError after `seconds`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"The condition was still false after {seconds} s.")
        time.sleep(_POLL_SECONDS)
    return value


class TemporaryServer:
    """A server on a free loopback port, with its data and temporary files in a directory of its own.

    As a context manager, it waits until the server is ready on entry, and calls `close` on exit.
    """

    def __init__(self, **settings: object) -> None:
        """Start the server, and wait until it listens.

        `settings` are fields of `Settings`, and each value is passed as its `str()`. The caller's BELLWRIGHT_
        variables are ignored. Raises RuntimeError with the server's log if it fails to start.
        """
        self._directory = tempfile.TemporaryDirectory(prefix="bellwright-")
        root = Path(self._directory.name)
        self._log_path = root / "log"
        self.temporary_directory = root / "tmp"
        self.temporary_directory.mkdir()
        settings = {"port": 0, "data_dir": root / "data", **settings}
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BELLWRIGHT_")}
        environment |= {f"BELLWRIGHT_{name.upper()}": str(value) for name, value in settings.items()}
        self.http = httpx.Client(timeout=_TIMEOUT_SECONDS, trust_env=False)
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bellwright_service.server"],
                env=environment | {"TMPDIR": str(self.temporary_directory)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.url: str = self._wait_or_close(lambda: re.search(r'"url":"(.*?)"', self.read_log()))[1]
        self.http.base_url = self.url

    def __enter__(self) -> Self:
        self.wait_until_ready()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait_until_ready(self, allow_load_failures: bool = False) -> None:
        """Wait until /ready returns 200. Raises RuntimeError if the solver fails to load, unless that is allowed."""

        def is_ready() -> bool:
            if not allow_load_failures and "The solver failed to load" in self.read_log():
                raise RuntimeError(f"The solver failed to load. The server's log:\n{self.read_log()}")
            with suppress(httpx.TransportError):
                return self.http.get("/ready").is_success
            return False

        self._wait_or_close(is_ready)

    def read_log(self) -> str:
        """Return the server's standard output and standard error so far."""
        return self._log_path.read_text()

    def list_processes(self) -> list[psutil.Process]:
        """Return all descendants of the API process."""
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(_TIMEOUT_SECONDS)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        """Kill the server, and delete its directory."""
        self.http.close()
        self.kill()
        self._directory.cleanup()

    def _wait_or_close(self, condition: Callable[[], T | None]) -> T:
        def check_server() -> T | None:
            if self.process.poll() is not None or "Traceback (most" in self.read_log():
                raise RuntimeError(f"The server failed to start. Its log:\n{self.read_log()}")
            return condition()

        try:
            return wait_until(check_server, START_SECONDS)
        except BaseException:
            self.close()
            raise

"""Handles to the pool's child processes: the fork server and each worker."""

import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil

from bellwright_service.core.environment import build_child_environment
from bellwright_service.core.settings import Settings
from bellwright_service.pool.channel import Channel
from bellwright_service.pool.messages import PoolMessage, WorkerMessage

log = logging.getLogger(__name__)

# The scheduler assigns thread counts. By default, these libraries would start a thread per core in every worker.
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class WorkerProcess:
    def __init__(self, connection: socket.socket) -> None:
        self.channel: Channel[PoolMessage, WorkerMessage] = Channel(connection)
        self.process: psutil.Process | None = None
        self.has_started = False
        self._baseline_bytes = 0

    def record_start(self, process_id: int) -> None:
        self.has_started = True
        with suppress(psutil.Error):
            self.process = psutil.Process(process_id)
            self._baseline_bytes = self.measure_memory()

    def measure_memory(self) -> int:
        """Return the bytes allocated since the fork, excluding mapped files."""
        with suppress(psutil.Error):
            if self.process:
                usage = self.process.memory_info()
                return usage.rss - getattr(usage, "shared", 0) - self._baseline_bytes
        return 0

    def measure_cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            if self.process:
                times = self.process.cpu_times()
                return times.user + times.system
        return 0.0

    def kill(self) -> None:
        with suppress(psutil.Error):
            if self.process:
                self.process.kill()
        self.channel.socket.close()


class ForkServer:
    """Started by the constructor, and restarted if it exits. Workers requested during its warm-up start after it."""

    def __init__(self, settings: Settings, core_count: int) -> None:
        # Workers receive only the `max_` settings, and so no API key or database URL.
        self._limits = settings.model_dump_json(include={name for name in dict(settings) if name.startswith("max_")})
        self._environment = {
            **dict.fromkeys(_THREAD_VARIABLES, "1"),
            "POLARS_MAX_THREADS": str(core_count),
            **build_child_environment(),
        }
        # An exited fork server stays in the list, since its workers exit when its standard input closes.
        self._processes: list[subprocess.Popen[bytes]] = []
        self._control = self._start_process()

    def _start_process(self) -> socket.socket:
        control, child_socket = socket.socketpair()
        program = f"from {__package__}.worker.fork_server import main; main()"
        with child_socket:
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, str(child_socket.fileno()), self._limits],
                stdin=subprocess.PIPE,
                pass_fds=[child_socket.fileno()],
                env=self._environment,
                start_new_session=True,
            )
        self._processes.append(process)
        return control

    def fork_worker(self) -> WorkerProcess:
        if (exit_code := self._processes[-1].poll()) is not None:
            log.warning("The fork server exited and will be restarted", extra={"exit_code": exit_code})
            self._control.close()
            self._control = self._start_process()
            self._collect_exited_processes()
        parent_socket, child_socket = socket.socketpair()
        # If the fork server has just exited, the worker's channel closes, and the supervisor retries.
        with child_socket, suppress(ConnectionError):
            socket.send_fds(self._control, [b"w"], [child_socket.fileno()])
        parent_socket.setblocking(False)
        return WorkerProcess(parent_socket)

    def _collect_exited_processes(self) -> None:
        """Close the pipe of each exited fork server without workers, so that restarts leak no file descriptors."""
        for process in self._processes[:-1]:
            try:
                os.killpg(process.pid, 0)
            except OSError:
                process.communicate()
                self._processes.remove(process)

    def close(self) -> None:
        self._control.close()
        if self._processes[-1].poll() is None:
            os.killpg(self._processes[-1].pid, signal.SIGKILL)
        for process in self._processes:
            process.communicate()

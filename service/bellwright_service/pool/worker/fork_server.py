"""The process that loads the kernels once, and then forks a worker for each socket that the pool sends."""

import gc
import json
import logging
import os
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from bellwright_service.core import logs
from bellwright_service.core.settings import Settings
from bellwright_service.pool.channel import Channel


def main() -> None:
    _start_parent_watchdog()
    # Service managers signal every process at once, and the server needs its workers in order to drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    logs.configure_logging()
    control = socket.socket(fileno=int(sys.argv[1]))
    settings = Settings.model_construct(**json.loads(sys.argv[2]))

    try:
        # Loads Numba and Polars, and is deferred so that a failure to do so is logged.
        from bellwright_service.pool.worker.task_loop import serve_tasks
        from bellwright_service.pool.worker.warm_up import warm_up

        warm_up()
    except Exception as error:
        # No request has been read yet, so the exception's text cannot quote a model.
        logging.getLogger(__name__).exception("The solver failed to load", extra={"reason": str(error)})
        sys.exit(1)
    # A collection would touch every object, and so copy the pages that the workers share.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            try:
                control.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _start_parent_watchdog()
                # The kernel's OOM killer then prefers a worker to the API process.
                with suppress(OSError):
                    Path("/proc/self/oom_score_adj").write_text("1000")
                serve_tasks(Channel(socket.socket(fileno=descriptors[0])), settings)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(descriptors[0])


def _start_parent_watchdog() -> None:
    """Kill this process group when the server exits for any reason, which closes the pipe on standard input."""

    def wait_for_eof() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait_for_eof, daemon=True).start()

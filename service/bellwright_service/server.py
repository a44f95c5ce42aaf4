"""Runs the service until SIGTERM or SIGINT."""

import resource
import signal
import socket
import sys
from contextlib import suppress

from bellwright_service.core import logs
from bellwright_service.core.settings import Settings
from bellwright_service.pool.pool import Pool

# Without a timeout, a client that stops reading would keep its response's file open indefinitely.
_SEND_TIMEOUT_SECONDS = 300


def run_server(settings: Settings) -> None:
    """Listen on `settings.host` and `settings.port`. Exits the process if the address is unavailable."""
    logs.configure_logging()
    with suppress(ValueError, OSError):
        # Every connection and every large body is an open file, and the usual soft limit is 1,024.
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    listener = _create_listener(settings)
    pool = Pool(settings)
    # FastAPI is slow to import, so it loads here while the fork server loads the kernels.
    from bellwright_service.api.runner import run_uvicorn

    # uvicorn raises the signal again after draining, which is a normal exit.
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: sys.exit(0))
    run_uvicorn(settings, pool, listener)


def _create_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        sys.exit(f"Cannot listen on {settings.host} port {settings.port}: {error}. Choose another --host or --port.")
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _SEND_TIMEOUT_SECONDS)
    return listener


if __name__ == "__main__":
    run_server(Settings())

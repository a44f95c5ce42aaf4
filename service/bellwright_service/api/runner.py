"""Runs the application under uvicorn, as `bellwright serve` configures it."""

import gc
import logging
import math
import socket
from functools import partial

import uvicorn
from fastapi.middleware import Middleware

from bellwright_service.api.app import create_app
from bellwright_service.api.fast_path import FastPathMiddleware
from bellwright_service.api.protocol import IDLE_TIMEOUT_SECONDS, HttpProtocol
from bellwright_service.api.state import ServiceState
from bellwright_service.core.settings import Settings
from bellwright_service.pool.pool import Pool

logger = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    """Tells the application when draining begins. ASGI reports a shutdown only after the last request."""

    def __init__(self, config: uvicorn.Config, state: ServiceState) -> None:
        super().__init__(config)
        self._state = state

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._state.is_stopping = True
        logger.info("Stopping after the running requests finish")
        await super().shutdown(sockets)


def run_uvicorn(settings: Settings, pool: Pool, listener: socket.socket) -> None:
    """Serve on `listener` until SIGTERM or SIGINT."""
    app = create_app(settings, pool)
    app.user_middleware.append(Middleware(FastPathMiddleware))
    config = uvicorn.Config(
        app,
        http=partial(HttpProtocol, header_timeout_seconds=settings.upload_timeout_seconds),  # type: ignore[arg-type]
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=math.ceil(settings.drain_seconds),
    )
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    logger.info("Listening on %s", url, extra={"url": url})
    # A full garbage collection over the libraries' objects would stall every request.
    gc.freeze()
    _Server(config, app.state.service).run([listener])

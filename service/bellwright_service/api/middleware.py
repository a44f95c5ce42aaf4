"""The application's middleware. It is pure ASGI: BaseHTTPMiddleware would add a task to every request."""

import asyncio
import itertools
import re
import secrets
import time

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bellwright_service.api.authentication import is_public
from bellwright_service.api.guards import HostGuard, reject_cross_site
from bellwright_service.api.paths import MONITORING_PATHS, get_route_path
from bellwright_service.api.responses import build_response
from bellwright_service.api.state import ServiceState
from bellwright_service.core.logs import BufferedLog
from bellwright_service.core.problems import ProblemDetailsError, build_internal_error
from bellwright_service.core.settings import Settings
from bellwright_service.execution.operations import OPERATIONS

_REQUEST_ID_PATTERN = re.compile(rb"[\w.:-]{1,64}")
# nginx's status for a client that disconnected before the response. It is logged, and never sent.
_CLIENT_CLOSED_REQUEST = 499
_OPERATION_PATHS = {operation.path for operation in OPERATIONS.values()}
_PATHS_WITH_SLASH = {f"{path}/" for path in (*_OPERATION_PATHS, "/jobs", "/presets", "/docs", *MONITORING_PATHS)}


class RequestMiddleware:
    """Gives each request an ID, the common response headers, a problem document on failure, a log line and metrics.

    These share one class because each middleware that wraps `send` adds measurably to a small request's time.
    """

    def __init__(self, app: ASGIApp, state: ServiceState) -> None:
        self._app = app
        self._state = state
        self._access_log = BufferedLog()
        self._request_ids = itertools.count(secrets.randbits(63))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = time.perf_counter()
        status = None
        path = _normalize_path(scope)
        request_id = self._select_request_id(scope)
        headers = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
        if scope["method"] == "GET" and not is_public("GET", path):
            # A shared cache does not know that X-API-Key is a credential, and would keep a result after its erasure.
            headers.append((b"cache-control", b"no-store"))

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *headers]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and not self._state.is_stopping:
                raise
            # Not raised again: the server would log the exception's text, which may quote a model.
            problem = _build_problem(error)
            if status is None:
                await build_response(problem.to_reply())(scope, receive, send_with_headers)
        finally:
            # The route's template, since a path may hold a job ID and has unbounded cardinality as a label.
            route = path if path in _OPERATION_PATHS else getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - start_time
            self._record_request(request_id, scope["method"], route, status or _CLIENT_CLOSED_REQUEST, seconds)
        return None

    def _select_request_id(self, scope: Scope) -> bytes:
        request_id: bytes | None = dict(scope["headers"]).get(b"x-request-id")
        if request_id and _REQUEST_ID_PATTERN.fullmatch(request_id):
            return request_id
        return b"%016x" % next(self._request_ids)

    def _record_request(self, request_id: bytes, method: str, route: str, status: int, seconds: float) -> None:
        self._state.metrics.record_request(route, status, seconds)
        if self._state.settings.access_log and route not in MONITORING_PATHS:
            fields = {
                "request_id": request_id.decode(),
                "method": method,
                "route": route,
                "status": status,
                "seconds": round(seconds, 6),
            }
            self._access_log.add_entry("info", "Request", fields)


class GuardMiddleware:
    """Raises a 403 problem for an unknown Host header, and for a cross-site request with an unsafe method."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._host_guard = HostGuard(settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            self._host_guard.check_host(get_route_path(scope), headers.get(b"host"))
            if scope["method"] not in ("GET", "HEAD"):
                reject_cross_site(headers)
        await self._app(scope, receive, send)


def _normalize_path(scope: Scope) -> str:
    """Turn `/solve/` into `/solve` in `scope`, and return the route path. curl would not follow a redirect."""
    path = get_route_path(scope)
    if path not in _PATHS_WITH_SLASH:
        return path
    scope["path"] = scope["path"].removesuffix("/")
    return path.removesuffix("/")


def _build_problem(error: Exception | asyncio.CancelledError) -> ProblemDetailsError:
    if isinstance(error, asyncio.CancelledError):
        return ProblemDetailsError(
            503, "The server stopped before the result was ready. Try again, or submit the request to /jobs."
        )
    return error if isinstance(error, ProblemDetailsError) else build_internal_error(error)

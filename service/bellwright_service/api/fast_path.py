"""An optional shortcut around the router for the operations, which `bellwright serve` adds to the application.

Routing and resolving dependencies take a quarter of the API process's time for a small request.
"""

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from bellwright_service.api.dependencies import authenticate_caller, get_pool
from bellwright_service.api.routes.operations import handle_operation
from bellwright_service.execution.operations import OPERATIONS

_OPERATIONS_BY_PATH = {operation.path: operation for operation in OPERATIONS.values()}


class FastPathMiddleware:
    """Calls the route's own dependencies and handler. It must be the innermost middleware, so that all others run."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        operation = _OPERATIONS_BY_PATH.get(scope["path"]) if scope.get("method") == "POST" else None
        if operation is None:
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        await authenticate_caller(request)
        response = await handle_operation(operation, request, await get_pool(request))
        return await response(scope, receive, send)

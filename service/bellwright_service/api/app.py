"""The application factory. Run as a module, it prints the OpenAPI document."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware import Middleware
from fastapi_offline import FastAPIOffline

from bellwright_service.api import playground
from bellwright_service.api.authentication import ApiKeys, check_plain_routes
from bellwright_service.api.dependencies import authenticate_caller
from bellwright_service.api.errors import EXCEPTION_HANDLERS
from bellwright_service.api.metrics import Metrics
from bellwright_service.api.middleware import GuardMiddleware, RequestMiddleware
from bellwright_service.api.openapi import finalize_document
from bellwright_service.api.request_body import Spool
from bellwright_service.api.routes import health, jobs, presets
from bellwright_service.api.routes.operations import add_operation_route
from bellwright_service.api.state import ServiceState
from bellwright_service.core.settings import Settings
from bellwright_service.execution.operations import OPERATIONS
from bellwright_service.jobs.service import Jobs
from bellwright_service.pool.pool import Pool


def create_app(settings: Settings | None = None, pool: Pool | None = None) -> FastAPI:
    """Return the ASGI application. Its lifespan starts and stops the worker pool and the job service.

    Args:
        settings: Read from the environment by default, which raises `pydantic.ValidationError` for an invalid value.
        pool: A pool that has not been entered. Creating it earlier loads the kernels while FastAPI is imported.
    """
    settings = settings or Settings()
    state = ServiceState(settings=settings, api_keys=ApiKeys(settings.api_keys), spool=Spool(), metrics=Metrics())
    app = FastAPIOffline(
        title="Bellwright",
        version=version("bellwright"),
        summary="Solves finite Markov decision processes, with a proven error bound on every answer.",
        lifespan=partial(_run_lifespan, state, pool),
        dependencies=[Depends(authenticate_caller)],
        middleware=[Middleware(RequestMiddleware, state), Middleware(GuardMiddleware, settings)],
        exception_handlers=EXCEPTION_HANDLERS,
        # OpenTelemetry would export queries and exception texts, which may quote a model.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.service = state
    _add_routes(app)
    generate_document = app.openapi
    app.openapi = cache(lambda: finalize_document(generate_document()))  # type: ignore[method-assign]
    return app


def _add_routes(app: FastAPI) -> None:
    # Routes are tried in order, and an included router is slower to match. So the operations are direct and first.
    documentation_routes = app.routes.copy()
    app.routes.clear()
    for operation in OPERATIONS.values():
        add_operation_route(app.router, operation)
    app.routes.extend(documentation_routes)
    for module in (jobs, presets, health, playground):
        app.include_router(module.router)


@asynccontextmanager
async def _run_lifespan(state: ServiceState, pool: Pool | None, app: FastAPI) -> AsyncIterator[None]:
    if state.settings.api_keys:
        check_plain_routes(app.routes)
    async with pool or Pool(state.settings) as state.pool, Jobs(state.settings, state.pool) as state.jobs:
        try:
            yield
        finally:
            state.pool = None
            state.jobs = None


def __getattr__(name: str) -> FastAPI:
    """Create `app` on first access, so that importing this module does not read the environment."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    app = globals()["app"] = create_app()
    return app


if __name__ == "__main__":
    print(json.dumps(create_app().openapi(), indent=2))

"""Typed dependencies for route signatures.

Each is a coroutine function, since FastAPI would run a plain function in a thread. None depends on another, since
FastAPI resolves every nested dependency again on each request.
"""

from typing import Annotated, TypeVar

from fastapi import Depends, Request

from bellwright_service.api.authentication import is_public
from bellwright_service.api.paths import get_route_path
from bellwright_service.api.request_body import Spool
from bellwright_service.api.state import ServiceState
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.jobs.service import Jobs
from bellwright_service.pool.pool import Pool

T = TypeVar("T")


async def get_state(request: Request) -> ServiceState:
    state: ServiceState = request.app.state.service
    return state


async def authenticate_caller(request: Request) -> str:
    """Return the digest of the request's API key, or "" if the route is public or the server has no keys.

    The application applies this dependency to every route. Raises a 401 problem for a missing or unknown key.
    """
    state = await get_state(request)
    if not state.settings.api_keys or is_public(request.method, get_route_path(request.scope)):
        return ""
    return state.api_keys.authenticate(request.headers)


async def get_settings(request: Request) -> Settings:
    return (await get_state(request)).settings


async def get_spool(request: Request) -> Spool:
    return (await get_state(request)).spool


async def get_pool(request: Request) -> Pool:
    return _require_started((await get_state(request)).pool)


async def get_jobs(request: Request) -> Jobs:
    return _require_started((await get_state(request)).jobs)


def _require_started(resource: T | None) -> T:
    if resource is None:
        raise ProblemDetailsError(
            500,
            "The application's lifespan is not running, so it has no worker pool. Enable lifespan events in the ASGI "
            "server. With httpx.ASGITransport or a mounted app, use `async with app.router.lifespan_context(app)`.",
        )
    return resource


CallerDep = Annotated[str, Depends(authenticate_caller)]
SettingsDep = Annotated[Settings, Depends(get_settings)]
SpoolDep = Annotated[Spool, Depends(get_spool)]
PoolDep = Annotated[Pool, Depends(get_pool)]
JobsDep = Annotated[Jobs, Depends(get_jobs)]
StateDep = Annotated[ServiceState, Depends(get_state)]

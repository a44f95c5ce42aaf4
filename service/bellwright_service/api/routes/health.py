"""The liveness and readiness probes, and the metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from bellwright_service.api.dependencies import PoolDep, StateDep
from bellwright_service.api.openapi import describe_problems
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.schemas.answers import Health

router = APIRouter(tags=["operations"])


@router.get("/health", operation_id="health")
async def check_liveness() -> Health:
    """The process is alive."""
    return Health(status="ok")


@router.get("/ready", operation_id="ready", responses=describe_problems(503))
async def check_readiness(state: StateDep, pool: PoolDep) -> Health:
    """Workers have loaded the kernels, so no request will wait for compilation."""
    if state.is_stopping:
        raise ProblemDetailsError(503, "The server is stopping.")
    if failure := pool.get_start_failure():
        raise failure
    if not pool.ready:
        raise ProblemDetailsError(
            503, "The solver is loading. The first start on a machine compiles it, which takes about a minute."
        )
    return Health(status="ready")


@router.get("/metrics", operation_id="metrics", response_class=PlainTextResponse, responses=describe_problems(401))
async def get_metrics(state: StateDep, pool: PoolDep) -> Response:
    """Metrics in Prometheus's text format."""
    return Response(state.metrics.render(pool, state.spool), media_type=CONTENT_TYPE_LATEST)

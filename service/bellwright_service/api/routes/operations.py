"""A POST route for each operation."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from bellwright_service.api.cancellation import run_while_connected
from bellwright_service.api.dependencies import PoolDep, get_state
from bellwright_service.api.openapi import describe_problems, describe_request, describe_response
from bellwright_service.api.request_body import read_task
from bellwright_service.api.responses import build_response
from bellwright_service.execution.operations import Operation
from bellwright_service.pool.pool import Pool


def add_operation_route(router: APIRouter, operation: Operation[BaseModel]) -> None:
    @router.post(
        operation.path,
        name=operation.name,
        operation_id=operation.name,
        tags=["solving"],
        description=operation.summary,
        openapi_extra=describe_request(operation),
        responses={
            200: describe_response(operation),
            **describe_problems(400, 401, 403, 406, 408, 413, 415, 422, 503, 507),
        },
    )
    async def run_operation(request: Request, pool: PoolDep) -> Response:
        return await handle_operation(operation, request, pool)


async def handle_operation(operation: Operation[BaseModel], request: Request, pool: Pool) -> Response:
    state = await get_state(request)
    async with read_task(request, operation.name, state.settings, state.spool) as task:
        return build_response(await run_while_connected(request, pool.run(task)))

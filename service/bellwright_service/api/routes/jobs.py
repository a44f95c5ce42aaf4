"""The /jobs routes."""

import asyncio
import re
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from fastapi.sse import KEEPALIVE_COMMENT, EventSourceResponse, format_sse_event

from bellwright.core.errors import quote_value
from bellwright_service.api.content_negotiation import negotiate_format
from bellwright_service.api.dependencies import CallerDep, JobsDep, PoolDep, SettingsDep, SpoolDep, StateDep
from bellwright_service.api.openapi import (
    FORMAT_PARAMETER,
    RESULT_SELECT_PARAMETER,
    build_reference,
    describe_problems,
    describe_request,
    describe_response,
)
from bellwright_service.api.request_body import read_task
from bellwright_service.api.responses import build_response
from bellwright_service.core import problems
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.tasks import CHUNK_BYTES, RENDER, Reply, Task, close_body, get_body_size
from bellwright_service.execution.operations import JOB_OPERATION
from bellwright_service.jobs.failures import build_unknown_job_error
from bellwright_service.jobs.service import CALL_TIMEOUT_SECONDS
from bellwright_service.schemas.jobs import JobStatus

router = APIRouter(prefix="/jobs", tags=["jobs"])

# The timeout for moving a large body or result to or from the database.
_TRANSFER_TIMEOUT_SECONDS = 300
# An event stream polls the store at growing intervals, so that a short job is reported promptly.
_MIN_POLL_SECONDS = 0.005
_MAX_POLL_SECONDS = 0.25
_POLL_GROWTH_FACTOR = 1.15
# Below the idle timeouts of proxies and clients.
_KEEPALIVE_SECONDS = 3
_EVENT_DATA_SCHEMA = {
    "type": "string",
    "contentMediaType": "application/json",
    "contentSchema": build_reference(JobStatus),
}
_EVENT_SCHEMA = {"type": "object", "required": ["data"], "properties": {"data": _EVENT_DATA_SCHEMA}}


async def _validate_job_id(
    job_id: Annotated[str, Path(alias="id", description="The ID that POST /jobs returned.")],
) -> str:
    if not re.fullmatch("[0-9a-f]{32}", job_id):
        raise build_unknown_job_error()
    return job_id


JobId = Annotated[str, Depends(_validate_job_id)]
IdempotencyKey = Annotated[
    str, Header(max_length=255, description="Sent again with the same request, it returns the same job.")
]


@router.post(
    "",
    operation_id="submit_job",
    status_code=202,
    openapi_extra=describe_request(JOB_OPERATION),
    responses=describe_problems(401, 403, 406, 408, 413, 415, 422, 503, 507),
)
async def submit_job(
    request: Request,
    response: Response,
    caller: CallerDep,
    settings: SettingsDep,
    spool: SpoolDep,
    jobs: JobsDep,
    idempotency_key: IdempotencyKey = "",
) -> JobStatus:
    """Takes a `/solve` request, and solves it in the background. The job is stored before the response is sent."""
    # Report an unavailable store before the upload.
    await jobs.run_in_store(lambda _: None)
    async with read_task(request, JOB_OPERATION.name, settings, spool) as task:
        timeout = CALL_TIMEOUT_SECONDS if isinstance(task.body, bytes) else _TRANSFER_TIMEOUT_SECONDS
        job = await jobs.run_in_store(lambda store: store.submit(caller, idempotency_key or None, task), timeout)
    jobs.poll_queue()
    response.headers["Location"] = f"{request.scope.get('root_path', '')}/jobs/{job.id}"
    return job


@router.get("/{id}", operation_id="get_job", responses=describe_problems(401, 404, 422, 503, 507))
async def get_job(caller: CallerDep, jobs: JobsDep, job_id: JobId) -> JobStatus:
    """The job's state and progress."""
    return (await jobs.run_in_store(lambda store: store.find(caller, job_id))).status


@router.delete("/{id}", operation_id="cancel_job", responses=describe_problems(401, 403, 404, 422, 503, 507))
async def cancel_job(
    request: Request,
    caller: CallerDep,
    jobs: JobsDep,
    job_id: JobId,
    erase: Annotated[bool, Query(description="Also remove the job and its result, finished or not.")] = False,
) -> JobStatus:
    """Cancels a queued or running job. A finished job is unchanged."""
    # A misspelled `erase` would otherwise return 200 and keep the data.
    if unknown_keys := sorted(request.query_params.keys() - {"erase"}):
        raise ProblemDetailsError(
            422, f"There is no query parameter {quote_value(unknown_keys[0])}. To remove the job, use ?erase=true."
        )
    timeout = _TRANSFER_TIMEOUT_SECONDS if erase else CALL_TIMEOUT_SECONDS
    return await jobs.run_in_store(lambda store: store.cancel(caller, job_id, erase), timeout)


@router.get(
    "/{id}/result",
    operation_id="get_job_result",
    openapi_extra={"parameters": [FORMAT_PARAMETER, RESULT_SELECT_PARAMETER]},
    responses={
        200: describe_response(JOB_OPERATION),
        **describe_problems(400, 401, 404, 406, 409, 413, 422, 503, 507),
    },
)
async def get_job_result(request: Request, caller: CallerDep, jobs: JobsDep, pool: PoolDep, job_id: JobId) -> Response:
    """The result or the problem that `/solve` would have returned. 409 if the job is unfinished or cancelled."""
    job, submitted_format, stored_bytes = await jobs.run_in_store(lambda store: store.find(caller, job_id))
    query = request.scope["query_string"].decode(errors="replace")
    result_format = negotiate_format(query, request.headers.get("accept", ""), default=submitted_format)
    if job.error:
        return build_response(Reply(job.error["status"], problems.MEDIA_TYPE, orjson.dumps(job.error)))
    if job.state == "cancelled":
        raise ProblemDetailsError(409, "The job was cancelled, so it has no result. Submit it again.", state=job.state)
    if not job.finished:
        problem = ProblemDetailsError(
            409, f"The job is still {job.state}. Try again, or follow its events.", state=job.state
        )
        return build_response(problem.to_reply(), {"Retry-After": "1"})
    lookup = await jobs.run_in_store(lambda store: store.look_up_states(job_id, query, result_format))
    if lookup is not None:
        return build_response(lookup if isinstance(lookup, Reply) else await pool.run(lookup))
    async with jobs.large_results if stored_bytes > CHUNK_BYTES else nullcontext():
        archive = await jobs.run_in_store(lambda store: store.read(job_id), _TRANSFER_TIMEOUT_SECONDS)
        try:
            if not get_body_size(archive):
                raise build_unknown_job_error()
            return build_response(await pool.run(Task(RENDER, archive, query=query, format=result_format)))
        finally:
            close_body(archive)


# Not a generator route with response_class=EventSourceResponse, whose keep-alive interval is fixed at 15 s.
@router.get(
    "/{id}/events",
    operation_id="get_job_events",
    response_class=StreamingResponse,
    responses={
        200: {"content": {"text/event-stream": {"schema": _EVENT_SCHEMA}}},
        **describe_problems(401, 404, 422, 503, 507),
    },
)
async def get_job_events(caller: CallerDep, state: StateDep, jobs: JobsDep, job_id: JobId) -> StreamingResponse:
    """Server-sent events, each holding the job's status as JSON: one immediately, then one per change.

    The stream ends with the job. If it ends sooner, the server is stopping or the database is unavailable: reconnect.
    """

    async def iterate_events(job: JobStatus) -> AsyncIterator[bytes]:
        sent_job = None
        sent_time = 0.0
        poll_seconds = _MIN_POLL_SECONDS
        with suppress(ProblemDetailsError):
            while True:
                if job != sent_job or time.monotonic() - sent_time > _KEEPALIVE_SECONDS:
                    yield KEEPALIVE_COMMENT if job == sent_job else format_sse_event(data_str=job.model_dump_json())
                    sent_job = job
                    sent_time = time.monotonic()
                if job.finished or state.is_stopping:
                    return
                await asyncio.sleep(poll_seconds)
                poll_seconds = min(_POLL_GROWTH_FACTOR * poll_seconds, _MAX_POLL_SECONDS)
                job = await get_job(caller, jobs, job_id)

    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return EventSourceResponse(iterate_events(await get_job(caller, jobs, job_id)), headers=headers)

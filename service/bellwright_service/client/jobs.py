"""Waits for a job's result by following its event stream."""

import time
from collections.abc import Callable
from contextlib import closing
from urllib.parse import quote

import httpx
from httpx_sse import EventSource

from bellwright_service.client.errors import ServerError
from bellwright_service.client.retries import RECONNECT_SECONDS, build_reconnect_policy, is_unavailable_error
from bellwright_service.client.session import Session
from bellwright_service.schemas.jobs import JobProgress, JobStatus

OnProgress = Callable[[JobProgress], None]


def build_job_path(job_id: str) -> str:
    return f"/jobs/{quote(job_id, safe='')}"


def wait_for_result(session: Session, job_id: str, query: str, on_progress: OnProgress | None) -> bytes:
    """Return the job's result for `query`. Each outage of the server may last `session.retry_timeout` seconds."""
    path = build_job_path(job_id)
    call_with_retries = build_reconnect_policy(session.retry_timeout)
    try:
        while not call_with_retries(_read_events, session, path, on_progress):
            time.sleep(RECONNECT_SECONDS)
        return call_with_retries(session.send_request, "GET", f"{path}/result?{query}").content
    except (httpx.TransportError, ServerError) as error:
        if is_unavailable_error(error):
            error.add_note(f"Job {job_id} may still finish on the server.")
        raise


def _read_events(session: Session, job_path: str, on_progress: OnProgress | None) -> bool:
    """Read one event stream, and return whether the job finished."""
    status = None
    try:
        with closing(session.send_request("GET", f"{job_path}/events", stream=True)) as response:
            for event in EventSource(response).iter_sse():
                status = JobStatus.model_validate_json(event.data)
                if status.progress and on_progress:
                    on_progress(status.progress)
                if status.finished:
                    return True
    except httpx.TransportError:
        # After an event, this error begins a new outage, which gets the full retry timeout.
        if status is None:
            raise
    return False

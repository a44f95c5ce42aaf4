"""The client's public methods."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self
from uuid import uuid4

import httpx

from bellwright_service.client.encoding import ModelInput, encode_query, encode_request
from bellwright_service.client.jobs import OnProgress, build_job_path, wait_for_result
from bellwright_service.client.session import Session
from bellwright_service.core.tasks import Task
from bellwright_service.execution.operations import EVALUATE, JOB_OPERATION, OPERATIONS, SOLVE, Operation, ResponseT
from bellwright_service.schemas.answers import EvaluateAnswer, SolveAnswer
from bellwright_service.schemas.jobs import JobStatus

# After Ctrl-C, the user should not wait long for an unreachable server.
_CANCEL_TIMEOUT_SECONDS = 5


class Client:
    """A connection to one server.

    A method's `model` is a preset's name, a model form, a `Model` from formulas or a preset, a data frame or a file's
    path, and its `options` are the request's fields. Methods raise `ServerError` for an error response, and httpx's
    errors for an unreachable server.

    Args:
        url: The server. Without a scheme it means HTTPS, except on loopback.
        api_key: Defaults to BELLWRIGHT_API_KEY.
        patience: The seconds to keep retrying a busy server, or one that becomes unavailable during a job.
        timeout: The seconds without data after which a request fails.
        transport: Replaces httpx's default transport.
    """

    def __init__(
        self,
        url: str = "http://localhost:8000",
        *,
        api_key: str | None = None,
        patience: float = 60,
        timeout: float | None = 300,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        api_key = (api_key or os.environ.get("BELLWRIGHT_API_KEY", "")).strip()
        self._session = Session(url, api_key=api_key, retry_timeout=patience, timeout=timeout, transport=transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.http.close()

    def solve(
        self, model: ModelInput, *, job: bool = False, on_progress: OnProgress | None = None, **options: Any
    ) -> SolveAnswer:
        """Return the optimal values and policy. With `job` or `on_progress`, submit a job and wait for it."""
        return self._run_operation(SOLVE, model, options, job=job, on_progress=on_progress)

    def evaluate(self, model: ModelInput, policy: Any, **options: Any) -> EvaluateAnswer:
        """Return the values and regret of `policy`, which has an action or action probabilities per state."""
        return self._run_operation(EVALUATE, model, {"policy": policy, **options})

    def render(self, model: ModelInput, format: str, **options: Any) -> bytes:
        """Return the result as text, csv, npz, svg, png or vegalite. With a `policy`, return its evaluation."""
        operation = EVALUATE if "policy" in options else SOLVE
        return self.run_task(encode_request(operation.name, model, options, format))

    def presets(self) -> list[dict[str, Any]]:
        """Return each preset's `name`, `description`, `parameters` schema and `example` request."""
        return list(self._session.send_request("GET", "/presets").json())

    def submit(self, model: ModelInput, *, idempotency_key: str | None = None, **options: Any) -> JobStatus:
        """Submit a job. The same request with the same `idempotency_key` returns the same job."""
        return self._submit_task(encode_request(JOB_OPERATION.name, model, options, "json"), idempotency_key)

    def status(self, job_id: str) -> JobStatus:
        """Return the job's state and progress."""
        return JobStatus.model_validate_json(self._session.send_request("GET", build_job_path(job_id)).content)

    def cancel(self, job_id: str) -> JobStatus:
        """Cancel the job, unless it has finished, and return its status."""
        return JobStatus.model_validate_json(self._session.send_request("DELETE", build_job_path(job_id)).content)

    def result(self, job_id: str, on_progress: OnProgress | None = None, *, select: Any = None) -> SolveAnswer:
        """Wait for the job and return its result. Raises `ServerError` if it failed or was cancelled.

        `select` replaces the job's own, without solving again. `{}` stands for every state.
        """
        query = "format=json" if select is None else f"format=json&{encode_query({'select': select})}"
        body = wait_for_result(self._session, job_id, query, on_progress)
        return JOB_OPERATION.response_schema.model_validate_json(body)

    def run_task(self, task: Task) -> bytes:
        """Send an encoded request, and return the response's body."""
        return self._session.post_task(OPERATIONS[task.route].path, task).content

    def run_job(self, task: Task, on_progress: OnProgress | None = None) -> bytes:
        """Like `run_task`, but through a job, which KeyboardInterrupt cancels."""
        job_id = self._submit_task(task, None).id
        try:
            return wait_for_result(self._session, job_id, f"format={task.format}", on_progress)
        except KeyboardInterrupt:
            with suppress(httpx.TransportError):
                self._session.http.delete(build_job_path(job_id), timeout=_CANCEL_TIMEOUT_SECONDS)
            raise

    def _run_operation(
        self,
        operation: Operation[ResponseT],
        model: ModelInput,
        options: Mapping[str, Any],
        *,
        job: bool = False,
        on_progress: OnProgress | None = None,
    ) -> ResponseT:
        task = encode_request(operation.name, model, options, "json")
        body = self.run_job(task, on_progress) if job or on_progress else self.run_task(task)
        return operation.response_schema.model_validate_json(body)

    def _submit_task(self, task: Task, idempotency_key: str | None) -> JobStatus:
        response = self._session.post_task("/jobs", task, {"Idempotency-Key": idempotency_key or str(uuid4())})
        return JobStatus.model_validate_json(response.content)

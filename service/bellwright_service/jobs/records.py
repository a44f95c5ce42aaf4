"""The JSON documents in a job's row. Their keys are part of the stored format, whatever Python calls the fields."""

from typing import TypedDict

from bellwright import Progress
from bellwright_service.core.tasks import ARCHIVE, Body, Media, Task

# Jobs that were accepted under an earlier format treat every state without rows as terminal.
_EXPLICIT_TERMINAL_STATES_FORMAT = 2


class StoredRequest(TypedDict):
    media: Media
    gzipped: bool
    query: str
    format: str


class StoredProgress(TypedDict):
    iteration: int
    error_bound: float | None


def encode_request(task: Task) -> StoredRequest:
    # The order of the keys is stored too, in the digest that an idempotency key is checked against.
    return {"media": task.media, "gzipped": task.gzipped, "query": task.query, "format": task.format}


def decode_request(request: StoredRequest, body: Body, accepted_format: int) -> Task:
    """Return the task that computes the job's result archive. `request["format"]` applies when that is rendered."""
    return Task(
        "solve",
        body,
        media=request["media"],
        gzipped=request["gzipped"],
        query=request["query"],
        format=ARCHIVE,
        time_setting="job_time_limit",
        infer_terminal_states=accepted_format < _EXPLICIT_TERMINAL_STATES_FORMAT,
    )


def encode_progress(progress: Progress | None) -> StoredProgress | None:
    return None if progress is None else {"iteration": progress.iteration, "error_bound": progress.error_bound}

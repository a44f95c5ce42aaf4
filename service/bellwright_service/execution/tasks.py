"""Executes a task: parse the request, run its operation and render the result."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from bellwright import BellwrightError, Solution
from bellwright.core.selection import resolve_selection
from bellwright_service.core.budget import Budget
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import ARCHIVE, RENDER, Reply, Task, get_body_size, map_body
from bellwright_service.execution.operations import OPERATIONS, ProgressCallback, Result
from bellwright_service.execution.stored_results import find_requested_states
from bellwright_service.parsing.request import parse_request
from bellwright_service.rendering import OUTPUT_FORMATS, archive, has_columns, render_result

# Peak memory per byte of an archive while it is read. `Budget.reserve_output` covers the rendering.
_MEMORY_PER_ARCHIVE_BYTE = 3
_NULL_CONTEXT = nullcontext()


def execute_task(
    task: Task,
    settings: Settings,
    on_progress: ProgressCallback | None = None,
    reserve: Callable[[int], None] | None = None,
    solving: AbstractContextManager[None] = _NULL_CONTEXT,
) -> Reply:
    """Return the task's reply. Invalid input and exceeded limits give a reply with a problem document.

    Args:
        task: The request. The caller closes its body.
        settings: The source of the size limits.
        on_progress: Called with the solver's progress.
        reserve: Called with the task's estimated memory in bytes, before it is allocated.
        solving: Entered while the operation's function runs.
    """
    budget = Budget(
        settings.max_states, settings.max_transitions, settings.max_pairs, settings=settings, reserve=reserve
    )
    try:
        is_stored = task.route == RENDER
        result = _read_result(task, budget) if is_stored else _run_operation(task, budget, on_progress, solving)
        media_type, body = _serialize_result(result, task.format)
        budget.check_response_size(len(body))
    except BellwrightError as error:
        return ProblemDetailsError.from_error(error).to_reply()
    except ProblemDetailsError as problem:
        return problem.to_reply()
    progress = (result.iterations, result.error_bound) if isinstance(result, Solution) else None
    return Reply(200, media_type, body, progress)


def _read_result(task: Task, budget: Budget) -> Result:
    budget.reserve_memory("archive", _MEMORY_PER_ARCHIVE_BYTE * get_body_size(task.body))
    stored = archive.Archive(map_body(task.body))
    indices = find_requested_states(stored, task.query)
    budget.reserve_output(stored.model, stored.options, indices, has_columns=has_columns(task.format))
    return stored.read_solution(indices)


def _run_operation(
    task: Task, budget: Budget, on_progress: ProgressCallback | None, solving: AbstractContextManager[None]
) -> Result:
    operation = OPERATIONS[task.route]
    start_time = time.perf_counter()
    request = parse_request(task, operation.request_schema, operation.options_schema, budget)
    read_seconds = time.perf_counter() - start_time
    options = request.options.resolve_defaults(request.model)
    select = options.select
    indices = resolve_selection(request.model.states, select)
    # A job stores every state. Its `select` is only the default of a request for its result.
    is_deferred = task.format == ARCHIVE and select is not None
    if is_deferred:
        options = options.model_copy(update={"select": None})
        indices = None
    budget.reserve_pairs(request.model, options)
    budget.reserve_output(request.model, options, indices, has_columns=has_columns(task.format))
    with solving:
        result = operation.function(request._replace(options=options), on_progress)
    if is_deferred:
        result.options.select = select
    result.timing = {"read": read_seconds, **result.timing}
    return result


def _serialize_result(result: Result, format: str) -> tuple[str, bytes]:
    """Return the media type and the body."""
    if format == ARCHIVE and isinstance(result, Solution):
        return archive.MEDIA_TYPE, archive.write_archive(result)
    return OUTPUT_FORMATS[format].content_type, render_result(result, format)

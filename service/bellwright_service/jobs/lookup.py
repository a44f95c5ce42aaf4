"""Serves a few states of a stored result from the rows that hold them, without transferring the rest."""

from bellwright import BellwrightError
from bellwright.core.selection import SelectionSizeError
from bellwright_service.core.budget import Budget
from bellwright_service.core.problems import ProblemDetailsError
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import RENDER, Reply, Task
from bellwright_service.execution.stored_results import find_requested_states
from bellwright_service.jobs.bodies import PagedBody, PageLimitError
from bellwright_service.jobs.database import Database
from bellwright_service.rendering import OUTPUT_FORMATS, has_columns, render_result
from bellwright_service.rendering.archive import Archive, write_archive

# A lookup runs in the API process, which must stay responsive. A larger selection is left to a worker.
MAX_LOOKUP_STATES = 20_000
MAX_LOOKUP_ENTRIES = 200_000


def look_up_states(database: Database, settings: Settings, job_id: str, query: str, format: str) -> Reply | Task | None:
    """Return the reply for the states that `query` or else the job selects, or a small task that renders it.

    JSON is rendered here, so that a lookup never waits for a worker. None means that a worker needs the whole archive.

    Raises:
        ProblemDetailsError: If `select` is invalid, the response is too large, or the job has been deleted.
    """
    budget = Budget(settings=settings, reserve=None)
    try:
        with database.open_autocommit() as connection:
            archive = Archive(PagedBody(connection, job_id))
            indices = find_requested_states(archive, query, MAX_LOOKUP_STATES)
            if indices is None or len(indices) > MAX_LOOKUP_STATES:
                return None
            entry_count = budget.reserve_output(
                archive.model, archive.options, indices, has_columns=has_columns(format)
            )
            if entry_count > MAX_LOOKUP_ENTRIES:
                return None
            solution = archive.read_solution(indices)
            if format != "json":
                return Task(RENDER, write_archive(solution), format=format)
            body = render_result(solution, format)
    except (PageLimitError, SelectionSizeError):
        return None
    except BellwrightError as error:
        raise ProblemDetailsError.from_error(error) from None
    budget.check_response_size(len(body))
    return Reply(200, OUTPUT_FORMATS[format].content_type, body)

"""The states of a job's result that a request for it selects."""

from bellwright import EvaluateOptions
from bellwright.core.space import CodeArray
from bellwright.core.validation import validate_fields
from bellwright_service.parsing.query import parse_query
from bellwright_service.rendering.archive import Archive


def find_requested_states(archive: Archive, query: str, max_count: int | None = None) -> CodeArray | None:
    """Return the indices that `select` in `query` names, or else the job's own `select`; None for every state.

    Raises:
        InvalidInputError: If `select` is invalid, or holds more than `max_count` states.
    """
    if not (fields := parse_query(query, names={"select"})):
        return archive.read_default_selection()
    return archive.find_states(validate_fields(EvaluateOptions, fields).select, max_count)

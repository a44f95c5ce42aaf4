"""Errors as RFC 9457 problem documents."""

import errno
import logging
from http import HTTPStatus
from typing import Any

import orjson

from bellwright.core.errors import BellwrightError, FormulaError, LimitError, UnreadableError
from bellwright_service.core.tasks import Reply

MEDIA_TYPE = "application/problem+json"


class ProblemDetailsError(Exception):
    """Raised in a route or a worker, it becomes the response. `members` are extension members."""

    def __init__(self, status: int, detail: str, **members: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.members = {name: value for name, value in members.items() if value is not None}

    @staticmethod
    def from_error(error: BellwrightError) -> "ProblemDetailsError":
        if isinstance(error, LimitError):
            return build_limit_error(error.limit, str(error), field=error.field)
        if isinstance(error, FormulaError):
            return ProblemDetailsError(422, str(error), field=error.field, position=error.position)
        return ProblemDetailsError(400 if isinstance(error, UnreadableError) else 422, str(error), field=error.field)

    def to_reply(self) -> Reply:
        standard = {"type": "about:blank", "title": HTTPStatus(self.status).phrase, "status": self.status}
        return Reply(self.status, MEDIA_TYPE, orjson.dumps({**standard, "detail": self.detail, **self.members}))


class WorkerDiedError(ProblemDetailsError):
    """The worker exited before it replied. Unlike other problems, this one is transient."""

    def __init__(self) -> None:
        super().__init__(503, "The worker process ended before it answered, and has been replaced. Try again.")


def build_limit_error(limit: str, detail: str, *, status: int = 413, field: str | None = None) -> ProblemDetailsError:
    """Return a problem that names `limit`, the setting that the request exceeded."""
    detail = f"{detail} The server's setting is BELLWRIGHT_{limit.upper()}."
    return ProblemDetailsError(status, detail, limit=limit, field=field)


def build_internal_error(error: Exception) -> ProblemDetailsError:
    """Return the problem for an unexpected exception, and log it unless memory or disk space ran out."""
    if isinstance(error, MemoryError):
        return build_limit_error(
            "max_memory_bytes", "The server has too little memory for this request. Send a smaller model."
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return ProblemDetailsError(507, "The server has no disk space left for temporary files. Try again later.")
    logging.getLogger(__name__).error("Unexpected fault", exc_info=error)
    return ProblemDetailsError(500, "An internal error occurred. The server's log has the details.")


def build_body_limit_error(limit: str, max_bytes: int) -> ProblemDetailsError:
    hint = "Send a smaller model, or this one as npz, the most compact form."
    return build_limit_error(limit, f"The body is larger than the {max_bytes:,} bytes that {limit} allows. {hint}")

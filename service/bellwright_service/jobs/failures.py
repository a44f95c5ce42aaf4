"""The errors that are specific to jobs."""

from bellwright_service.core.problems import ProblemDetailsError, build_limit_error


class DatabaseUnavailableError(ProblemDetailsError):
    """The database is temporarily unreachable."""

    def __init__(self) -> None:
        super().__init__(503, "The job database is unavailable. Accepted jobs are safe: try again, or use /solve.")


class StoreConfigurationError(ProblemDetailsError):
    """The store cannot be opened until an operator acts."""

    def __init__(self, detail: str) -> None:
        super().__init__(503, detail)


class DiskFullError(ProblemDetailsError):
    """Nothing more can be stored until space is freed."""

    def __init__(self) -> None:
        super().__init__(
            507, "The disk that holds jobs is full. Earlier jobs are safe: free some space, and try again."
        )


def build_store_full_error(required_bytes: int, stored_bytes: int, max_bytes: int) -> ProblemDetailsError:
    detail = f"The job store cannot take {required_bytes:,} more bytes: it holds {stored_bytes:,} of {max_bytes:,}."
    if required_bytes > max_bytes:
        hint = "Send a smaller model, or request fewer result fields."
    else:
        hint = "Erase finished jobs with DELETE /jobs/ID?erase=true, or let them expire."
    return build_limit_error("max_stored_bytes", f"{detail} {hint}", status=507)


def build_unknown_job_error() -> ProblemDetailsError:
    return ProblemDetailsError(404, "There is no such job. Check the ID and the API key; a finished job also expires.")

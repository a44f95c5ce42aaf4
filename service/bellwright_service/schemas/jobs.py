"""The schemas of a job's status."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED: tuple[State, ...] = ("queued", "running")


class JobProgress(BaseModel):
    """The solver's latest progress report."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    iteration: int
    """Sweeps or rounds done so far."""
    error_bound: float | None
    """The current proven bound; null until one holds."""


class JobStatus(BaseModel):
    """A job's state, progress and timestamps."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    state: State
    """`succeeded`, `failed` and `cancelled` are final."""
    progress: JobProgress | None
    """Null until the solver first reports."""
    tries: int
    """The number of attempts so far. A job restarts if its worker dies."""
    created_at: datetime
    started_at: datetime | None
    """When the latest attempt began."""
    finished_at: datetime | None
    expires_at: datetime | None
    """When the finished job and its result will be removed."""
    error: dict[str, Any] | None
    """For a failed job, the problem document that its result route returns."""

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED

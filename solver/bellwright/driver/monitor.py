"""The time limit and the progress reports of one solve."""

from collections.abc import Callable
from math import inf
from time import perf_counter

from bellwright.core.results import Progress
from bellwright.driver.steps import Step

_REPORT_INTERVAL_SECONDS = 0.2
# The interval is at least this many times what a report took, since its bound may cost a sweep.
_REPORT_COST_RATIO = 20

ComputeBound = Callable[[], float | None]


class TimeLimitError(Exception):
    """The caller's `time_limit` came during work that has no partial result."""


class Monitor:
    """Counts the iterations and sweeps, and watches the clock."""

    def __init__(self, time_limit: float | None, on_progress: Callable[[Progress], None] | None) -> None:
        now = perf_counter()
        self.iteration_count = 0
        self.sweep_count = 0
        self._on_progress = on_progress
        self._next_report_time = now + _REPORT_INTERVAL_SECONDS
        self._deadline = now + (time_limit or inf)

    def count_step(self, step: Step) -> None:
        self.sweep_count += step.sweep_count
        if step.phase == "improvement":
            self.iteration_count += step.sweep_count

    def report_progress(self, compute_bound: ComputeBound | None = None) -> None:
        """Call `on_progress`, if a report is due."""
        if self._on_progress and (start_time := perf_counter()) >= self._next_report_time:
            self._on_progress(Progress(self.iteration_count, compute_bound() if compute_bound else None))
            end_time = perf_counter()
            cost = _REPORT_COST_RATIO * (end_time - start_time)
            self._next_report_time = end_time + max(_REPORT_INTERVAL_SECONDS, cost)

    def is_past_deadline(self) -> bool:
        return perf_counter() >= self._deadline

    def check_time_limit(self) -> None:
        """Report progress, and raise TimeLimitError past the deadline."""
        self.report_progress()
        if self.is_past_deadline():
            raise TimeLimitError

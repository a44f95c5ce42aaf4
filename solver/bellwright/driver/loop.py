"""The loops that run an algorithm's steps. They alone own stopping, counting and the history."""

from collections.abc import Callable
from typing import NamedTuple

from bellwright.core.iterate import Iterate
from bellwright.core.results import Status
from bellwright.driver.context import SolverContext
from bellwright.driver.monitor import ComputeBound
from bellwright.driver.steps import Step, Steps


class LoopResult(NamedTuple):
    stop_reason: Status | None
    """Set if a limit or `theta` ended the solve. Otherwise a certificate has yet to decide."""
    last_step: Step | None
    """None if the algorithm stalled."""


def run_iterations(
    context: SolverContext,
    steps: Steps,
    iterate: Iterate,
    is_converged: Callable[[Step], bool] | None = None,
    compute_bound: ComputeBound | None = None,
) -> LoopResult:
    """Record `steps`, which change `iterate`, until they end, one `is_converged`, or the caller's limit comes.

    `is_converged` is asked of improvements only, and never under `theta`. `compute_bound` serves progress reports.
    """
    options = context.options
    monitor = context.monitor
    is_converged = None if options.theta else is_converged
    for step in steps:
        monitor.count_step(step)
        if options.history != "none":
            snapshot = context.build_snapshot(iterate) if options.history == "full" else None
            context.history.record_step(step, monitor, snapshot)
        if step.is_last or (is_converged and step.phase == "improvement" and is_converged(step)):
            return LoopResult("converged" if options.theta else None, step)
        if options.max_iterations and monitor.iteration_count >= options.max_iterations:
            return LoopResult("iteration_limit", step)
        monitor.report_progress(compute_bound)
        if monitor.is_past_deadline():
            return LoopResult("time_limit", step)
    return LoopResult("precision_limit" if options.theta else None, None)


def run_auxiliary_solve(context: SolverContext, steps: Steps) -> Step | None:
    """Run steps that serve a certificate, and so stay out of the history. Return the last, or None on a stall.

    Raises TimeLimitError at the caller's time limit.
    """
    for step in steps:
        if step.is_last:
            return step
        context.monitor.check_time_limit()
    return None

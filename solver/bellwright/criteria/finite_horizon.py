"""Total reward over a finite number of steps, by backward induction."""

from dataclasses import dataclass

from bellwright.core.arrays import EPSILON
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import SparseMDP
from bellwright.core.results import Snapshot, Status
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.stages import Stage, StagewiseInduction
from bellwright.criteria.statewise_induction import StatewiseInduction
from bellwright.driver.context import SolverContext
from bellwright.driver.history import compute_batch_size
from bellwright.driver.loop import run_iterations
from bellwright.driver.monitor import TimeLimitError
from bellwright.driver.steps import Step, Steps
from bellwright.operators.bellman import BellmanOperator

# Statewise induction cannot skip the stages after a fixed point, so it is not tried where there are more than this.
_MAX_SKIPPED_STAGES = 100_000


def solve_finite_horizon(mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
    """See `Criterion`. `start` holds the final values."""
    return _run_induction(mdp, context, start)._replace(algorithm="backward_induction")


def _run_induction(mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
    horizon = context.options.horizon or 0
    is_stationary = context.model.iterate_stages is None and not len(context.model.infeasible_states)
    induction = (_StationaryInduction if is_stationary else _StagedInduction)(mdp, context, start.copy())
    result = induction.build_result(induction.run_stages())
    if result.stop_reason:
        return result
    if induction.completed_count < horizon:
        statewise = StatewiseInduction(mdp, context, start.copy())
        return statewise.build_result(statewise.run_stages(recorded_count=induction.completed_count))
    if induction.skipped_count > _MAX_SKIPPED_STAGES or context.is_acceptable(result.error, result.magnitude):
        return result
    statewise = StatewiseInduction(mdp, context, start)
    try:
        statewise.run_stages(recorded_count=horizon)
    except TimeLimitError:
        return result._replace(stop_reason="time_limit")
    return min(result, statewise.build_result(None), key=lambda candidate: candidate.error)


@dataclass(slots=True)
class _RunningBound:
    """One error bound for all states."""

    discount: float
    bound: float = 0.0
    policy_loss_bound: float = 0.0

    def add_errors(self, stage_count: int, rounding_error: float, tie_margin: float) -> None:
        """Each stage discounts the error so far, and adds its own."""
        discount = self.discount
        carried = discount**stage_count * (1 + 4 * EPSILON)
        added = min(stage_count, 1 / (1 - discount) if discount < 1 else stage_count) * (1 + 4 * EPSILON)
        self.bound = carried * self.bound + added * rounding_error
        self.policy_loss_bound = carried * self.policy_loss_bound + added * (2 * rounding_error + tie_margin)


class _StagedInduction(StagewiseInduction):
    """For a model that depends on the stage. It stops before a stage that has infeasible states."""

    skipped_count = 0

    def __init__(self, mdp: SparseMDP, context: SolverContext, iterate: Iterate) -> None:
        super().__init__(mdp, context, iterate)
        self._errors = _RunningBound(mdp.discount)
        self._next_magnitude = compute_magnitude(iterate.values)
        self._terminal_magnitude = compute_magnitude(mdp.terminal_value)

    def build_result(self, stop_reason: Status | None) -> CriterionResult:
        return self._build_result(self._errors.bound, self._errors.policy_loss_bound, stop_reason)

    def _is_supported(self, stage: Stage) -> bool:
        return not len(stage.model.infeasible_states)

    def _apply_backup(self, stage: Stage) -> Step:
        mdp = stage.mdp
        iterate = self._iterate
        if not mdp.pair_count:
            iterate.values = mdp.terminal_value.copy()
            return Step("improvement", 0.0)
        operator = BellmanOperator(mdp, iterate)
        tie_margin = 2 * mdp.compute_rounding_error(self._next_magnitude)
        sweep = operator.sweep(improve=True, tie_margin=tie_margin, keep_action_on_tie=False)
        if not self.completed_count:
            _restore_terminal_values(mdp, iterate)
        self._errors.add_errors(1, mdp.compute_rounding_error(max(sweep.magnitude, self._next_magnitude)), tie_margin)
        self._next_magnitude = max(sweep.max_value, -sweep.min_value, self._terminal_magnitude)
        return Step("improvement", sweep.delta, sweep.change_count)


class _StationaryInduction:
    """For a model that is the same at every stage. It batches the sweeps, and skips those after a fixed point."""

    def __init__(self, mdp: SparseMDP, context: SolverContext, iterate: Iterate) -> None:
        self.completed_count = 0
        self.skipped_count = 0
        self._mdp = mdp
        self._context = context
        self._iterate = iterate
        self._stages: list[Snapshot] | None = [] if "stages" in context.options.extras else None
        self._next_stage_values = iterate.values.copy()
        self._errors = _RunningBound(mdp.discount)

    def run_stages(self) -> Status | None:
        return run_iterations(self._context, self._iterate_steps(), self._iterate).stop_reason

    def _iterate_steps(self) -> Steps:
        mdp = self._mdp
        iterate = self._iterate
        horizon = self._context.options.horizon or 0
        # A sweep measures the states that it updates, but the first also reads the terminal states' final values.
        final_magnitude = compute_magnitude(iterate.values)
        rounding_error = mdp.compute_rounding_error(final_magnitude)
        operator = BellmanOperator(mdp, iterate)
        remaining = horizon
        while remaining:
            is_first = remaining == horizon
            if remaining == 1:
                self._next_stage_values = iterate.values.copy()
            is_batched = not is_first and remaining > 1 and self._stages is None
            count = min(compute_batch_size(horizon - remaining), remaining - 1) if is_batched else 1
            sweep = operator.sweep(improve=True, count=count, tie_margin=2 * rounding_error, keep_action_on_tie=False)
            rounding_error = sweep.rounding_error
            if is_first and operator.has_fixed_states:
                _restore_terminal_values(mdp, iterate)
                operator = BellmanOperator(mdp, iterate)
            # Once a sweep changes nothing, every further one would compute the same numbers.
            stage_count = remaining - 1 if is_batched and sweep.delta == 0 else len(sweep.deltas)
            self.skipped_count += stage_count - len(sweep.deltas)
            magnitude = max(sweep.magnitude, final_magnitude) if is_first else sweep.magnitude
            self._errors.add_errors(stage_count, mdp.compute_rounding_error(magnitude), sweep.tie_margin)
            if self._stages is not None:
                self._stages.append(self._context.build_snapshot(iterate))
            remaining -= stage_count
            self.completed_count += stage_count
            yield Step("improvement", sweep.delta, sweep.change_count, stage_count, is_last=not remaining)

    def build_result(self, stop_reason: Status | None) -> CriterionResult:
        return CriterionResult(
            self._iterate,
            None if stop_reason else self._errors.bound,
            self._errors.policy_loss_bound,
            stop_reason,
            next_stage_values=self._next_stage_values,
            stages=None if self._stages is None else self._stages[::-1],
        )


def _restore_terminal_values(mdp: SparseMDP, iterate: Iterate) -> None:
    """Before the last step, terminal states have their own values and not their final values."""
    is_terminal = ~mdp.is_active()
    iterate.values[is_terminal] = mdp.terminal_value[is_terminal]

"""Policy iteration on one block of states, with inexact evaluation (an inexact Newton method)."""

from collections.abc import Callable, Generator
from math import inf

import numpy as np

from bellwright.core.arrays import IndexArray
from bellwright.driver.steps import Step, Steps
from bellwright.graph.rows import LONG_ROW_LENGTH
from bellwright.operators.bellman import BellmanOperator, SweepStatistics
from bellwright.operators.evaluator import EvaluationStatistics, PolicyEvaluator

ComputeTarget = Callable[[float], float]
"""Returns the Bellman residual that is small enough, given the largest absolute value."""

# An evaluation shrinks the residual by this much while the policy changes, and by this much once it does not.
_ROUGH_RTOL = 0.03
_FINE_RTOL = 1e-5
# An evaluation that leaves a residual is exact for rewards that are off by as much. Shrinking the current residual
# is therefore not enough: one policy change can raise it by 1/(1 − discount), and the iteration then cycles. So it
# must also end below this fraction of the smallest residual so far.
_FORCING_FRACTION = 0.3
# The fraction of the target residual that an evaluation may leave, and of the rounding error that is aimed at.
_TARGET_FRACTION = 0.25
# A residual below this fraction of the smallest so far counts as progress.
_PROGRESS_RATIO = 0.7
# The iteration has stalled after this many iterations without any progress, in total,
_MAX_STALE_ITERATIONS = 4
# or after this many in a row that raise the values but do not shrink the residual.
_MAX_SLOW_ITERATIONS = 24
# In-place sweeps after each improvement, in alternating order. They carry a change along a whole chain of states.
_EXTRA_SWEEP_COUNT = 3
# A value below this many times the previous magnitude comes from a nearly improper policy, not from the optimum.
_MAX_MAGNITUDE_GROWTH = 10
# Initial sweeps continue, after the first few, while each shrinks the change by this factor.
_MIN_INITIAL_SWEEPS = 4
_INITIAL_SWEEP_CONTRACTION = 0.3
# They have informed the policy if they shrank the change by this much in all.
_INFORMATIVE_REDUCTION = 0.05
# Among very many actions, the first iterations compare about this many, if that skips enough of them.
_SAMPLED_ACTION_COUNT = 24
_MIN_SAMPLING_STRIDE = 4
_MAX_SAMPLED_ITERATIONS = 10
_SAMPLED_REDUCTION = 0.01


class InexactPolicyIteration:
    """`operator` and `evaluator` work on the same iterate and block."""

    def __init__(
        self,
        operator: BellmanOperator,
        evaluator: PolicyEvaluator,
        compute_target: ComputeTarget,
        *,
        in_place: bool,
        uses_extra_sweeps: bool,
    ) -> None:
        self._operator = operator
        self._evaluator = evaluator
        self._compute_target = compute_target
        self._in_place = in_place
        self._uses_extra_sweeps = uses_extra_sweeps
        self._target_residual = 0.0

    def iterate_initial_sweeps(self) -> Generator[Step, None, bool]:
        """Run Gauss-Seidel value iteration while it converges fast. Return whether that informed the policy."""
        deltas: list[float] = []
        while len(deltas) < _MIN_INITIAL_SWEEPS or deltas[-1] <= _INITIAL_SWEEP_CONTRACTION * deltas[-2]:
            step = self._build_step(self._operator.sweep(improve=True, in_place=self._in_place))
            yield step
            deltas.append(step.delta)
        return deltas[-1] <= _INFORMATIVE_REDUCTION * deltas[0]

    def iterate_sampled_actions(self) -> Steps:
        """Among very many actions, improve over evenly spaced ones, which gets most of the way at part of the cost."""
        mdp = self._operator.mdp
        stride = mdp.pair_count // mdp.state_count // _SAMPLED_ACTION_COUNT
        # Short rows share their cache lines, so skipping some would save little.
        if stride < _MIN_SAMPLING_STRIDE or mdp.transition_count < LONG_ROW_LENGTH * mdp.pair_count:
            return
        first_delta = 0.0
        for _ in range(_MAX_SAMPLED_ITERATIONS):
            evaluation = self._evaluator.evaluate(_ROUGH_RTOL)
            yield Step("evaluation", evaluation.max_change)
            sweep = self._improve_policy(evaluation, in_place=False, stride=stride)
            yield Step.from_sweep("improvement", sweep)
            first_delta = first_delta or sweep.delta
            if not sweep.change_count or sweep.delta < _SAMPLED_REDUCTION * first_delta:
                return

    def iterate_policies(self, proper_policy: IndexArray | None, *, is_closed: bool) -> Steps:
        """Has a last step if it converges, and ends without one if it stalls.

        `proper_policy` replaces an improper part of the policy, and is updated to the last proper one.
        """
        operator = self._operator
        progress = _Progress(self._evaluator.compute_residual())
        rtol = _ROUGH_RTOL
        max_magnitude = inf
        while not progress.is_stalled:
            if proper_policy is not None:
                self._evaluator.make_proper(proper_policy)
                proper_policy[operator.states] = operator.iterate.policy[operator.states]
            atol = _TARGET_FRACTION * self._target_residual
            evaluation = self._evaluator.evaluate(rtol, atol, _FORCING_FRACTION * progress.min_residual)
            yield Step("evaluation", evaluation.max_change)
            if not evaluation.converged:
                return
            if evaluation.magnitude > max_magnitude and not is_closed:
                evaluation = evaluation._replace(magnitude=self._limit_values(-max_magnitude))
            sweep = self._improve_policy(evaluation, in_place=self._in_place)
            progress.record_iteration(evaluation, sweep)
            max_magnitude = _MAX_MAGNITUDE_GROWTH * sweep.magnitude or inf
            step = self._build_step(sweep)
            is_at_rounding = progress.stale_count and sweep.delta <= sweep.rounding_error
            yield step._replace(is_last=True) if is_at_rounding else step
            rtol = _ROUGH_RTOL ** max(1, progress.stale_count) if sweep.change_count else _FINE_RTOL
            for _ in range(_EXTRA_SWEEP_COUNT if self._uses_extra_sweeps else 0):
                if not sweep.change_count:
                    break
                operator.invert_order()
                sweep = operator.sweep(improve=True, in_place=self._in_place, reward_offset=evaluation.gain)
                yield self._build_step(sweep)

    def _improve_policy(self, evaluation: EvaluationStatistics, *, in_place: bool, stride: int = 1) -> SweepStatistics:
        tie_margin = self._operator.mdp.compute_rounding_error(evaluation.magnitude + abs(evaluation.gain))
        return self._operator.sweep(
            improve=True, in_place=in_place, tie_margin=tie_margin, reward_offset=evaluation.gain, stride=stride
        )

    def _limit_values(self, min_value: float) -> float:
        """Return the block's largest absolute value afterwards."""
        values = self._operator.iterate.values
        clipped = np.maximum(values[self._operator.states], min_value)
        values[self._operator.states] = clipped
        return float(np.abs(clipped).max())

    def _build_step(self, sweep: SweepStatistics) -> Step:
        self._target_residual = max(self._compute_target(sweep.magnitude), _TARGET_FRACTION * sweep.rounding_error)
        return Step.from_sweep("improvement", sweep, is_last=sweep.delta <= self._target_residual)


class _Progress:
    """Counts the iterations that set no record: for the least residual, or the highest gain or mean value."""

    def __init__(self, initial_residual: float) -> None:
        self.min_residual = initial_residual or inf
        self.stale_count = 0
        self._slow_count = 0
        self._min_delta = inf
        self._max_gain = -inf
        self._max_mean_value = -inf

    @property
    def is_stalled(self) -> bool:
        return self.stale_count >= _MAX_STALE_ITERATIONS or self._slow_count >= _MAX_SLOW_ITERATIONS

    def record_iteration(self, evaluation: EvaluationStatistics, sweep: SweepStatistics) -> None:
        is_shrinking = sweep.delta < _PROGRESS_RATIO * self._min_delta
        rise = max(evaluation.gain - self._max_gain, evaluation.mean_value - self._max_mean_value)
        self.stale_count += not (is_shrinking or rise > sweep.rounding_error)
        self._slow_count = 0 if is_shrinking else self._slow_count + 1
        self.min_residual = min(self.min_residual, sweep.delta)
        self._min_delta = min(self._min_delta, sweep.delta)
        self._max_gain = max(self._max_gain, evaluation.gain)
        self._max_mean_value = max(self._max_mean_value, evaluation.mean_value)

"""Backward induction with a running error bound per state (Wilkinson), and with states of value −∞.

It is several times slower than plain sweeps, whose one bound follows the largest value of any state at any stage.
"""

import numpy as np

from bellwright.core.arrays import FloatArray, make_read_only
from bellwright.core.errors import build_overflow_error
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import UNDERFLOW, SparseMDP
from bellwright.core.results import Status
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.stages import Stage, StagewiseInduction
from bellwright.driver.context import SolverContext
from bellwright.driver.steps import Step
from bellwright.graph.rows import select_best_pairs
from bellwright.operators.kernels.q_values import compute_q_values
from bellwright.reductions import select_first_pairs


class StatewiseInduction(StagewiseInduction):
    """NaN stands for −∞: a state that cannot avoid an infeasible one in time."""

    def __init__(self, mdp: SparseMDP, context: SolverContext, iterate: Iterate) -> None:
        super().__init__(mdp, context, iterate)
        self._errors = np.zeros(mdp.state_count)
        """Per state, how far both the optimum and the policy's value can be from the value."""
        self._undecided_pairs = np.empty(0, np.bool_)

    def build_result(self, stop_reason: Status | None) -> CriterionResult:
        bound = compute_magnitude(self._errors)
        result = self._build_result(bound, 2 * bound, stop_reason)
        return result._replace(undecided_pairs=None if stop_reason else self._undecided_pairs)

    def _apply_backup(self, stage: Stage) -> Step:
        mdp = stage.mdp
        error_mdp = mdp.replace_rewards(mdp.relative_error * np.abs(mdp.reward) + mdp.reward_error)
        is_active = mdp.is_active()
        pair_counts = np.diff(mdp.pair_start)
        q_values = compute_q_values(mdp, self._next_values)
        if np.isinf(q_values).any():
            raise build_overflow_error()
        q_values[np.isnan(q_values)] = -np.inf
        input_errors = self._errors + mdp.relative_error * np.abs(self._next_values)
        q_errors = np.nan_to_num(compute_q_values(error_mdp, input_errors)) * (1 + 2 * mdp.relative_error) + UNDERFLOW
        values = _compute_state_maxima(mdp, q_values)
        gaps = np.nan_to_num(np.repeat(values, pair_counts) - q_values, posinf=np.inf)
        policy = select_first_pairs(mdp, gaps <= np.repeat(mdp.relative_error * np.abs(values), pair_counts))
        self._errors = _compute_state_maxima(mdp, q_errors - gaps)
        chosen = policy[is_active]
        self._errors[is_active] = np.maximum(self._errors[is_active], gaps[chosen] + q_errors[chosen])
        self._undecided_pairs = gaps <= q_errors + np.repeat(self._errors, pair_counts)
        values[~is_active] = mdp.terminal_value[~is_active]
        values[np.isinf(values)] = np.nan
        values[stage.model.infeasible_states] = np.nan
        change_count = int(np.count_nonzero(policy != self._iterate.policy))
        self._iterate.values = values
        self._iterate.policy = policy
        return Step("improvement", compute_magnitude(values - self._next_values), change_count)


def _compute_state_maxima(mdp: SparseMDP, pair_scores: FloatArray) -> FloatArray:
    """Each state's highest score, and 0 for a state without pairs."""
    if not mdp.pair_count:
        return np.zeros(mdp.state_count)
    best = select_best_pairs(mdp.pair_start, make_read_only(pair_scores))
    return np.where(mdp.is_active(), pair_scores.take(best, mode="clip"), 0.0)

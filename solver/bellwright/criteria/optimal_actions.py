"""Q-values, and the actions that a result's bound cannot exclude."""

from math import inf

import numpy as np

from bellwright.core.arrays import BoolArray, FloatArray
from bellwright.core.iterate import compute_magnitude
from bellwright.core.mdp import SparseMDP
from bellwright.criteria.protocol import CriterionResult
from bellwright.operators.kernels import q_values as kernels

# Two Q-values are compared, and each has the rounding of its own backup and of the values that it reads.
_ROUNDING_ERROR_COUNT = 8


def compute_q_values(mdp: SparseMDP, result: CriterionResult) -> FloatArray:
    """Return a Q-value per pair: relative to the gain if there is one, and NaN for a loss without bound."""
    values = result.iterate.values if result.next_stage_values is None else result.next_stage_values
    q_values = kernels.compute_q_values(mdp, values)
    return q_values if result.gain is None else q_values - result.gain[mdp.list_pair_states()]


def find_optimal_pairs(mdp: SparseMDP, result: CriterionResult, q_values: FloatArray) -> BoolArray:
    """Return the pairs that the error bound cannot tell from the best, and always the policy's own."""
    # Under the average criterion, Q-values rest on the bias, which is only as good as the algorithm left it.
    if result.bound is None or (result.gain is not None and result.stop_reason) or not mdp.pair_count:
        return np.ones(mdp.pair_count, np.bool_)
    q_values = np.where(np.isnan(q_values), -inf, q_values)
    if result.gain_optimal_pairs is not None:
        q_values[~result.gain_optimal_pairs] = -inf
    is_active = mdp.is_active()
    best = np.maximum.reduceat(q_values, mdp.pair_start[:-1][is_active].astype(np.intp))
    rounding_error = mdp.compute_rounding_error(compute_magnitude(result.iterate.values))
    margin = 2 * result.bound + _ROUNDING_ERROR_COUNT * rounding_error
    is_optimal: BoolArray = q_values >= np.repeat(best, np.diff(mdp.pair_start)[is_active]) - margin
    is_optimal[result.iterate.policy[is_active]] = True
    return is_optimal if result.undecided_pairs is None else is_optimal | result.undecided_pairs

"""The arithmetic that the certificates trust. Each result comes with a bound on its own rounding error."""

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, IndexArray
from bellwright.core.jit.decorators import inlined, kernel
from bellwright.core.mdp import UNDERFLOW, SparseMDP
from bellwright.core.row_access import (
    get_probability,
    get_reward,
    get_successor,
    locate_row,
)


@inlined
def _compute_expected_change(
    mdp: SparseMDP, pair: int, value: float, values: FloatArray, relative_error: float
) -> tuple[float, float]:
    """Return γPv − v for one pair, and its error bound. Summing differences of values keeps that small."""
    total = absolute_total = 0.0
    row = locate_row(mdp, pair)
    for entry in range(row.length):
        term = get_probability(mdp, row, entry) * (values[get_successor(mdp, row, entry)] - value)
        total += term
        absolute_total += abs(term)
    decay = (1 - mdp.discount) * value
    error = relative_error * (absolute_total + abs(decay)) + mdp.discount_error * abs(value)
    return mdp.discount * total - decay, error + UNDERFLOW * (absolute_total > 0 or value != 0)


@kernel
def compute_advantages(mdp: SparseMDP, values: FloatArray, error: FloatArray, relative_error: float) -> FloatArray:
    """Return r + γPv − v for every pair, and add each one's rounding error bound to `error`."""
    result = np.empty(len(mdp.stored_reward))
    for state in range(len(values)):
        for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1]):
            expected_change, change_error = _compute_expected_change(mdp, pair, values[state], values, relative_error)
            result[pair] = get_reward(mdp, pair) + expected_change
            error[pair] += change_error + relative_error * abs(get_reward(mdp, pair))
    return result


@kernel
def compute_bound_multipliers(
    residual: SparseMDP, error: FloatArray, states: IndexArray, weight: FloatArray, relative_error: float
) -> tuple[float, float, FloatArray]:
    """Bound the optimum of an MDP whose rewards are advantages by multiples of `weight`.

    Returns the least c such that c × weight is above the optimum (inf if there is none), the least c such that some
    policy earns −c × weight, and a multiplier per pair: a policy earns −c × weight if none of its pairs' exceeds c.
    """
    multiplier = np.full(len(error), np.inf)
    upper_scale = 0.0
    max_upper_scale = np.inf
    lower_scale = 0.0
    for state in states:
        min_multiplier = np.inf
        for pair in range(residual.pair_start[state], residual.pair_start[state + 1]):
            expected_change, change_error = _compute_expected_change(
                residual, pair, weight[state], weight, relative_error
            )
            descent = -expected_change - change_error
            max_advantage = get_reward(residual, pair) + error[pair]
            if descent > 0:
                loss = error[pair] - get_reward(residual, pair)
                multiplier[pair] = 0.0 if loss <= 0 else loss / descent + UNDERFLOW
                min_multiplier = min(min_multiplier, multiplier[pair])
                if not max_advantage <= upper_scale * descent:
                    upper_scale = max_advantage / descent + UNDERFLOW if max_advantage == max_advantage else np.inf
            elif not max_advantage <= 0:
                upper_scale = np.inf
            elif max_advantage > max_upper_scale * descent:
                max_upper_scale = max_advantage / descent
        lower_scale = max(lower_scale, min_multiplier)
    upper_scale *= 1 + 8 * EPSILON
    return (
        upper_scale if upper_scale * (1 + 8 * EPSILON) <= max_upper_scale else np.inf,
        lower_scale * (1 + 8 * EPSILON),
        multiplier,
    )


@kernel
def select_allowed_pairs(
    residual: SparseMDP,
    error: FloatArray,
    multiplier: FloatArray,
    required_multiplier: float,
    max_multiplier: float,
    tie_margin: float,
) -> tuple[IndexArray, BoolArray, bool]:
    """Allow the pairs within `required_multiplier`, and those within `max_multiplier` that lose at most `tie_margin`.

    Returns each state's first allowed pair, all allowed pairs, and whether no possible tie before that was refused.
    """
    policy = residual.pair_start[:-1].copy()
    allowed = np.zeros(len(multiplier), np.bool_)
    ties_resolved = True
    for state in range(len(policy)):
        found = False
        for pair in range(residual.pair_start[state], residual.pair_start[state + 1]):
            is_tied = get_reward(residual, pair) + error[pair] >= -tie_margin
            allowed[pair] = multiplier[pair] <= required_multiplier or (
                is_tied and multiplier[pair] <= max_multiplier and multiplier[pair] < np.inf
            )
            if not found:
                policy[state] = pair
                found = allowed[pair]
                ties_resolved &= found or not is_tied
    return policy, allowed, ties_resolved

"""The Bellman backup."""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray
from bellwright.core.jit.decorators import ONE, inlined, kernel, lean_kernel, unsigned
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    get_reward,
)
from bellwright.graph.rows import LONG_ROW_LENGTH, PREFETCH_DISTANCE, prefetch_row
from bellwright.operators.kernels.pair_blocks import compute_block_q_values, has_one_row, list_block_pairs
from bellwright.operators.kernels.q_values import compute_q_value

_PREFETCH_DISTANCE = unsigned(PREFETCH_DISTANCE)


class BackupOptions(NamedTuple):
    improve: bool
    """Maximize over the actions, rather than follow the policy."""
    tie_margin: float
    """Actions within this of the best Q-value are tied, and the first of them is taken."""
    keep_action_on_tie: bool
    """A tie keeps the policy's action, so that policy iteration cannot cycle."""
    reward_offset: float
    """Subtracted from every reward."""
    relaxation_factor: float
    """The fraction of each change that is applied."""
    upper_bound_offset: float
    """No Q-value exceeds its entry of `q_upper_bound` plus this."""
    group_shift: int
    """Up to 2**group_shift consecutive pairs of a state share an entry of `q_upper_bound`."""
    stride: int
    """Above 1, only every stride-th pair of a state is compared with the policy's."""


class _ArgmaxState(NamedTuple):
    """The best of a state's pairs so far, and upper bounds on the Q-values before it and before the policy's pair."""

    best_q: float
    best_pair: int
    max_q_before_best: float
    policy_q: float
    max_q_before_policy: float


@inlined
def _update_argmax(argmax: _ArgmaxState, pair: int, candidate: float, policy_pair: int) -> _ArgmaxState:
    best_q, best_pair, max_q_before_best, policy_q, max_q_before_policy = argmax
    policy_q, max_q_before_policy = (candidate, best_q) if pair == policy_pair else (policy_q, max_q_before_policy)
    if candidate > best_q:
        return _ArgmaxState(candidate, pair, best_q, policy_q, max_q_before_policy)
    return _ArgmaxState(best_q, best_pair, max_q_before_best, policy_q, max_q_before_policy)


@inlined
def _compare_pairs(
    mdp: SparseMDP, first: int, end: int, stride: int, values: FloatArray, policy_pair: int, argmax: _ArgmaxState
) -> tuple[_ArgmaxState, float]:
    """Update `argmax` with the pairs from `first` to `end`. Also return their highest Q-value."""
    pair = unsigned(first)
    group_max_q = -np.inf
    while len(mdp.pair_row):
        pairs = list_block_pairs(pair, stride)
        if pairs[-1] >= end or not has_one_row(mdp, pairs):
            break
        for candidate in compute_block_q_values(mdp, pairs, values):
            argmax = _update_argmax(argmax, pair, candidate, policy_pair)
            group_max_q = max(group_max_q, candidate)
            pair += stride
    while pair < end:
        candidate = compute_q_value(mdp, pair, values)
        argmax = _update_argmax(argmax, pair, candidate, policy_pair)
        group_max_q = max(group_max_q, candidate)
        pair += stride
    return argmax, group_max_q


@inlined
def _locate_group(state: int, first: int, end: int, group_shift: int) -> tuple[int, int]:
    """Return the index in `q_upper_bound` of the group that starts at pair `first`, and the group's end."""
    return (first >> group_shift) + state, min(((first >> group_shift) + ONE) << group_shift, unsigned(end))


@inlined
def _compare_uneliminated_pairs(
    mdp: SparseMDP, state: int, values: FloatArray, policy_pair: int, q_upper_bound: FloatArray, options: BackupOptions
) -> _ArgmaxState:
    """Skip each group of pairs whose upper bound is more than `tie_margin` below the best Q-value so far."""
    first = unsigned(mdp.pair_start[state])
    end = mdp.pair_start[state + ONE]
    group_shift = unsigned(options.group_shift)
    policy_q = compute_q_value(mdp, policy_pair, values)
    argmax = _ArgmaxState(-np.inf, policy_pair, -np.inf, policy_q, -np.inf)
    threshold = policy_q - options.tie_margin
    while first < end:
        slot, stop = _locate_group(state, first, end, group_shift)
        best_q, best_pair, max_q_before_best, _, max_q_before_policy = argmax
        if first == policy_pair and stop == first + ONE:
            q_upper_bound[slot] = policy_q - options.upper_bound_offset
            argmax = (
                _ArgmaxState(policy_q, first, best_q, policy_q, best_q)
                if policy_q > best_q
                else _ArgmaxState(best_q, best_pair, max_q_before_best, policy_q, best_q)
            )
        elif q_upper_bound[slot] + options.upper_bound_offset < threshold:
            argmax = _ArgmaxState(
                max(best_q, q_upper_bound[slot] + options.upper_bound_offset),
                best_pair,
                max_q_before_best,
                policy_q,
                max_q_before_policy,
            )
        else:
            argmax, group_max_q = _compare_pairs(mdp, first, stop, ONE, values, policy_pair, argmax)
            q_upper_bound[slot] = group_max_q - options.upper_bound_offset
            threshold = max(threshold, group_max_q - options.tie_margin)
        first = stop
    return argmax


@inlined
def _prefetch_candidate_rows(
    mdp: SparseMDP, state: int, policy_pair: int, q_upper_bound: FloatArray, threshold: float
) -> None:
    """For groups of one pair. Prefetching the policy's row again is cheaper than a branch."""
    for pair in range(mdp.pair_start[state], mdp.pair_start[state + ONE]):
        prefetch_row(mdp, pair if q_upper_bound[pair + state] >= threshold else policy_pair)


@lean_kernel
def apply_backup(
    mdp: SparseMDP,
    states: IndexArray,
    values: FloatArray,
    updated: FloatArray,
    policy: IndexArray,
    q_upper_bound: FloatArray,
    options: BackupOptions,
) -> tuple[float, float, float, float, float, float]:
    """Back up `states`, none of them terminal, in order. Passing `values` as `updated` makes it Gauss-Seidel.

    A non-empty `q_upper_bound` enables action elimination, and is updated.
    Returns the first six fields of `SweepStatistics`.
    """
    min_change = np.inf
    max_change = -np.inf
    min_value = np.inf
    max_value = -np.inf
    min_action_gap = np.inf
    change_count = 0
    long_rows = mdp.transition_count >= LONG_ROW_LENGTH * len(mdp.stored_reward)
    for index in range(unsigned(len(states))):
        if long_rows and index + _PREFETCH_DISTANCE < len(states):
            upcoming_state = states[index + _PREFETCH_DISTANCE]
            prefetch_row(mdp, policy[upcoming_state])
            if len(q_upper_bound) and not options.group_shift:
                _prefetch_candidate_rows(
                    mdp,
                    upcoming_state,
                    policy[upcoming_state],
                    q_upper_bound,
                    values[upcoming_state] + min_change - options.upper_bound_offset,
                )
        state = states[index]
        policy_pair = unsigned(policy[state])
        first = mdp.pair_start[state]
        end = mdp.pair_start[state + ONE]
        if options.improve and end - first > 1:
            if len(q_upper_bound):
                argmax = _compare_uneliminated_pairs(mdp, state, values, policy_pair, q_upper_bound, options)
            else:
                policy_q = compute_q_value(mdp, policy_pair, values) if options.stride > 1 else -np.inf
                argmax = _ArgmaxState(policy_q, policy_pair, -np.inf, policy_q, -np.inf)
                argmax, _ = _compare_pairs(mdp, first, end, unsigned(options.stride), values, policy_pair, argmax)
            best_q, chosen, max_q_before, policy_q, max_q_before_policy = argmax
            if options.keep_action_on_tie and policy_q >= best_q - options.tie_margin:
                chosen = policy_pair
                max_q_before = max_q_before_policy
            elif max_q_before >= best_q - options.tie_margin:
                best_pair = chosen
                chosen = unsigned(first)
                while chosen < best_pair and compute_q_value(mdp, chosen, values) < best_q - options.tie_margin:
                    chosen += ONE
            min_action_gap = min(min_action_gap, best_q - max_q_before)
            change_count += chosen != policy_pair
            policy[state] = chosen
        else:
            best_q = compute_q_value(mdp, policy_pair, values)
        best_q -= options.reward_offset
        change = best_q - values[state]
        updated[state] = (
            best_q if options.relaxation_factor == 1 else values[state] + options.relaxation_factor * change
        )
        min_change = min(min_change, change)
        max_change = max(max_change, change)
        min_value = min(min_value, best_q)
        max_value = max(max_value, best_q)
    return min_change, max_change, min_value, max_value, min_action_gap, float(change_count)


@kernel
def compute_reward_upper_bounds(mdp: SparseMDP, group_shift: int) -> FloatArray:
    """Return the `q_upper_bound` that holds while every value is 0."""
    size = len(mdp.terminal_value)
    bits = unsigned(group_shift)
    q_upper_bound = np.empty((len(mdp.stored_reward) >> group_shift) + size)
    for state in range(unsigned(size)):
        first = unsigned(mdp.pair_start[state])
        end = unsigned(mdp.pair_start[state + ONE])
        while first < end:
            slot, stop = _locate_group(state, first, end, bits)
            max_reward = -np.inf
            for pair in range(first, stop):
                max_reward = max(max_reward, get_reward(mdp, pair))
            q_upper_bound[slot] = max_reward
            first = stop
    return q_upper_bound

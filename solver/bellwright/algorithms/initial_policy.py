"""The policy that an algorithm starts from."""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import IndexArray
from bellwright.core.jit.decorators import kernel
from bellwright.core.mdp import SparseMDP
from bellwright.core.options import SolveOptions
from bellwright.core.row_access import (
    get_reward,
)
from bellwright.graph.analysis import TransitionGraph, list_indices
from bellwright.graph.rows import select_extreme_pairs
from bellwright.operators.bellman import BellmanOperator
from bellwright.reductions import select_first_pairs


class RankedPolicy(NamedTuple):
    policy: IndexArray
    rank: IndexArray
    """Per state, its index in breadth-first order from the policy's targets."""


def apply_warm_start(operator: BellmanOperator, options: SolveOptions) -> None:
    """Make the policy greedy if only `initial_values` were given: evaluating another policy would discard them."""
    if options.initial_values is not None and options.initial_policy is None:
        operator.improve_policy()


def build_myopic_policy(mdp: SparseMDP) -> IndexArray:
    """Return the policy that takes the highest immediate reward."""
    return select_extreme_pairs(mdp.pair_start, mdp.stored_reward, mdp.reward_sign)


def build_goal_directed_policy(graph: TransitionGraph) -> RankedPolicy:
    """Return an attractor policy, whose values give every state a gradient where the rewards give none.

    It targets the states of maximum reward if that is positive and fewer than half of the states have it, and
    otherwise the bottom SCCs.
    """
    mdp = graph.mdp
    policy, order = graph.bottom_attractor
    max_reward = max(mdp.reward.max(), mdp.terminal_value.max())
    is_target_pair = mdp.reward == max_reward
    is_target = graph.mark_states(is_target_pair) | (mdp.terminal_value == max_reward)
    rank = np.zeros(mdp.state_count, np.uint32)
    rank[order] = np.arange(len(order), dtype=np.uint32) + mdp.state_count
    if max_reward > 0 and 2 * np.count_nonzero(is_target) < mdp.state_count:
        policy = np.where(is_target, select_first_pairs(mdp, is_target_pair), policy)
        order = graph.compute_attractor(policy, list_indices(is_target))
        rank[order] = np.arange(len(order), dtype=np.uint32)
    return RankedPolicy(policy, rank)


@kernel
def has_mostly_tied_rewards(mdp: SparseMDP, states: IndexArray) -> bool:
    """Whether most of these states that have a choice have several actions of the highest reward."""
    balance = 0
    for state in states:
        best = -np.inf
        tie_count = 0
        for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1]):
            reward = get_reward(mdp, pair)
            tie_count = 0 if reward > best else tie_count + (reward == best)
            best = max(best, reward)
        if mdp.pair_start[state + 1] - mdp.pair_start[state] > 1:
            balance += 1 if tie_count else -1
    return balance > 0

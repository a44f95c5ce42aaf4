"""Reachability searches in a model's transition graph."""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import BoolArray, IndexArray
from bellwright.core.jit.decorators import ONE, kernel, signed, unsigned
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    check_expansion,
    get_probability,
    get_reward,
    get_successor,
    locate_row,
    locate_run,
)

_UNREACHED = np.uint32(2**32 - 1)
# Expected distances this close are tied, so that rounding does not override the order of actions.
_DISTANCE_TOLERANCE = 1e-9
# Transitions that `select_earliest_pairs` may visit: this many passes over the model, plus a constant.
_SEARCH_PASSES = 20
_MIN_SEARCH_BUDGET = 10**6


class Predecessors(NamedTuple):
    """The pairs that may lead to state s are pair[start[s]:start[s + 1]]. `pair_state` is each pair's own state."""

    start: IndexArray
    pair: IndexArray
    pair_state: IndexArray


@kernel
def list_predecessors(mdp: SparseMDP) -> Predecessors:
    check_expansion(mdp, mdp.transition_count)
    size = len(mdp.terminal_value)
    start = np.zeros(size + 2, np.uint32)
    pair_state = np.empty(len(mdp.stored_reward), np.uint32)
    next_pair = unsigned(0)
    while next_pair < len(pair_state):
        row, next_pair = locate_run(mdp, next_pair, len(pair_state))
        for entry in range(row.length):
            start[get_successor(mdp, row, entry) + unsigned(2)] += 1
    for state in range(size):
        start[state + 2] += start[state + 1]
    pairs = np.empty(mdp.transition_count, np.uint32)
    for state in range(size):
        for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1]):
            pair_state[pair] = state
            row = locate_row(mdp, pair)
            for entry in range(row.length):
                slot = get_successor(mdp, row, entry) + ONE
                pairs[start[slot]] = pair
                start[slot] += 1
    return Predecessors(start[:-1], pairs, pair_state)


@kernel
def compute_attractor(
    mdp: SparseMDP, predecessors: Predecessors, is_usable: BoolArray, targets: IndexArray, policy: IndexArray
) -> IndexArray:
    """Set `policy` towards `targets` wherever usable pairs may reach them. Return those states, nearest first."""
    size = len(policy)
    order = np.empty(size, np.uint32)
    distance = np.full(size, _UNREACHED)
    reached = len(targets)
    for index in range(reached):
        order[index] = targets[index]
        distance[targets[index]] = 0
    done_count = 0
    while done_count < reached:
        state = order[done_count]
        done_count += 1
        for entry in range(predecessors.start[state], predecessors.start[state + 1]):
            pair = predecessors.pair[entry]
            pair_state = predecessors.pair_state[pair]
            if distance[pair_state] == _UNREACHED and is_usable[pair]:
                order[reached] = pair_state
                distance[pair_state] = distance[state] + 1
                reached += 1
    for state in order[len(targets) : reached]:
        # Any pair that may reduce the distance arrives with probability 1. The least expected distance arrives sooner.
        min_expected = np.inf
        for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1]):
            if not is_usable[pair]:
                continue
            expected = 0.0
            is_closer = False
            row = locate_row(mdp, pair)
            for entry in range(row.length):
                successor_distance = distance[get_successor(mdp, row, entry)]
                expected += get_probability(mdp, row, entry) * (min(successor_distance, size) - float(distance[state]))
                is_closer |= successor_distance < distance[state]
            if is_closer and expected < min_expected - _DISTANCE_TOLERANCE:
                policy[state] = pair
                min_expected = expected
    return order[:reached]


@kernel
def propagate_trapped_states(
    predecessors: Predecessors, is_usable: BoolArray, group: IndexArray, usable_count: IndexArray, is_trapped: BoolArray
) -> None:
    """Extend `is_trapped`: a pair that may reach a trapped state is unusable, and a group without usable pairs trapped.

    `group` is each state's representative, which the group's other states must reach. `usable_count` is per group.
    """
    stack = np.empty(len(is_trapped), np.uint32)
    height = 0
    for state in range(len(is_trapped)):
        if is_trapped[state]:
            stack[height] = state
            height += 1
    while height:
        height -= 1
        state = stack[height]
        for entry in range(predecessors.start[state], predecessors.start[state + 1]):
            pair = predecessors.pair[entry]
            pair_state = predecessors.pair_state[pair]
            if is_usable[pair]:
                is_usable[pair] = False
                usable_count[group[pair_state]] -= 1
            if usable_count[group[pair_state]] == 0:
                for member in (pair_state, group[pair_state]):
                    if not is_trapped[member]:
                        is_trapped[member] = True
                        stack[height] = member
                        height += 1


@kernel
def select_earliest_pairs(
    mdp: SparseMDP, is_internal: BoolArray, states: IndexArray, policy: IndexArray, allows_random_path: BoolArray
) -> None:
    """Move each of `states` to its first internal pair from which the policy still reaches an exit pair.

    The path must be deterministic unless `allows_random_path[state]`. The search stops after near-linear work.
    """
    stack = np.empty(len(policy), np.uint32)
    seen = np.zeros(len(policy), np.int64)
    search = 0
    budget = _SEARCH_PASSES * mdp.transition_count + _MIN_SEARCH_BUDGET
    changed = True
    while changed and budget > 0:
        changed = False
        for state in states:
            for candidate in range(mdp.pair_start[state], policy[state]):
                search += 1
                found = False
                stack[0] = candidate
                height = int(is_internal[candidate] and budget > 0)
                seen[state] = search
                while height and not found:
                    height -= 1
                    pair = stack[height]
                    row = locate_row(mdp, pair)
                    found = not is_internal[pair]
                    budget -= signed(row.length)
                    for entry in range(row.length):
                        successor = get_successor(mdp, row, entry)
                        if seen[successor] != search and not found and (row.length == 1 or allows_random_path[state]):
                            seen[successor] = search
                            stack[height] = policy[successor]
                            height += 1
                if found:
                    policy[state] = candidate
                    changed = True
                    break


@kernel
def find_bottom_scc_targets(mdp: SparseMDP, order: IndexArray, starts: IndexArray) -> IndexArray:
    """Return the state with the highest reward in each bottom SCC. Every state can reach one of them."""
    found = np.empty(len(starts), np.uint32)
    count = 0
    is_member = np.zeros(len(order), np.bool_)
    for component in range(len(starts) - 1):
        for index in range(starts[component], starts[component + 1]):
            is_member[order[index]] = True
        found[count] = order[starts[component]]
        max_reward = -np.inf
        is_closed = True
        for index in range(starts[component], starts[component + 1]):
            state = order[index]
            for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1] if is_closed else 0):
                if get_reward(mdp, pair) > max_reward:
                    found[count] = state
                    max_reward = get_reward(mdp, pair)
                row = locate_row(mdp, pair)
                for entry in range(row.length):
                    is_closed &= is_member[get_successor(mdp, row, entry)]
        for index in range(starts[component], starts[component + 1]):
            is_member[order[index]] = False
        count += is_closed
    return found[:count]

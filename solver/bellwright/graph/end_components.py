"""Maximal end components (de Alfaro): the largest sets of states in which some policy stays and visits all.

SCC decomposition alternates with local searches from the states that lost a pair (Chatterjee and Henzinger).
"""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import BoolArray, IndexArray
from bellwright.core.jit.decorators import inlined, kernel, signed
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    get_successor,
    locate_row,
)
from bellwright.graph.reachability import Predecessors
from bellwright.graph.scc import compute_component_labels, find_sccs

_NO_ACTIONS_STACK = 0
_MODIFIED_STACK = 1
# Transitions that one local search may visit. The budget grows with each SCC decomposition that it did not prevent.
_INITIAL_SEARCH_BUDGET = 32
_MAX_SEARCH_BUDGET = 2**20
_SEARCH_BUDGET_GROWTH = 4
# All local searches between two decompositions visit each transition at most this often, on average.
_SEARCH_PASSES = 4


class _Worklist(NamedTuple):
    """Two stacks of states: those with no enabled pair, and those that have lost some."""

    is_enabled: BoolArray
    enabled_count: IndexArray
    stacks: IndexArray
    heights: IndexArray
    is_modified: BoolArray


@inlined
def _push_state(worklist: _Worklist, stack: int, state: int) -> None:
    worklist.stacks[stack, worklist.heights[stack]] = state
    worklist.heights[stack] += 1


@inlined
def _pop_state(worklist: _Worklist, stack: int) -> int:
    worklist.heights[stack] -= 1
    return int(worklist.stacks[stack, worklist.heights[stack]])


@inlined
def _disable_pair(worklist: _Worklist, pair: int, pair_state: int) -> None:
    worklist.is_enabled[pair] = False
    worklist.enabled_count[pair_state] -= 1
    if worklist.enabled_count[pair_state] == 0:
        _push_state(worklist, _NO_ACTIONS_STACK, pair_state)
    elif not worklist.is_modified[pair_state]:
        worklist.is_modified[pair_state] = True
        _push_state(worklist, _MODIFIED_STACK, pair_state)


@kernel
def _list_reachable_states(
    mdp: SparseMDP, is_enabled: BoolArray, root: int, budget: int, reached: IndexArray, is_reached: BoolArray
) -> tuple[int, int]:
    """List and mark the states that `root` reaches. Return their count and the remaining budget, negative if spent."""
    reached[0] = root
    is_reached[root] = True
    count = 1
    done_count = 0
    while done_count < count and budget >= 0:
        state = reached[done_count]
        done_count += 1
        for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1]):
            row = locate_row(mdp, pair)
            budget -= signed(row.length) if is_enabled[pair] else 1
            if budget < 0:
                break
            for entry in range(signed(row.length) if is_enabled[pair] else 0):
                successor = get_successor(mdp, row, entry)
                if not is_reached[successor]:
                    reached[count] = successor
                    is_reached[successor] = True
                    count += 1
    return count, budget


@kernel
def _disable_leaving_pairs(mdp: SparseMDP, predecessors: Predecessors, worklist: _Worklist, budget: int) -> None:
    """Disable each pair that has a successor with no enabled pairs, or enters a closed set found within `budget`.

    Finding small closed sets locally keeps a long chain of them from costing one SCC decomposition each.
    """
    reached = np.empty(len(worklist.is_modified), np.uint32)
    is_reached = np.zeros(len(worklist.is_modified), np.bool_)
    total_budget = _SEARCH_PASSES * mdp.transition_count
    while worklist.heights[_NO_ACTIONS_STACK] or (worklist.heights[_MODIFIED_STACK] and total_budget > 0):
        if worklist.heights[_NO_ACTIONS_STACK]:
            reached[0] = _pop_state(worklist, _NO_ACTIONS_STACK)
            count = 1
            remaining_budget = 0
        else:
            root = _pop_state(worklist, _MODIFIED_STACK)
            worklist.is_modified[root] = False
            if worklist.enabled_count[root] == 0:
                continue
            count, remaining_budget = _list_reachable_states(
                mdp, worklist.is_enabled, root, budget, reached, is_reached
            )
            total_budget -= budget - remaining_budget
        for index in range(count if remaining_budget >= 0 else 0):
            state = reached[index]
            total_budget -= is_reached[state] * (predecessors.start[state + 1] - predecessors.start[state])
            for entry in range(predecessors.start[state], predecessors.start[state + 1]):
                pair = predecessors.pair[entry]
                if worklist.is_enabled[pair] and not is_reached[predecessors.pair_state[pair]]:
                    _disable_pair(worklist, pair, predecessors.pair_state[pair])
        for index in range(count):
            is_reached[reached[index]] = False


@kernel
def find_end_components(mdp: SparseMDP, predecessors: Predecessors, is_enabled: BoolArray) -> IndexArray:
    """Restrict `is_enabled` to the pairs inside end components, and return a component label for their states."""
    size = len(mdp.terminal_value)
    stacks = np.empty((2, size), np.uint32)
    heights = np.zeros(2, np.uint32)
    worklist = _Worklist(is_enabled, np.zeros(size, np.uint32), stacks, heights, np.zeros(size, np.bool_))
    for state in range(size):
        for pair in range(mdp.pair_start[state], mdp.pair_start[state + 1]):
            worklist.enabled_count[state] += is_enabled[pair]
        if worklist.enabled_count[state] == 0:
            _push_state(worklist, _NO_ACTIONS_STACK, state)
    budget = _INITIAL_SEARCH_BUDGET
    changed = True
    label = np.zeros(size, np.uint32)
    while changed:
        _disable_leaving_pairs(mdp, predecessors, worklist, budget)
        if not worklist.enabled_count.any():
            break
        label = compute_component_labels(*find_sccs(mdp, is_enabled))
        changed = False
        budget = min(_SEARCH_BUDGET_GROWTH * budget, _MAX_SEARCH_BUDGET)
        for pair, pair_state in enumerate(predecessors.pair_state):
            row = locate_row(mdp, pair)
            for entry in range(row.length):
                if is_enabled[pair] and label[get_successor(mdp, row, entry)] != label[pair_state]:
                    _disable_pair(worklist, pair, pair_state)
                    changed = True
    return label

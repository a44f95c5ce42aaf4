"""Solves acyclic and small blocks of states without returning to Python."""

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, SignedIndexArray
from bellwright.core.jit.decorators import inlined, kernel, signed, unsigned
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    get_successor,
    locate_run,
)
from bellwright.operators.kernels.backup import BackupOptions, apply_backup
from bellwright.operators.kernels.evaluation import evaluate_block

ACYCLIC = 0
SMALL = 1
LARGE = 2
# Up to this many states and transitions, a return to Python for each step would cost more than the step.
MAX_SMALL_STATES = 200
MAX_SMALL_TRANSITIONS = 20_000
# Evaluations of an unchanged policy after which more refinement is not expected to help.
_MAX_STABLE_ITERATIONS = 3
# Near discount 1, the rounding of one solve can mislead an improvement, and the policies then cycle. So from this
# iteration on, each evaluation is refined by further solves.
_MAX_UNREFINED_ITERATIONS = 32
_REFINED_SOLVE_COUNT = 3


def is_small(mdp: SparseMDP) -> bool:
    return len(mdp.terminal_value) <= MAX_SMALL_STATES and mdp.transition_count <= MAX_SMALL_TRANSITIONS


@inlined
def _has_self_loop(mdp: SparseMDP, state: int) -> bool:
    pair = unsigned(mdp.pair_start[state])
    while pair < mdp.pair_start[state + 1]:
        row, pair = locate_run(mdp, pair, mdp.pair_start[state + 1])
        for entry in range(row.length):
            if get_successor(mdp, row, entry) == state:
                return True
    return False


@inlined
def _count_transitions(mdp: SparseMDP, state: int) -> int:
    count = 0
    pair = unsigned(mdp.pair_start[state])
    while pair < mdp.pair_start[state + 1]:
        row, pair = locate_run(mdp, pair, mdp.pair_start[state + 1])
        count += signed(row.length)
    return count


@kernel
def classify_blocks(mdp: SparseMDP, order: IndexArray, starts: IndexArray) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Turn SCCs into blocks: drop terminal states and join consecutive acyclic ones. Return states, offsets, kinds."""
    states = np.empty(len(order), np.uint32)
    kept_count = 0
    block_start = np.zeros(len(starts), np.uint32)
    kinds = np.empty(len(starts), np.uint32)
    block_count = 0
    for component in range(len(starts) - 1):
        size = starts[component + 1] - starts[component]
        state = order[starts[component]]
        if mdp.pair_start[state] == mdp.pair_start[state + 1]:
            continue
        is_cyclic = size > 1 or _has_self_loop(mdp, state)
        transition_count = 0
        for index in range(starts[component], starts[component + 1]):
            states[kept_count] = order[index]
            kept_count += 1
            transition_count += _count_transitions(mdp, order[index]) if size > 1 else 0
        kind = (
            LARGE
            if size > MAX_SMALL_STATES or transition_count > MAX_SMALL_TRANSITIONS
            else SMALL
            if is_cyclic
            else ACYCLIC
        )
        if not (kind == ACYCLIC and block_count and kinds[block_count - 1] == ACYCLIC):
            kinds[block_count] = kind
            block_count += 1
        block_start[block_count] = kept_count
    return states[:kept_count], block_start[: block_count + 1], kinds[:block_count]


@kernel
def solve_small_blocks(
    mdp: SparseMDP,
    states: IndexArray,
    starts: IndexArray,
    kinds: IndexArray,
    values: FloatArray,
    policy: IndexArray,
    local_index: SignedIndexArray,
    is_closed: bool,
    relative_error: float,
    log: FloatArray,
) -> int:
    """Solve ACYCLIC blocks by one sweep and SMALL ones by policy iteration. Return the highest iteration count.

    Row k of `log` gets the largest change of a value in the k-th evaluations and in the k-th improvements, and the
    number of policy changes.
    """
    iteration_count = 0
    no_upper_bounds = np.empty(0)
    for block, kind in enumerate(kinds):
        members = states[starts[block] : starts[block + 1]]
        stable_count = 0
        max_change = 0.0
        gain = 0.0
        tie_margin = 0.0
        drop_tol = 1.0
        for iteration in range(1 if kind == ACYCLIC else len(log)):
            solve_count = 1 if iteration < _MAX_UNREFINED_ITERATIONS else _REFINED_SOLVE_COUNT
            for solve_index in range(solve_count if kind == SMALL else 0):
                solver_options = (0.0, 0.0, np.inf, drop_tol, 1)
                change, gain, magnitude, _, _, drop_tol = evaluate_block(
                    mdp, members, policy, values, local_index, is_closed, 0.0, solver_options
                )
                max_change = max_change if solve_index else change
                tie_margin = relative_error * (magnitude + abs(gain))
            options = BackupOptions(True, tie_margin, True, gain, 1.0, 0.0, 0, 1)
            min_residual, max_residual, _, _, _, change_count = apply_backup(
                mdp, members, values, values, policy, no_upper_bounds, options
            )
            if iteration == iteration_count:
                log[iteration, 0] = 0.0
                log[iteration, 1] = 0.0
                log[iteration, 2] = 0.0
                iteration_count += 1
            log[iteration, 0] = max(log[iteration, 0], max_change)
            log[iteration, 1] = max(log[iteration, 1], -min_residual, max_residual)
            log[iteration, 2] = log[iteration, 2] + change_count
            stable_count = 0 if change_count else stable_count + 1
            if max(-min_residual, max_residual) <= tie_margin or stable_count == _MAX_STABLE_ITERATIONS:
                break
    return iteration_count

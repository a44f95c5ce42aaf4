"""Policy evaluation on one block of states, with the others held fixed."""

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, IndexArray, SignedIndexArray
from bellwright.core.jit.decorators import inlined, kernel
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    get_probability,
    get_reward,
    get_successor,
    locate_row,
)
from bellwright.graph.reachability import compute_attractor, list_predecessors
from bellwright.graph.rows import extract_closed_mdp
from bellwright.graph.scc import find_sccs_among
from bellwright.operators.kernels.q_values import compute_q_value
from bellwright.operators.kernels.scc_solver import (
    MAX_DENSE_SOLVE_SIZE,
    LinearSolverOptions,
    get_target_residual,
    solve_scc,
)

# Gauss-Seidel sweeps continue while each shrinks the change by at least this factor.
_MAX_CONTRACTION = 0.4
# Choosing between recurrent classes needs their gains to at least this relative tolerance.
_MULTICHAIN_RTOL = 1e-8
# Gains within this relative difference are equal but for rounding.
_GAIN_RTOL = 64 * EPSILON


@inlined
def _solve_state(mdp: SparseMDP, state: int, pair: int, values: FloatArray, reward_offset: float) -> float:
    """Solve for one state's value with the others held fixed. Return the absolute change."""
    total = get_reward(mdp, pair) - reward_offset
    exit_probability = 1 - mdp.discount
    row = locate_row(mdp, pair)
    for entry in range(row.length):
        successor = get_successor(mdp, row, entry)
        if successor != state:
            probability = mdp.discount * get_probability(mdp, row, entry)
            total += probability * values[successor]
            exit_probability += probability
    previous_value = values[state]
    values[state] = total / exit_probability if exit_probability else values[state]
    return float(abs(values[state] - previous_value))


@inlined
def _sweep_scc(
    mdp: SparseMDP,
    states: IndexArray,
    policy: IndexArray,
    values: FloatArray,
    reward_offset: float,
    options: LinearSolverOptions,
) -> tuple[float, bool]:
    """Run Gauss-Seidel while it converges fast. Return the first sweep's change, and whether it converged."""
    max_change = -1.0
    previous_change = np.inf
    while True:
        change = 0.0
        for state in states:
            change = max(change, _solve_state(mdp, state, policy[state], values, reward_offset))
        max_change = change if max_change < 0 else max_change
        if change <= get_target_residual(options, max_change):
            return max_change, True
        if not change < _MAX_CONTRACTION * previous_change:
            return max_change, False
        previous_change = change


@inlined
def _has_exit(
    mdp: SparseMDP, order: IndexArray, first: int, end: int, policy: IndexArray, local_index: SignedIndexArray
) -> bool:
    """Mark order[first:end] in `local_index`, and return whether the policy leads from there to an unmarked state."""
    for index in range(first, end):
        local_index[order[index]] = 0
    for index in range(first, end):
        row = locate_row(mdp, policy[order[index]])
        for entry in range(row.length):
            if local_index[get_successor(mdp, row, entry)] < 0:
                return True
    return False


@inlined
def _clear_marks(order: IndexArray, first: int, end: int, local_index: SignedIndexArray) -> None:
    for index in range(first, end):
        local_index[order[index]] = -1


@kernel
def _find_policy_sccs(
    mdp: SparseMDP, states: IndexArray, policy: IndexArray, local_index: SignedIndexArray
) -> tuple[IndexArray, IndexArray]:
    return find_sccs_among(mdp, states, policy, np.empty(0, np.bool_), local_index.view(np.uint32))


@kernel
def _find_recurrent_sccs(
    mdp: SparseMDP, order: IndexArray, starts: IndexArray, policy: IndexArray, local_index: SignedIndexArray
) -> BoolArray:
    flags = np.empty(len(starts) - 1, np.bool_)
    for component in range(len(flags)):
        flags[component] = not _has_exit(mdp, order, starts[component], starts[component + 1], policy, local_index)
        _clear_marks(order, starts[component], starts[component + 1], local_index)
    return flags


@kernel
def _solve_classes(
    mdp: SparseMDP,
    order: IndexArray,
    starts: IndexArray,
    is_recurrent: BoolArray,
    policy: IndexArray,
    values: FloatArray,
    local_index: SignedIndexArray,
    options: LinearSolverOptions,
) -> tuple[float, float, float, IndexArray, bool, bool]:
    """Solve the recurrent classes.

    Returns the largest change, the highest gain, the next drop tolerance, the states with that gain, whether any class
    has a lower one, and whether every solve converged.
    """
    if is_recurrent.sum() > 1:
        options = LinearSolverOptions(
            min(options.rtol, _MULTICHAIN_RTOL),
            options.atol,
            options.max_residual,
            options.drop_tol,
            options.work_factor,
        )
    gains = np.full(len(is_recurrent), -np.inf)
    max_change = 0.0
    drop_tol = 1.0
    converged = True
    for component in range(len(is_recurrent)):
        first = starts[component]
        end = starts[component + 1]
        if is_recurrent[component] and end - first == 1:
            gains[component] = get_reward(mdp, policy[order[first]])
        elif is_recurrent[component]:
            change, gains[component], scc_drop_tol, is_solved = solve_scc(
                mdp, order[first:end], policy, values, local_index, 0.0, options
            )
            max_change = max(max_change, change)
            drop_tol = min(drop_tol, scc_drop_tol)
            converged &= is_solved
    gain = -np.inf
    best = np.empty(len(order), np.uint32)
    count = 0
    has_worse_class = False
    for class_gain in gains:
        gain = max(gain, class_gain)
    for component in range(len(is_recurrent)):
        if gains[component] < gain - max(options.atol, _GAIN_RTOL * abs(gain)):
            has_worse_class |= is_recurrent[component]
        elif is_recurrent[component]:
            for index in range(starts[component], starts[component + 1]):
                best[count] = order[index]
                count += 1
    return max_change, gain, drop_tol, best[:count], has_worse_class, converged


@kernel
def _set_attractor_policy(
    mdp: SparseMDP, states: IndexArray, targets: IndexArray, policy: IndexArray, local_index: SignedIndexArray
) -> None:
    """Give the other states of a closed block the attractor policy of `targets`."""
    closed_mdp = extract_closed_mdp(mdp, states, local_index)
    nodes = targets.copy()
    for index, state in enumerate(targets):
        nodes[index] = local_index[state]
    _clear_marks(states, 0, len(states), local_index)
    attractor_policy = closed_mdp.pair_start[:-1].copy()
    attracted = compute_attractor(
        closed_mdp,
        list_predecessors(closed_mdp),
        np.ones(len(closed_mdp.stored_reward), np.bool_),
        nodes,
        attractor_policy,
    )
    for node in attracted[len(targets) :]:
        policy[states[node]] = mdp.pair_start[states[node]] + attractor_policy[node] - closed_mdp.pair_start[node]


@kernel
def evaluate_block(
    mdp: SparseMDP,
    states: IndexArray,
    policy: IndexArray,
    values: FloatArray,
    local_index: SignedIndexArray,
    is_closed: bool,
    reward_offset: float,
    solver_options: tuple[float, float, float, float, int],
) -> tuple[float, float, float, float, bool, float]:
    """Move `values` towards the policy's, one SCC of its chain at a time. `local_index` is scratch space, all -1.

    `solver_options` holds the fields of `LinearSolverOptions`. A block that `is_closed` gets relative values and a
    gain, and its policy is redirected from recurrent classes of lower gain. Any other block has `reward_offset`
    subtracted from every reward. Returns the fields of `EvaluationStatistics`, then the next drop tolerance.
    """
    options = LinearSolverOptions(*solver_options)
    max_change = 0.0
    gain = reward_offset
    drop_tol = 1.0
    anchor = 0.0
    converged = True
    if not is_closed and 1 < len(states) <= MAX_DENSE_SOLVE_SIZE:
        max_change, _, _, converged = solve_scc(mdp, states, policy, values, local_index, reward_offset, options)
    else:
        order, starts = _find_policy_sccs(mdp, states, policy, local_index)
        is_solved_scc = (
            _find_recurrent_sccs(mdp, order, starts, policy, local_index)
            if is_closed
            else np.zeros(len(starts) - 1, np.bool_)
        )
        if is_closed:
            max_change, gain, drop_tol, best, has_worse_class, converged = _solve_classes(
                mdp, order, starts, is_solved_scc, policy, values, local_index, options
            )
            anchor = values[best.min()]
            if has_worse_class and converged:
                _set_attractor_policy(mdp, states, best, policy, local_index)
                order, starts = _find_policy_sccs(mdp, states, policy, local_index)
                is_solved_scc = _find_recurrent_sccs(mdp, order, starts, policy, local_index)
        for component in range(len(is_solved_scc)):
            if is_solved_scc[component] or not converged:
                continue
            first = starts[component]
            end = starts[component + 1]
            if end - first == 1:
                max_change = max(max_change, _solve_state(mdp, order[first], policy[order[first]], values, gain))
                continue
            change, is_converged = _sweep_scc(mdp, order[first:end], policy, values, gain, options)
            if not is_converged:
                solve_change, _, scc_drop_tol, converged = solve_scc(
                    mdp, order[first:end], policy, values, local_index, gain, options
                )
                change = max(change, solve_change)
                drop_tol = min(drop_tol, scc_drop_tol)
            max_change = max(max_change, change)
    magnitude = total = 0.0
    for state in states:
        values[state] -= anchor
        magnitude = max(magnitude, abs(values[state]))
        total += values[state]
    return max_change, gain, magnitude, total / len(states), converged, drop_tol


@kernel
def compute_residual_range(
    mdp: SparseMDP, states: IndexArray, policy: IndexArray, values: FloatArray
) -> tuple[float, float]:
    """Return the minimum and the maximum over `states` of the policy's Bellman residual."""
    min_residual = np.inf
    max_residual = -np.inf
    for state in states:
        residual = compute_q_value(mdp, policy[state], values) - values[state]
        min_residual = min(min_residual, residual)
        max_residual = max(max_residual, residual)
    return min_residual, max_residual


@kernel
def make_proper(
    mdp: SparseMDP, states: IndexArray, policy: IndexArray, local_index: SignedIndexArray, fallback: IndexArray
) -> int:
    """Give the `fallback` action to each of `states` from which the policy never leaves them. Return their count."""
    order, starts = _find_policy_sccs(mdp, states, policy, local_index)
    for component in range(len(starts) - 1):
        if _has_exit(mdp, order, starts[component], starts[component + 1], policy, local_index):
            _clear_marks(order, starts[component], starts[component + 1], local_index)
    change_count = 0
    for state in states:
        if local_index[state] == 0:
            change_count += policy[state] != fallback[state]
            policy[state] = fallback[state]
            local_index[state] = -1
    return change_count

"""The linear solve for one strongly connected component (SCC) of a policy's Markov chain."""

from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import FloatArray, IndexArray, SignedIndexArray
from bellwright.core.jit.decorators import inlined, kernel, signed
from bellwright.core.mdp import SparseMDP
from bellwright.core.row_access import (
    check_expansion,
    get_probability,
    get_reward,
    get_successor,
    locate_row,
)
from bellwright.graph.ordering import compute_elimination_order
from bellwright.operators.kernels.aggregation import (
    CoarseLevel,
    aggregate_chain,
    build_coarse_level,
    invert_permutation,
)
from bellwright.operators.kernels.factorization import MAX_FILL_ENTRIES, Chain, factorize_chain
from bellwright.operators.kernels.krylov import (
    CONVERGED,
    NO_CONVERGENCE,
    LinearSolution,
    compute_max_norm,
    remove_mean,
    solve_bicgstab,
    solve_factored,
)

# Up to this many states, an exact factorization in the given order is fastest.
MAX_DENSE_SOLVE_SIZE = 48
# From this fraction of a breadth-first search in its frontier, a graph is an expander: it mixes fast and fills in.
EXPANSION_THRESHOLD = 0.35
# The same for a grid of three or more dimensions, on which fine factors are too large to pay.
_HIGH_DIMENSION_THRESHOLD = 0.15
# Above this frontier width the graph is not a band, and sorting by value gives a better elimination order.
_MAX_BAND_WIDTH = 8
_MAX_SEARCH_SIZE = 2000
# These keep the system regular under any policy. They slow the refinement slightly and do not move its limit.
_MIN_EXIT_PROBABILITY = 1e-15
_MIN_CLOSED_EXIT_PROBABILITY = 1e-13
# Per three digits. Beyond this a finer factorization pays, and beyond a multiple of it the solve has failed.
_EXPECTED_KRYLOV_ITERATIONS = 20
_MAX_ITERATION_RATIO = 3
# Expanders get no fill, so their iterations are cheaper and more are allowed.
_EXPANDER_ITERATION_RATIO = 3
# The first drop tolerances for a graph of high and of low dimension, and the smallest.
_COARSE_DROP_TOL = 0.05
_FINE_DROP_TOL = 0.01
_MIN_DROP_TOL = 1e-9
# A drop tolerance above this gives almost no fill, so refining starts from here.
_MAX_USEFUL_DROP_TOL = 0.25
# How the drop tolerance changes after a slow or a fast solve, and after a failed one.
_DROP_TOL_STEP = 5
_DROP_TOL_STEP_ON_FAILURE = 20
# Fill entries per state for incomplete factors down to _FINE_DROP_TOL, and for finer ones beyond a constant.
_COARSE_FILL_RATIO = 10
_FINE_FILL_RATIO = 40
_FINE_FILL_ENTRIES = 2**22
# Multiplications per matrix entry in one preconditioned BiCGStab iteration.
_OPERATIONS_PER_ITERATION = 6
# Exact factors may also have this many entries per matrix entry.
_MAX_FILL_RATIO = 10
# One solve cannot shrink a residual by more than this before its own rounding shows.
_MIN_RTOL = 1e-13


class LinearSolverOptions(NamedTuple):
    """A solve ends once the residual is within `atol`, or has shrunk by `rtol` and is within `max_residual`."""

    rtol: float
    atol: float
    max_residual: float
    drop_tol: float
    """The largest drop tolerance to try. 0 tries a direct solve first."""
    work_factor: int
    """Multiplies the Krylov iterations, and the operations of a direct solve, that are allowed."""


@inlined
def get_target_residual(options: LinearSolverOptions, initial_residual: float) -> float:
    relative = min(options.rtol * initial_residual, options.max_residual)
    return max(options.atol, relative, _MIN_RTOL * initial_residual)


@kernel
def measure_frontier(
    mdp: SparseMDP, states: IndexArray, policy: IndexArray, local_index: SignedIndexArray
) -> tuple[int, float]:
    """Search breadth-first from one of `states`. Return the last frontier's size and its fraction of all visited."""
    limit = min(_MAX_SEARCH_SIZE, len(states) // 3)
    visited = np.empty(limit + mdp.longest_row + 1, np.uint32)
    visited[0] = states[len(states) // 2]
    local_index[visited[0]] = 0
    count = 1
    done_count = 0
    while done_count < count <= limit:
        state = visited[done_count]
        done_count += 1
        if mdp.pair_start[state] < mdp.pair_start[state + 1]:
            row = locate_row(mdp, policy[state])
            for entry in range(row.length):
                successor = get_successor(mdp, row, entry)
                if local_index[successor] < 0:
                    visited[count] = successor
                    local_index[successor] = 0
                    count += 1
    for index in range(count):
        local_index[visited[index]] = -1
    return count - done_count, (count - done_count) / count


@kernel
def _extract_chain(
    mdp: SparseMDP,
    states: IndexArray,
    policy: IndexArray,
    values: FloatArray,
    local_index: SignedIndexArray,
    reward_offset: float,
) -> tuple[Chain, FloatArray, bool]:
    """Return the policy's chain on `states`, its Bellman residual there, and whether no transition leaves them."""
    size = len(states)
    entries = 0
    for row in range(size):
        local_index[states[row]] = row
        entries += signed(locate_row(mdp, policy[states[row]]).length)
    check_expansion(mdp, entries)
    start = np.zeros(size + 1, np.uint32)
    column = np.empty(entries, np.uint32)
    weight = np.empty(entries)
    exit_probability = np.empty(size)
    residual = np.empty(size)
    is_closed = True
    count = np.uint64(0)
    for row in range(size):
        pair = policy[states[row]]
        value = values[states[row]]
        expected_change = 0.0
        leaving_probability = 0.0
        transitions = locate_row(mdp, pair)
        for entry in range(transitions.length):
            successor = get_successor(mdp, transitions, entry)
            probability = mdp.discount * get_probability(mdp, transitions, entry)
            expected_change += probability * (values[successor] - value)
            if local_index[successor] < 0:
                leaving_probability += probability
                is_closed = False
            elif local_index[successor] != row:
                column[count] = local_index[successor]
                weight[count] = probability
                count += np.uint64(1)
        start[row + 1] = count
        exit_probability[row] = 1 - mdp.discount + leaving_probability
        residual[row] = get_reward(mdp, pair) - reward_offset + expected_change - (1 - mdp.discount) * value
    for row in range(size):
        local_index[states[row]] = -1
    return Chain(start, column[:count], weight[:count], exit_probability), residual, is_closed


@kernel
def _sort_by_value(states: IndexArray, values: FloatArray) -> IndexArray:
    """Bucket-sort `states` by value, stably.

    Values tend to be smooth, so this orders a grid as one advancing front, however its states are numbered.
    """
    size = len(states)
    min_value = np.inf
    max_value = -np.inf
    for state in states:
        min_value = min(min_value, values[state])
        max_value = max(max_value, values[state])
    scale = (size - 1) / (max_value - min_value)
    if not 0 < scale < np.inf:
        return states
    bucket = np.empty(size, np.uint32)
    start = np.zeros(size + 1, np.uint32)
    order = np.empty(size, np.uint32)
    for index in range(size):
        distance = (values[states[index]] - min_value) * scale
        bucket[index] = distance if distance < size else 0
        start[bucket[index] + 1] += 1
    for index in range(size):
        start[index + 1] += start[index]
    for index in range(size):
        order[start[bucket[index]]] = states[index]
        start[bucket[index]] += 1
    return order


@kernel
def _solve_directly(chain: Chain, is_closed: bool, right: FloatArray, max_operations: float) -> LinearSolution:
    """Solve by sparse elimination. The status is NO_CONVERGENCE if that would take too much time or memory."""
    max_entries = max(MAX_FILL_ENTRIES, _MAX_FILL_RATIO * len(chain.column))
    order, entry_count, _ = compute_elimination_order(chain.start, chain.column, max_entries, max_operations)
    if not len(order):
        return LinearSolution(NO_CONVERGENCE, right, 0.0, 0)
    x = np.empty(len(order))
    for index, row in enumerate(order):
        x[index] = right[row]
    reordered = aggregate_chain(chain, invert_permutation(order), len(order))
    solution = solve_factored(factorize_chain(reordered, 0.0, 2 * entry_count, False), is_closed, x)
    for index, row in enumerate(order):
        x[row] = solution.x[index]
    return LinearSolution(solution.status, x, solution.level, 0)


@kernel
def _solve_system(
    chain: Chain, is_closed: bool, right: FloatArray, atol: float, expansion: float, options: LinearSolverOptions
) -> tuple[LinearSolution, float]:
    """Try BiCGStab; if it fails, a direct solve; if that is too large, add a coarse level and finer factors.

    Also returns the next drop tolerance.
    """
    size = len(right)
    if size <= MAX_DENSE_SOLVE_SIZE:
        return solve_factored(factorize_chain(chain, 0.0, size * size, False), is_closed, right), 1.0
    is_smooth = expansion < EXPANSION_THRESHOLD
    max_drop_tol = _COARSE_DROP_TOL if expansion > _HIGH_DIMENSION_THRESHOLD else _FINE_DROP_TOL
    max_drop_tol = max_drop_tol if is_smooth else 1.0
    min_drop_tol = _MIN_DROP_TOL if is_smooth or size <= _MAX_SEARCH_SIZE else _COARSE_DROP_TOL
    expected_iterations = int(_EXPECTED_KRYLOV_ITERATIONS * max(1.0, np.log10(atol) / -3)) * (
        1 if is_smooth else _EXPANDER_ITERATION_RATIO
    )
    max_iterations = _MAX_ITERATION_RATIO * expected_iterations * options.work_factor
    max_operations = float(max_iterations) * _OPERATIONS_PER_ITERATION * (len(chain.column) + size)
    drop_tol = min(options.drop_tol or 1.0, max_drop_tol)
    next_drop_tol = options.drop_tol or 1.0
    is_direct_due = options.drop_tol == 0
    is_direct_affordable = True
    has_coarse_level = False
    while True:
        if is_direct_due and is_direct_affordable:
            solution = _solve_directly(chain, is_closed, right, max_operations)
            if solution.status == CONVERGED:
                return solution, 0.0
            is_direct_affordable = False
        is_coarse = drop_tol >= _FINE_DROP_TOL
        max_fill_entries = _COARSE_FILL_RATIO * size if is_coarse else _FINE_FILL_RATIO * size + _FINE_FILL_ENTRIES
        max_fill_entries = min(max_fill_entries, size * size)
        factors = factorize_chain(chain, drop_tol, max_fill_entries, is_smooth)
        if not has_coarse_level:
            coarse_level = (
                build_coarse_level(chain, max_operations) if is_direct_due else CoarseLevel(chain.column[:0], factors)
            )
            has_coarse_level = is_direct_due
        solution = solve_bicgstab(chain, factors, coarse_level, is_closed, right, atol, max_iterations)
        if solution.status == CONVERGED:
            if len(coarse_level.aggregate):
                return solution, 0.0
            if solution.iteration_count > expected_iterations:
                next_drop_tol = max(min_drop_tol, min(_MAX_USEFUL_DROP_TOL, drop_tol) / _DROP_TOL_STEP)
            elif 4 * solution.iteration_count <= expected_iterations:
                next_drop_tol = min(1.0, _DROP_TOL_STEP * next_drop_tol)
            return solution, next_drop_tol
        if drop_tol <= min_drop_tol and not is_direct_affordable:
            return solution, drop_tol
        is_direct_due = True
        drop_tol = next_drop_tol = max(min_drop_tol, min(_MAX_USEFUL_DROP_TOL, drop_tol) / _DROP_TOL_STEP_ON_FAILURE)


@kernel
def solve_scc(
    mdp: SparseMDP,
    states: IndexArray,
    policy: IndexArray,
    values: FloatArray,
    local_index: SignedIndexArray,
    reward_offset: float,
    options: LinearSolverOptions,
) -> tuple[float, float, float, bool]:
    """Move the `values` of `states` towards the policy's. An SCC that is closed at discount 1 gets relative values.

    Returns the largest change of a value, the gain of such an SCC, the drop tolerance for the next solve, and whether
    this one converged. If it did not, `values` are unchanged.
    """
    size = len(states)
    expansion = 0.0
    next_drop_tol = options.drop_tol if len(states) > MAX_DENSE_SOLVE_SIZE else 1.0
    if size > MAX_DENSE_SOLVE_SIZE:
        width, expansion = measure_frontier(mdp, states, policy, local_index)
        states = (
            _sort_by_value(states, values) if expansion < EXPANSION_THRESHOLD and width > _MAX_BAND_WIDTH else states
        )
    chain, residual, is_closed = _extract_chain(mdp, states, policy, values, local_index, reward_offset)
    # The first mean is off by its rounding, which may be far more than the residual that is left.
    level, min_exit_probability = (
        (remove_mean(residual) + remove_mean(residual), _MIN_CLOSED_EXIT_PROBABILITY)
        if is_closed
        else (0.0, _MIN_EXIT_PROBABILITY)
    )
    scale = compute_max_norm(residual)
    change = np.zeros(size)
    if options.atol < scale < np.inf:
        for row in range(size):
            residual[row] = residual[row] / scale
            chain.exit_probability[row] = max(chain.exit_probability[row], min_exit_probability)
        atol = get_target_residual(options, scale) / scale
        solution, next_drop_tol = _solve_system(chain, is_closed, residual, atol, expansion, options)
        if solution.status != CONVERGED:
            return 0.0, level, next_drop_tol, False
        change = solution.x
        level += solution.level * scale
    shift = 0.0
    if is_closed:
        level += remove_mean(change) * scale * max(1 - mdp.discount, min_exit_probability)
        shift = level / (1 - mdp.discount) if mdp.discount < 1 else 0.0
    for row in range(size):
        change[row] = change[row] * scale + shift
        values[states[row]] += change[row]
    return compute_max_norm(change), level if mdp.discount == 1 else 0.0, next_drop_tol, True

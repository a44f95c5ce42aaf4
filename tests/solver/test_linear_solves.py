"""The linear solvers report failure, and sparse elimination agrees with dense algebra."""

import numpy as np
import pytest
from scipy import sparse

from bellwright.graph.ordering import compute_elimination_order
from bellwright.operators.kernels.aggregation import CoarseLevel, build_coarse_level
from bellwright.operators.kernels.factorization import Chain, factorize_chain
from bellwright.operators.kernels.krylov import BREAKDOWN, CONVERGED, NO_CONVERGENCE, solve_bicgstab, solve_factored

SIDE = 20
NODE_COUNT = SIDE**2
EXIT_PROBABILITY = 1e-6


def build_graph(name):
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(SIDE, SIDE))
    grid = sparse.kronsum(path, path).tolil()
    if name == "hub":
        grid[1:, 0] = 1
    if name == "random":
        grid = sparse.random_array(grid.shape, density=0.01, rng=0).tolil()
        grid.setdiag(0)
    return sparse.csr_array(grid) / 8


def build_chain(matrix):
    columns = matrix.indices.astype(np.uint32)
    return Chain(matrix.indptr.astype(np.uint32), columns, matrix.data, np.full(NODE_COUNT, EXIT_PROBABILITY))


def solve_dense(matrix, right):
    return np.linalg.solve(np.diag(matrix.sum(axis=1) + EXIT_PROBABILITY) - matrix.toarray(), right)


@pytest.mark.parametrize("name", ["grid", "hub", "random"])
def test_elimination_order_bounds_the_fill_and_solves_exactly(name):
    matrix = build_graph(name)
    chain = build_chain(matrix)
    order, entry_count, _ = compute_elimination_order(chain.start, chain.column, 10**9, np.inf)
    assert sorted(order) == list(range(NODE_COUNT))
    permuted = matrix[order][:, order]
    factors = factorize_chain(build_chain(permuted), 0.0, 2 * entry_count, False)
    assert max(factors.lower_start[-1], factors.upper_start[-1]) <= entry_count
    # The natural order of a grid fills its whole band.
    assert name == "random" or entry_count < 0.6 * SIDE * NODE_COUNT
    right = np.random.default_rng(0).random(NODE_COUNT)
    assert solve_factored(factors, False, right).x == pytest.approx(solve_dense(permuted, right), rel=1e-8)


@pytest.mark.parametrize(("max_entries", "max_operations"), [(100, np.inf), (10**9, 100.0)])
def test_elimination_order_is_empty_past_a_limit(max_entries, max_operations):
    chain = build_chain(build_graph("grid"))
    assert not len(compute_elimination_order(chain.start, chain.column, max_entries, max_operations)[0])


def test_coarse_level_resolves_rare_transitions():
    weak_path = sparse.diags_array([1e-7, 1e-7], offsets=[-1, 1], shape=(SIDE, SIDE))
    clique = sparse.csr_array(np.random.default_rng(0).random((SIDE, SIDE)) * (1 - np.eye(SIDE)) / SIDE)
    matrix = sparse.csr_array(sparse.kronsum(clique, weak_path))
    chain = build_chain(matrix)
    factors = factorize_chain(chain, 1.0, 0, False)
    coarse_level = build_coarse_level(chain, np.inf)
    right = np.random.default_rng(1).random(NODE_COUNT)
    assert sorted(np.bincount(coarse_level.aggregate)) == [SIDE] * SIDE
    solution = solve_bicgstab(chain, factors, coarse_level, False, right, 1e-7, 12)
    assert solution.status == CONVERGED
    assert solution.x == pytest.approx(solve_dense(matrix, right), rel=1e-6)


def test_bicgstab_reports_its_status():
    matrix = build_graph("grid")
    chain = build_chain(matrix)
    factors = factorize_chain(chain, 1.0, 0, False)
    no_coarse_level = CoarseLevel(chain.column[:0], factors)
    right = np.random.default_rng(0).random(NODE_COUNT)
    solution = solve_bicgstab(chain, factors, no_coarse_level, False, right, 1e-8, 500)
    assert solution.status == CONVERGED
    assert solution.x == pytest.approx(solve_dense(matrix, right), rel=1e-6)
    assert solve_bicgstab(chain, factors, no_coarse_level, False, right, 1e-8, 2).status == NO_CONVERGENCE
    factors.inverse_pivot[:] = 0
    assert solve_bicgstab(chain, factors, no_coarse_level, False, right, 1e-8, 500).status == BREAKDOWN

"""Compiles every kernel, or loads it from the cache, so that no later solve waits."""

import numpy as np

from bellwright.algorithms.initial_policy import has_mostly_tied_rewards
from bellwright.api.evaluating import evaluate
from bellwright.api.model import Model
from bellwright.api.solving import solve
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.graph.analysis import TransitionGraph
from bellwright.graph.ordering import compute_elimination_order
from bellwright.graph.reachability import find_bottom_scc_targets
from bellwright.operators.evaluator import PolicyEvaluator
from bellwright.operators.kernels.backup import compute_reward_upper_bounds
from bellwright.operators.kernels.scc_solver import MAX_DENSE_SOLVE_SIZE
from bellwright.operators.kernels.small_components import classify_blocks
from bellwright.reductions import renumber_states


def warm_up() -> None:
    """Solve a chain under each criterion. Its zero-reward cycles and its trapped state exercise every reduction."""
    goal = 2 * MAX_DENSE_SOLVE_SIZE
    table = {
        state: {0: [(1.0, state, 0.0)], 1: [(0.6, state + 1, 1.0 * (state + 1 == goal)), (0.4, max(0, state - 1), 0.0)]}
        for state in range(goal)
    }
    model = Model.from_table({**table, goal: {}, goal + 1: {0: [(1.0, goal + 1, -1.0)]}})
    solve(model, discount=0.999)
    solve(model, discount=1, history="full")
    solve(model, criterion="average")
    evaluate(model, np.ones(goal + 2, int) * (np.arange(goal + 2) < goal), discount=1)
    # Only larger or harder models reach these kernels.
    mdp = SparseMDP.from_model(model, 1.0, 1.0)
    graph = TransitionGraph(mdp)
    evaluator = PolicyEvaluator(mdp, Iterate.from_mdp(mdp))
    evaluator.measure_frontier()
    evaluator.compute_residual()
    compute_reward_upper_bounds(mdp, 0)
    compute_elimination_order(mdp.row_start[mdp.pair_start], mdp.next_state.copy(), 0, 0.0)
    renumber_states(graph)
    classify_blocks(mdp, *graph.sccs)
    find_bottom_scc_targets(mdp, *graph.sccs)
    has_mostly_tied_rewards(mdp, mdp.list_active_states())

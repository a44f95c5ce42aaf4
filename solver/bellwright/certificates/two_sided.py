"""Two-sided certificate for discount 1, where near-optimal policies take too many steps for the weighted certificate.

That happens on a plateau of the values, such as the safe part of a frozen lake. As in interval iteration (Haddad and
Monmege), each side is bounded separately: below by the best policy under a small step penalty, and above by a
relaxation in which each plateau is merged into one state.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.certificate import Certificate
from bellwright.certificates.residual import Residual
from bellwright.certificates.weighted import certify_weighted
from bellwright.core.arrays import EPSILON, FloatArray, IndexArray
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.driver.context import SolverContext
from bellwright.graph.analysis import EndComponents, TransitionGraph
from bellwright.graph.rows import expand_rows
from bellwright.graph.scc import compute_component_labels
from bellwright.operators.evaluator import PolicyEvaluator
from bellwright.reductions import ReductionChain, mark_policy_pairs, merge_end_components, restrict_mdp


class _Attempt(NamedTuple):
    """Both are relative to the largest value."""

    step_penalty: float
    max_plateau_slope: float


_ATTEMPTS = (_Attempt(1e-13, 1e-10), _Attempt(1e-15, 1e-13), _Attempt(1e-11, 1e-8))
# The values are first refined to well below their own rounding, so that plateaus are flat.
_REFINEMENT_RTOL = EPSILON**1.25
# The penalized MDP is solved to this fraction of the penalty.
_PENALTY_RTOL = 1 / 8
# The loss adds the bounds of both sides, each of which is counted twice.
_SIDE_TOLERANCE_FRACTION = 1 / 4


def certify_two_sided(solver: TopologicalSolver, context: SolverContext, iterate: Iterate) -> Certificate:
    """The iterate's policy must be proper. It is not changed."""
    graph = solver.graph
    side_context = context.scale_tolerance(_SIDE_TOLERANCE_FRACTION)
    policy = iterate.policy.copy()
    residual = Residual(graph.mdp, iterate.values)
    residual.refine(solver, context, policy, _REFINEMENT_RTOL * residual.magnitude)
    values = residual.values
    magnitude = residual.magnitude
    best = Certificate.from_iterate(graph.mdp, Iterate(values, policy))
    upper = np.full(len(values), inf)
    for step_penalty, max_slope in _ATTEMPTS:
        upper = np.minimum(upper, _compute_upper_bound(graph, side_context, values, max_slope * magnitude))
        policy = _find_penalized_policy(solver, context, values, step_penalty * magnitude)
        pairs = mark_policy_pairs(graph.mdp, policy)
        earned = _certify_nearby_mdp(restrict_mdp(graph, pairs).reduced, side_context, values)
        gap = float((upper - earned.values).max()) + 4 * EPSILON * magnitude
        bound = max(gap, earned.bound)
        loss = gap + earned.bound
        if loss < best.policy_loss_bound:
            within_tolerance = loss <= context.compute_tolerance(compute_magnitude(earned.values) - bound)
            best = Certificate(earned.values, bound, loss, policy, pairs, within_tolerance)
        if best.within_tolerance:
            break
    return best


def _find_penalized_policy(
    solver: TopologicalSolver, context: SolverContext, values: FloatArray, step_penalty: float
) -> IndexArray:
    """Return a proper policy that is optimal when each step costs `step_penalty` more."""
    mdp = solver.graph.mdp
    proper_policy = solver.graph.bottom_attractor.policy
    policy = proper_policy.copy()
    Residual(mdp, values).refine(solver, context, policy, _PENALTY_RTOL * step_penalty, step_penalty)
    PolicyEvaluator(mdp, Iterate(values, policy)).make_proper(proper_policy)
    return policy


def _compute_upper_bound(
    graph: TransitionGraph, context: SolverContext, values: FloatArray, max_slope: float
) -> FloatArray:
    """Free movement within each plateau can only raise the optimum."""
    reduction = merge_end_components(graph, _find_plateaus(graph, values, max_slope))
    chain = ReductionChain((reduction,))
    if zero_reward_components := reduction.reduced.find_end_components(reduction.mdp.reward == 0):
        reduction = merge_end_components(reduction.reduced, zero_reward_components)
        chain = chain.append_reductions(reduction)
    certificate = _certify_nearby_mdp(reduction.reduced, context, chain.lower_values(values))
    return chain.lift_values(certificate.values + certificate.bound)


def _find_plateaus(graph: TransitionGraph, values: FloatArray, max_slope: float) -> EndComponents:
    """Return the SCCs of the flat pairs without reward, with the pairs without reward that stay within one."""
    mdp = graph.mdp
    row_offsets, next_state, _ = expand_rows(mdp)
    row_start = row_offsets[:-1].astype(np.intp)
    source = np.repeat(graph.pair_state, np.diff(row_offsets))
    has_no_reward = mdp.reward == 0
    slope = np.maximum.reduceat(np.abs(values[next_state] - values[source]), row_start)
    label = compute_component_labels(*restrict_mdp(graph, has_no_reward & (slope <= max_slope)).reduced.sccs)
    is_internal = has_no_reward & np.logical_and.reduceat(label[next_state] == label[source], row_start)
    return EndComponents.from_labels(is_internal, label, np.arange(mdp.state_count))


def _certify_nearby_mdp(graph: TransitionGraph, context: SolverContext, values: FloatArray) -> Certificate:
    """Certify an MDP whose optimum is near `values`."""
    mdp = graph.mdp
    components = graph.end_components
    policy = graph.bottom_attractor.policy.copy()
    if not mdp.pair_count or (components and (mdp.reward[components.is_internal] > 0).any()):
        return Certificate.from_iterate(mdp, Iterate(values, policy))
    solver = TopologicalSolver(graph, has_improper_policies=components is not None)
    residual = Residual(mdp, values)
    residual.refine(solver, context, policy, EPSILON * residual.magnitude)
    return certify_weighted(solver, context, Iterate(residual.values, policy))

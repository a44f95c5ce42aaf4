"""Total reward at discount 1.

Removing the trapped states and merging the end components without reward leaves a stochastic shortest path problem,
whose Bellman equation has one solution.
"""

from typing import NamedTuple

import numpy as np

from bellwright.algorithms.initial_policy import apply_warm_start
from bellwright.algorithms.textbook import iterate_selected_algorithm
from bellwright.core.arrays import EPSILON
from bellwright.core.errors import UnsolvableError
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import SparseMDP
from bellwright.core.options import SolveOptions
from bellwright.criteria.end_component_checks import check_end_component_gains
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.stochastic_shortest_path import ShortestPathSolver
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_iterations
from bellwright.driver.monitor import TimeLimitError
from bellwright.driver.status import DEFAULT_RELATIVE_TOLERANCE
from bellwright.graph.analysis import TransitionGraph
from bellwright.graph.expansion import is_expansion_costly
from bellwright.operators.bellman import BellmanOperator
from bellwright.reductions import Reduction, ReductionChain, merge_end_components, renumber_states, restrict_mdp

# An SCC of this many states, and this fraction of all, is swept faster after a copy that numbers it in order.
_MIN_RENUMBERED_STATES = 50_000
_MIN_RENUMBERED_FRACTION = 1 / 4
# The fraction of the tolerance for the optimum that a textbook algorithm is measured against.
_REFERENCE_FRACTION = 1 / 4


class _ShortestPathProblem(NamedTuple):
    graph: TransitionGraph
    chain: ReductionChain
    """From the given MDP to that of `graph`."""
    has_improper_policies: bool
    merging: Reduction | None
    """The last reduction of `chain`, if end components were merged."""


def solve_total_reward(mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
    """See `Criterion`."""
    problem = _reduce_to_shortest_path(TransitionGraph(mdp), context)
    if not problem.graph.mdp.pair_count:
        return CriterionResult(problem.chain.lift(Iterate.from_mdp(problem.graph.mdp)), 0.0)
    result = (_run_auto if context.options.algorithm == "auto" else _run_textbook)(problem, context, start)
    if problem.merging and not result.stop_reason:
        _check_cancellation(mdp, result.magnitude)
    return result


def _reduce_to_shortest_path(graph: TransitionGraph, context: SolverContext) -> _ShortestPathProblem:
    chain = ReductionChain()
    components = graph.end_components
    if components is None:
        return _ShortestPathProblem(graph, chain, False, None)
    has_no_reward = components.is_internal & (graph.mdp.reward == 0)
    has_improper_policies = not np.array_equal(has_no_reward, components.is_internal)
    zero_reward = graph.find_end_components(has_no_reward) if has_improper_policies else components
    if has_improper_policies:
        check_end_component_gains(graph, components, zero_reward, context)
        is_safe = zero_reward.is_member if zero_reward else np.zeros(graph.mdp.state_count, np.bool_)
        is_trapped, safe_pairs = graph.find_trapped_states(components, is_safe)
        if is_trapped.any():
            restriction = restrict_mdp(graph, safe_pairs, ~is_trapped)
            chain = chain.append_reductions(restriction)
            graph = restriction.reduced
            zero_reward = zero_reward and restriction.lower_components(zero_reward)
    if not zero_reward:
        return _ShortestPathProblem(graph, chain, has_improper_policies, None)
    merging = merge_end_components(graph, zero_reward, np.zeros(graph.mdp.state_count))
    return _ShortestPathProblem(merging.reduced, chain.append_reductions(merging), has_improper_policies, merging)


def _run_auto(problem: _ShortestPathProblem, context: SolverContext, start: Iterate) -> CriterionResult:
    graph = problem.graph
    chain = problem.chain
    largest_scc = np.diff(graph.sccs.starts).max()
    is_large = largest_scc > max(_MIN_RENUMBERED_STATES, _MIN_RENUMBERED_FRACTION * graph.mdp.state_count)
    if is_large and not is_expansion_costly(graph.mdp):
        renumbering = renumber_states(graph)
        graph = renumbering.reduced
        chain = chain.append_reductions(renumbering)
    context = context.add_reductions(*chain.reductions)
    solver = ShortestPathSolver(graph, context, has_improper_policies=problem.has_improper_policies)
    iterate = Iterate.from_mdp(graph.mdp)
    if context.is_warm_start:
        iterate = chain.lower(start)
        apply_warm_start(BellmanOperator(graph.mdp, iterate), context.options)
    steps = solver.iterate_steps(iterate, is_warm_start=context.is_warm_start)
    stop_reason = run_iterations(context, steps, iterate).stop_reason
    if not stop_reason:
        try:
            certificate = solver.certify(iterate)
        except TimeLimitError:
            stop_reason = "time_limit"
        else:
            optimum = chain.lift(certificate.to_iterate(), certificate.allowed_pairs)
            return CriterionResult(optimum, certificate.bound, certificate.policy_loss_bound, None, "policy_iteration")
    solver.make_proper(iterate)
    return CriterionResult(chain.lift(iterate), None, stop_reason=stop_reason, algorithm="policy_iteration")


def _run_textbook(problem: _ShortestPathProblem, context: SolverContext, start: Iterate) -> CriterionResult:
    """A small change proves nothing at discount 1, so iterates are measured against a certified optimum."""
    reference_context = context.scale_tolerance(_REFERENCE_FRACTION)
    solver = ShortestPathSolver(problem.graph, reference_context, has_improper_policies=problem.has_improper_policies)
    certificate = solver.certify(solver.solve_uncertified())
    certified = problem.chain.lift(certificate.to_iterate(), certificate.allowed_pairs)
    merging = problem.merging
    skipped = merging if merging and _is_convergent_unmerged(merging.original.mdp, context.options) else None
    chain = ReductionChain(problem.chain.reductions[:-1]) if skipped else problem.chain
    mdp = skipped.original.mdp if skipped else solver.mdp
    optimum = skipped.lift_values(certificate.values) if skipped else certificate.values
    iterate = chain.lower(start)
    context = context.add_reductions(*chain.reductions)
    tolerance = context.compute_tolerance(compute_magnitude(optimum) - certificate.bound)

    def compute_bound() -> float:
        return float(np.abs(iterate.values - optimum).max()) * (1 + 4 * EPSILON) + certificate.bound

    steps = iterate_selected_algorithm(BellmanOperator(mdp, iterate), context, solver.proper_policy)
    max_bound = max(tolerance, 2 * certificate.bound)
    loop = run_iterations(context, steps, iterate, lambda _: compute_bound() <= max_bound, compute_bound)
    values = chain.lift_values(iterate.values)
    bound = compute_bound()
    if loop.stop_reason:
        greedy = Iterate(skipped.lower_values(iterate.values), certificate.policy.copy()) if skipped else iterate.copy()
        tie_margin = context.compute_tie_margin(bound, greedy.values)
        BellmanOperator(solver.mdp, greedy).improve_policy(tie_margin=tie_margin, keep_action_on_tie=False)
        solver.make_proper(greedy, certificate.policy)
        return CriterionResult(Iterate(values, problem.chain.lift(greedy).policy), bound, stop_reason=loop.stop_reason)
    if bound > tolerance:
        return CriterionResult(certified, certificate.bound, certificate.policy_loss_bound)
    return CriterionResult(Iterate(values, certified.policy), bound, certificate.policy_loss_bound)


def _is_convergent_unmerged(mdp: SparseMDP, options: SolveOptions) -> bool:
    """From zero, value iteration converges to the optimum of any positive or negative model (Puterman, chapter 7)."""
    amounts = (mdp.reward, mdp.terminal_value)
    has_one_sign = all(amount.min() >= 0 for amount in amounts) or all(amount.max() <= 0 for amount in amounts)
    return has_one_sign and options.algorithm == "value_iteration" and options.initial_values is None


def _check_cancellation(mdp: SparseMDP, magnitude: float) -> None:
    """Rewards that cancel to within rounding count as 0 on a cycle. That needs the rounding to be negligible."""
    if mdp.reward_error > DEFAULT_RELATIVE_TOLERANCE * max(1.0, magnitude):
        raise UnsolvableError(
            f"The total reward may be unbounded at discount=1: the outcomes of an action cancel to within "
            f"{mdp.reward_error:.2g}, so float64 cannot tell whether a cycle gains. Give each action's expected "
            f"reward in place of one per outcome, or set discount < 1.",
            field="model",
        )

"""From the gains and biases within end components to those of every state (Puterman, chapter 9).

Which component to end in is a total-reward problem whose terminal values are the components' gains. So is the bias,
among the actions that keep the gain.
"""

from math import floor, log2
from typing import NamedTuple

import numpy as np

from bellwright.core.arrays import EPSILON, BoolArray, FloatArray, make_read_only
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import UNDERFLOW, SparseMDP
from bellwright.criteria.closed_classes import CommunicatingClasses
from bellwright.criteria.stochastic_shortest_path import ShortestPathSolver
from bellwright.driver.context import SolverContext
from bellwright.graph.analysis import EndComponents, TransitionGraph
from bellwright.graph.rows import select_best_pairs
from bellwright.operators.bellman import BellmanOperator
from bellwright.operators.kernels.q_values import compute_q_values
from bellwright.reductions import (
    Reduction,
    ReductionChain,
    extract_policy_mdp,
    mark_policy_pairs,
    merge_end_components,
    restrict_mdp,
)

# Gains are rounded to a grid of this many times their error, but at most this fraction of the tolerance.
_GRID_ERROR_RATIO = 1024
_GRID_TOLERANCE_FRACTION = 1 / 8
# The fraction of the tolerance for the choice of component.
_ROUTING_TOLERANCE_FRACTION = 1 / 4


class StateGains(NamedTuple):
    gain: FloatArray
    bound: float
    """Beyond the error of the components' own gains, as is `policy_loss_bound`."""
    policy_loss_bound: float
    gain_optimal_pairs: BoolArray
    """The pairs that keep the gain. Staying in a component for ever keeps it only in a state that `can_stay`."""
    can_stay: BoolArray


class ComponentClasses(NamedTuple):
    """An MDP's end components as closed classes."""

    classes: CommunicatingClasses
    chain: ReductionChain
    """Empty if the MDP is weakly communicating, so that all of it is one class."""

    def lift_values(self, values: FloatArray) -> FloatArray:
        """A state outside the end components gets 0."""
        return np.nan_to_num(self.chain.lift_values(values)) if self.chain.reductions else values


def extract_classes(graph: TransitionGraph) -> ComponentClasses:
    components = graph.end_components
    if components is None or (len(components.list_representatives()) == 1 and not len(graph.terminal_states)):
        return ComponentClasses(CommunicatingClasses(graph, is_single_class=True), ReductionChain())
    restriction = restrict_mdp(graph, components.is_internal, components.is_member)
    return ComponentClasses(CommunicatingClasses(restriction.reduced), ReductionChain((restriction,)))


def propagate_gains(
    graph: TransitionGraph, components: EndComponents, context: SolverContext, own_gain: FloatArray, error: float
) -> StateGains:
    """Return the best expected gain of the component in which each state ends. Terminal states have gain 0.

    `own_gain` is that of each state's component, to within `error`.
    """
    is_active = graph.mdp.is_active()
    final_gains = own_gain[components.is_member | ~is_active]
    if (span := float(np.ptp(final_gains))) <= 2 * error:
        return StateGains(final_gains[0] * is_active, span, span, graph.mark_all_pairs(), components.is_member)
    # Gains that differ by rounding alone are made equal, so that the bias can choose between them.
    magnitude = compute_magnitude(own_gain)
    spacing = min(_GRID_ERROR_RATIO * error, _GRID_TOLERANCE_FRACTION * context.compute_tolerance(magnitude))
    spacing = 2.0 ** floor(log2(max(spacing, 4 * EPSILON * magnitude, UNDERFLOW)))
    merging = _build_routing_problem(graph, components, np.round(own_gain / spacing) * spacing)
    context = context.scale_tolerance(_ROUTING_TOLERANCE_FRACTION)
    solver = ShortestPathSolver(merging.reduced, context, has_improper_policies=False)
    certificate = solver.certify(solver.solve_uncertified())
    is_allowed = merging.lift_pairs(certificate.allowed_pairs)
    return StateGains(
        gain=merging.lift_values(certificate.values),
        bound=certificate.bound + spacing / 2,
        policy_loss_bound=certificate.policy_loss_bound + spacing,
        gain_optimal_pairs=is_allowed | components.is_internal,
        can_stay=graph.mark_states(is_allowed & components.is_internal)[components.compute_groups()],
    )


def find_undecided_pairs(graph: TransitionGraph, gains: StateGains) -> BoolArray:
    """Return the pairs that may be best by gain, in each state where their gains differ by less than is proven.

    The bias ranks actions only among equal gains, so it cannot exclude any of these.
    """
    mdp = graph.mdp
    expected_gain = compute_q_values(mdp.replace_rewards(np.zeros(mdp.pair_count)), gains.gain)
    best = expected_gain[select_best_pairs(mdp.pair_start, make_read_only(expected_gain))[graph.pair_state]]
    rounding_error = 2 * mdp.relative_error * compute_magnitude(gains.gain)
    is_candidate = best - expected_gain <= 2 * gains.bound + rounding_error
    is_tied = gains.gain_optimal_pairs & (best - expected_gain <= rounding_error)
    return is_candidate & graph.mark_states(is_candidate & ~is_tied)[graph.pair_state]


def compute_policy_bias(mdp: SparseMDP, context: SolverContext, iterate: Iterate) -> FloatArray:
    """Return the iterate's relative values less their long-run mean, which is the gain of a chain that pays them."""
    chain_mdp = extract_policy_mdp(mdp, iterate.policy)
    graph = TransitionGraph(chain_mdp.replace_rewards(iterate.values.copy()))
    recurrent = extract_classes(graph)
    mean = recurrent.lift_values(recurrent.classes.solve(context, np.inf).midpoint[recurrent.classes.class_index])
    if recurrent.chain.reductions and graph.end_components:
        merging = _build_routing_problem(graph, graph.end_components, mean)
        solver = ShortestPathSolver(merging.reduced, context, has_improper_policies=False)
        mean = merging.lift_values(solver.solve_uncertified().values)
    return iterate.values - mean


def solve_bias(
    graph: TransitionGraph,
    components: EndComponents,
    context: SolverContext,
    gains: StateGains,
    within: Iterate,
    gain_error: float,
) -> Iterate:
    """Return the best bias and its policy, given both `within` each end component.

    Relative to those values, the components' own policies have no reward wherever staying keeps the gain.
    """
    mdp = graph.mdp
    base = within.values + mdp.terminal_value
    advantage = compute_q_values(mdp, base) - (base + gains.gain)[graph.pair_state]
    is_staying = mark_policy_pairs(mdp, within.policy) & gains.can_stay[graph.pair_state]
    # Subtracting the error keeps any other cycle from having a positive gain.
    reward = np.where(is_staying, 0.0, advantage - gain_error * components.is_internal)
    restriction = restrict_mdp(graph, gains.gain_optimal_pairs)
    chain = ReductionChain((restriction,))
    graph = TransitionGraph(restriction.mdp.replace_rewards(reward[restriction.original_pair]))
    if recurrent := graph.find_end_components(is_staying[restriction.original_pair]):
        merging = merge_end_components(graph, recurrent, np.zeros(mdp.state_count))
        chain = chain.append_reductions(merging)
        graph = merging.reduced
    solver = ShortestPathSolver(graph, context, has_improper_policies=True)
    iterate = solver.solve_uncertified()
    solver.make_proper(iterate)
    proper_policy = iterate.policy.copy()
    tie_margin = mdp.compute_rounding_error(compute_magnitude(base) + compute_magnitude(iterate.values))
    BellmanOperator(graph.mdp, iterate).improve_policy(tie_margin=tie_margin, keep_action_on_tie=False)
    solver.make_proper(iterate, proper_policy)
    iterate = chain.lift(iterate)
    return Iterate(base + iterate.values, iterate.policy)


def _build_routing_problem(graph: TransitionGraph, components: EndComponents, own_gain: FloatArray) -> Reduction:
    """Return the MDP whose only reward is `own_gain`, once, for staying in a component."""
    without_rewards = TransitionGraph(graph.mdp.replace_rewards(np.zeros(graph.mdp.pair_count)))
    return merge_end_components(without_rewards, components, own_gain)

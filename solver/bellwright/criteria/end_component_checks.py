"""Refuses the end components that leave the total reward undefined at discount 1."""

import numpy as np

from bellwright.core.errors import UnboundedError
from bellwright.criteria.closed_classes import CommunicatingClasses
from bellwright.driver.context import SolverContext
from bellwright.graph.analysis import EndComponents, TransitionGraph
from bellwright.reductions import merge_end_components, restrict_mdp

CRITERION_HINT = 'Set discount < 1, a horizon, or criterion="average".'


def check_end_component_gains(
    graph: TransitionGraph, components: EndComponents, zero_reward: EndComponents | None, context: SolverContext
) -> None:
    """Raise UnboundedError unless every cycle has a negative gain or lies in the `zero_reward` end components."""
    reward = graph.mdp.reward
    is_positive = components.is_internal & (reward > 0)
    if not is_positive.any():
        return
    non_negative = graph.find_end_components(components.is_internal & (reward >= 0))
    if non_negative and (is_gaining := non_negative.is_internal & is_positive).any():
        raise _build_unbounded_error(context, graph.pair_state[is_gaining].tolist())
    # Only a component with rewards of both signs needs a solve, for the sign of its gain.
    is_mixed = np.isin(components.representative, components.representative[graph.pair_state[is_positive]])
    reduction = restrict_mdp(graph, components.is_internal & is_mixed[graph.pair_state], is_mixed)
    original_pair = reduction.original_pair
    if zero_reward and is_mixed[zero_reward.list_representatives()].any():
        reduction = merge_end_components(reduction.reduced, reduction.lower_components(zero_reward))
        original_pair = original_pair[reduction.original_pair]
    classes = CommunicatingClasses(reduction.reduced)
    gains = classes.solve(context, tolerance=0.0)
    for is_refused, build_error in (
        (gains.lower > 0, _build_unbounded_error),
        (gains.upper >= 0, _build_zero_gain_error),
    ):
        if is_refused.any():
            is_chosen = np.zeros(len(reward), np.bool_)
            is_chosen[original_pair[gains.policy[is_refused[classes.class_index]]]] = True
            cycles = graph.find_end_components(is_chosen | zero_reward.is_internal if zero_reward else is_chosen)
            is_recurrent = is_chosen & cycles.is_internal if cycles else is_chosen
            # The message names the first state, which should be a recurrent one.
            raise build_error(context, graph.pair_state[is_recurrent].tolist() + graph.pair_state[is_chosen].tolist())


def _build_unbounded_error(context: SolverContext, states: list[int]) -> UnboundedError:
    gain = "negative average cost" if context.sign < 0 else "positive average reward"
    reason = f"{context.model.states.format_label(states[0])} is on a cycle with {gain}"
    message = f"The total reward is unbounded at discount=1: {reason}. {CRITERION_HINT}"
    return UnboundedError(message, states=states, field="discount")


def _build_zero_gain_error(context: SolverContext, states: list[int]) -> UnboundedError:
    reason = f"{context.model.states.format_label(states[0])} is on a cycle whose nonzero rewards average to 0"
    message = f"The total reward never settles at discount=1: {reason}. {CRITERION_HINT}"
    return UnboundedError(message, states=states, field="discount")

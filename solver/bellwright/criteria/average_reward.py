"""Long-run average reward: by sweeps, or else the gains within end components, then every state's and the bias."""

from functools import partial

import numpy as np

from bellwright.algorithms.initial_policy import apply_warm_start
from bellwright.algorithms.textbook import is_gain_converged, iterate_selected_algorithm
from bellwright.certificates.gain import GainCertificate
from bellwright.core.arrays import EPSILON
from bellwright.core.errors import build_overflow_error
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import MAX_VALUE, SparseMDP
from bellwright.core.results import Status
from bellwright.criteria.closed_classes import CommunicatingClasses
from bellwright.criteria.constant_gain import solve_constant_gain
from bellwright.criteria.multichain import (
    compute_policy_bias,
    extract_classes,
    find_undecided_pairs,
    propagate_gains,
    solve_bias,
)
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.total_reward import solve_total_reward
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_iterations
from bellwright.driver.monitor import TimeLimitError
from bellwright.graph.analysis import TransitionGraph
from bellwright.operators.relative import RelativeBellmanOperator

# With several classes, the choice between them adds up to three times their own loss.
_MULTICHAIN_LOSS_FACTOR = 4


def solve_average_reward(mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
    """See `Criterion`. The values are the policy's bias."""
    graph = TransitionGraph(mdp)
    if result := solve_constant_gain(graph, context, start):
        return result
    components = graph.end_components
    if components is None:
        # Every policy is proper, so the gain is 0 and the bias is the total reward.
        total = solve_total_reward(mdp, context, start)
        return total._replace(bound=0.0, policy_loss_bound=0.0, gain=np.zeros(mdp.state_count))
    extracted = extract_classes(graph)
    classes, chain = extracted
    is_multichain = bool(chain.reductions)
    algorithm = "policy_iteration" if context.options.algorithm == "auto" else None
    iterate = chain.lower(start)
    stop_reason = _run_algorithm(classes, context.add_reductions(*chain.reductions), iterate)
    stop_reason, gains = _certify_gains(classes, context, iterate, stop_reason, is_multichain=is_multichain)
    own_gain = extracted.lift_values(gains.midpoint[classes.class_index])
    bound = gains.width / 2 * (1 + 4 * EPSILON) + EPSILON * gains.magnitude
    within = chain.lift(gains.to_iterate())
    unfinished = CriterionResult(
        Iterate(np.nan_to_num(within.values), within.policy),
        None if is_multichain else bound,
        stop_reason="time_limit",
        algorithm=algorithm,
        gain=own_gain,
    )
    if stop_reason == "time_limit":
        return unfinished
    try:
        within.values = extracted.lift_values(compute_policy_bias(classes.mdp, context, gains.to_iterate()))
        if not is_multichain:
            return CriterionResult(within, bound, gains.policy_loss_bound, stop_reason, algorithm, own_gain)
        state_gains = propagate_gains(graph, components, context, own_gain, bound)
        gain_error = 2 * (gains.policy_loss_bound + bound + state_gains.bound)
        optimum = solve_bias(graph, components, context, state_gains, within, gain_error)
    except TimeLimitError:
        return unfinished
    return CriterionResult(
        optimum,
        bound + state_gains.bound,
        gains.policy_loss_bound + state_gains.policy_loss_bound + 2 * bound,
        stop_reason,
        algorithm,
        state_gains.gain,
        state_gains.gain_optimal_pairs,
        find_undecided_pairs(graph, state_gains) if "optimal_actions" in context.options.extras else None,
    )


def _run_algorithm(classes: CommunicatingClasses, context: SolverContext, iterate: Iterate) -> Status | None:
    """Return the stop reason."""
    options = context.options
    operator = RelativeBellmanOperator(classes.mdp, iterate, classes.partition)
    if options.algorithm == "auto":
        apply_warm_start(operator, options)
        is_observed = context.is_iterate_observed
        steps = classes.iterate_steps(iterate, is_warm_start=context.is_warm_start, is_iterate_observed=is_observed)
    else:
        steps = iterate_selected_algorithm(operator, context)
    stopping_rule = None if options.algorithm in ("auto", "policy_iteration") else partial(is_gain_converged, context)
    loop = run_iterations(context, steps, iterate, stopping_rule, lambda: classes.certifier.measure(iterate).width)
    return loop.stop_reason


def _certify_gains(
    classes: CommunicatingClasses,
    context: SolverContext,
    iterate: Iterate,
    stop_reason: Status | None,
    *,
    is_multichain: bool,
) -> tuple[Status | None, GainCertificate]:
    """Return the stop reason too, since the time limit may come during refinement."""
    certifier = classes.certifier

    def compute_tolerance(magnitude: float) -> float:
        # The choice between classes may depend on the last digits of their gains.
        return 0.0 if is_multichain else context.compute_tolerance(magnitude) / 2

    if stop_reason:
        return stop_reason, certifier.measure(iterate, compute_tolerance)
    loss_factor = _MULTICHAIN_LOSS_FACTOR if is_multichain else 1
    try:
        gains = certifier.certify_in_multiprecision(
            context,
            certifier.certify(context, iterate, compute_tolerance),
            lambda best: context.is_acceptable(loss_factor * best.policy_loss_bound, best.magnitude),
        )
    except TimeLimitError:
        return "time_limit", certifier.measure(iterate)
    if not compute_magnitude(gains.values) < MAX_VALUE:
        raise build_overflow_error()
    return None, gains

"""The weighted sup-norm certificate (Bertsekas and Tsitsiklis; Hansen), for discount 1 and discounts very near it.

It finds weights w, much like the expected absorption times, such that the optimum lies within a multiple of w of the
values. If that is too wide, it refines the values and tries again.
"""

from collections.abc import Iterator
from itertools import takewhile
from math import inf
from typing import NamedTuple

import numpy as np

from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.certificate import Certificate
from bellwright.certificates.kernels import compute_bound_multipliers, select_allowed_pairs
from bellwright.certificates.residual import Residual
from bellwright.core.arrays import EPSILON, FloatArray, IndexArray
from bellwright.core.iterate import Iterate
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_auxiliary_solve


class _Attempt(NamedTuple):
    tie_ratio: float
    """An action whose advantage is above minus this many residuals may be best."""
    min_step_weight: float
    """What a step counts for at least, as a fraction of the largest residual. Below 1, it follows its own."""


_ATTEMPTS = (_Attempt(1024.0, 1.0), _Attempt(1024.0, 1.0), _Attempt(4.0, 1e-7), _Attempt(2.0, 1.0))
# How much each refinement shrinks the residual.
_REFINEMENT_RTOL = 1e-7
# The optimum's magnitude is at least this fraction of the values', once the bound is within the default tolerance.
_MAGNITUDE_FRACTION = 1 - 1e-5
# Beyond this absorption time, one step is lost in the rounding of the count.
_MAX_STEP_COUNT = 5e14
# Each step counts at least 1, so weights with this residual still descend.
_STEP_COUNT_ATOL = 0.2
# The unit of the step rewards is at least this, relative to the values and absolutely, and they are clipped below at
# a multiple of it. That keeps them finite.
_MIN_RELATIVE_UNIT = 1e-20
_MIN_UNIT = 1e-290
_MIN_STEP_REWARD = -1e30


def iterate_certificates(solver: TopologicalSolver, context: SolverContext, iterate: Iterate) -> Iterator[Certificate]:
    """Yield the best certificate after each refinement of `iterate`, until one is within the tolerance.

    The iterate's policy must be proper. It is not changed.
    """
    mdp = solver.graph.mdp
    policy = iterate.policy.copy()
    residual = Residual(mdp, iterate.values)
    states = mdp.list_active_states()
    best = Certificate.from_iterate(mdp, Iterate(residual.values, policy))
    for index, attempt in enumerate(_ATTEMPTS):
        previous_loss = best.policy_loss_bound
        if index:
            residual.refine(solver, context, policy, _REFINEMENT_RTOL * residual.compute_max_residual(policy[states]))
        tolerance = context.compute_tolerance(_MAGNITUDE_FRACTION * residual.magnitude)
        for weight in _iterate_weights(solver, context, residual, policy, attempt, is_first=not index):
            certificate = _verify_weights(residual, states, weight, tolerance)
            if certificate.within_tolerance or certificate.policy_loss_bound < best.policy_loss_bound:
                best = certificate
            if certificate.within_tolerance:
                break
        yield best
        if best.within_tolerance and (index or best.ties_resolved or residual.is_rounding_only(policy[states])):
            return
        is_stalled = previous_loss / 2 < best.policy_loss_bound < inf
        if is_stalled and context.is_acceptable(best.policy_loss_bound, residual.magnitude):
            return


def certify_weighted(solver: TopologicalSolver, context: SolverContext, iterate: Iterate) -> Certificate:
    """Return the last of `iterate_certificates`."""
    *_, best = iterate_certificates(solver, context, iterate)
    return best


def _iterate_weights(
    solver: TopologicalSolver,
    context: SolverContext,
    residual: Residual,
    policy: IndexArray,
    attempt: _Attempt,
    *,
    is_first: bool,
) -> Iterator[FloatArray]:
    """Yield candidate weights, cheapest first."""
    mdp = solver.graph.mdp
    is_active = mdp.is_active()
    if mdp.discount < 1:
        yield is_active.astype(np.float64)
        # Without a terminal state, only weights that follow each state's own residual can do better.
        if is_first or (is_active.all() and attempt.min_step_weight == 1):
            return
    elif is_first and (rewards := mdp.reward.take(policy[is_active])).all():
        # Where every step's reward has the same sign, the values themselves measure the absorption time.
        yield (np.sign(rewards[0]) * residual.values + 2 * residual.magnitude) * is_active
    yield _compute_step_counts(solver, context, residual, policy, attempt)


def _compute_step_counts(
    solver: TopologicalSolver, context: SolverContext, residual: Residual, policy: IndexArray, attempt: _Attempt
) -> FloatArray:
    """Return the largest expected absorption time under the actions that may be best."""
    mdp = residual.mdp
    max_advantage = mdp.reward + residual.error
    pairs = policy[mdp.is_active()]
    scale = max(residual.compute_max_residual(pairs), float(max_advantage.max()))
    unit = attempt.min_step_weight * attempt.tie_ratio * max(scale, _MIN_RELATIVE_UNIT * residual.magnitude, _MIN_UNIT)
    reward = np.maximum(max_advantage, _MIN_STEP_REWARD * unit, out=max_advantage)
    if attempt.min_step_weight < 1:
        reward += attempt.tie_ratio * residual.error
        reward[pairs] += attempt.tie_ratio * np.abs(mdp.reward[pairs])
    reward /= unit
    reward += 1
    counts = Iterate(np.zeros(mdp.state_count), policy.copy())
    steps = solver.iterate_steps(mdp.replace_rewards(reward), counts, lambda _: _STEP_COUNT_ATOL)
    finite_steps = takewhile(lambda step: step.phase == "improvement" or step.delta < _MAX_STEP_COUNT, steps)
    run_auxiliary_solve(context, finite_steps)
    return np.maximum(counts.values, 0.0)


def _verify_weights(residual: Residual, states: IndexArray, weight: FloatArray, tolerance: float) -> Certificate:
    mdp = residual.mdp
    max_weight = float(weight.max()) * (1 + 4 * EPSILON)
    upper_scale, lower_scale, multiplier = compute_bound_multipliers(
        mdp, residual.error, states, weight, mdp.relative_error
    )
    width = (upper_scale + lower_scale) * max_weight
    if not (width < inf and weight.min() >= 0):
        return Certificate.from_iterate(mdp, Iterate(residual.values, mdp.build_first_policy()))
    bound = max(upper_scale, lower_scale) * max_weight + residual.value_error
    loss = width + residual.value_error
    # Half of the unused tolerance lets the policy prefer earlier actions among ties.
    max_multiplier = lower_scale + max(0.0, tolerance - loss) / max_weight / 2 if max_weight else inf
    policy, allowed_pairs, ties_resolved = select_allowed_pairs(
        mdp, residual.error, multiplier, lower_scale, max_multiplier, 2 * bound
    )
    return Certificate(residual.values, bound, loss, policy, allowed_pairs, loss <= tolerance, ties_resolved)

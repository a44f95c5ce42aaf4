"""Intervals that contain the optimal values of a model, computed without any of the solver's code or numbers.

Policy iteration only proposes values. Each interval is then verified by a Bellman inequality, rounding included.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from tests.solver.differential.howard import LONG_EPSILON, ROUNDING_ERROR, BellmanOperator, UndecidedError

# Keeps every policy's linear system solvable in float64, and is far below the inverse of any family's mixing time.
REGULARIZATION_RATE = 1e-13
# Each round reduces the gain's interval by about REGULARIZATION_RATE × the mixing time, which is at most 0.01.
MAXIMUM_GAIN_ROUNDS = 12
# Each closed class costs one graph search.
MAXIMUM_SEARCHED_CLASSES = 32
# Multiples of the rounding error that are tried as the slack of a Bellman inequality.
SLACK_FACTORS = [3, 100, 10_000]
# Longdouble has three more digits than float64. Rows whose final values cancel by more are summed exactly.
MAXIMUM_CANCELLATION = 100


@dataclass(eq=False)
class Reference:
    """The oracle's solution. Under the average criterion, `values` is the gain."""

    values: np.ndarray
    errors: np.ndarray
    """Per state, a bound on the error of `values`."""
    policy: np.ndarray | None
    """None, like the advantages, for a model with optional exits."""
    advantages: np.ndarray | None
    """Indexed by [action, state]; the greatest in a state belongs to an optimal action."""
    advantage_errors: np.ndarray | None
    condition: float
    """The absolute error in `values` that a unit relative error in each backup can cause."""


def compute_reference(mdp, options, sign, initial_policy):
    """Solves `mdp` under the criterion in `options`, whose `final_values` are multiplied by `sign`."""
    if "horizon" in options:
        return solve_horizon(
            mdp, options["discount"], [None] * options["horizon"], get_final_values(mdp, options, sign)
        )
    if options.get("criterion") == "average":
        return solve_average(mdp, initial_policy)
    return solve_total(mdp, options["discount"], initial_policy)


def compute_policy_reference(mdp, options, sign, policy):
    """Evaluates a stationary policy. A state with infinite total cost has the value −inf."""
    chain = mdp.restrict_to_policy(policy)
    only_action = np.zeros_like(policy)
    if options.get("discount") != 1 or "horizon" in options:
        return compute_reference(chain, options, sign, only_action)
    # Only shortest path models have improper policies, and all of their costs are positive.
    is_improper = find_ancestors(chain.transitions, ~find_ancestors(chain.transitions, chain.is_terminal))
    reference = solve_total(chain, 1, only_action, is_fixed=chain.is_terminal | is_improper)
    reference.values[is_improper] = -np.inf
    return reference


def get_final_values(mdp, options, sign):
    return sign * options.get("final_values", np.zeros(mdp.state_count))


def find_ancestors(graph, is_target):
    """Flags the states with a path to a target."""
    if not is_target.any():
        return is_target
    return np.isfinite(dijkstra(graph.T, indices=np.flatnonzero(is_target), unweighted=True, min_only=True))


def solve_horizon(mdp, discount, stage_policies, final_values):
    """Backward induction. `stage_policies` has a policy per step, first step first, or None to maximize."""
    operator = BellmanOperator(mdp, 1 - np.longdouble(discount), mdp.is_terminal)
    values = final_values.astype(np.longdouble)
    error = 0
    condition = 0
    for step, stage_policy in enumerate(reversed(stage_policies)):
        terms = operator.weights * values.take(operator.targets)
        expectations = operator.sum_rows(terms)
        magnitudes = operator.sum_rows(np.abs(terms))
        if step == 0:
            value_size = np.abs((mdp.rewards + expectations).max(axis=0)).max()
            for row in np.flatnonzero(magnitudes > MAXIMUM_CANCELLATION * value_size):
                expectations.flat[row] = discount * compute_exact_expectation(mdp.transitions, row, final_values)
                magnitudes.flat[row] = abs(expectations.flat[row])
        q_values = mdp.rewards + expectations
        q_errors = discount * error + ROUNDING_ERROR * (magnitudes + np.abs(mdp.rewards))
        policy = q_values.argmax(axis=0) if stage_policy is None else stage_policy
        previous_size = np.abs(values).max()
        values = q_values[policy, operator.states]
        # An action that is surely worse than the chosen one does not affect the maximum.
        error = q_errors[q_values + q_errors >= values].max()
        condition = discount * condition + max(previous_size, np.abs(values).max())
    return Reference(values, np.full(mdp.state_count, error), policy, q_values - values, q_errors, float(condition))


def compute_exact_expectation(transitions, row, values):
    """Sums one rescaled row in rational arithmetic, and rounds the result to longdouble."""
    entries = slice(*transitions.indptr[row : row + 2])
    probabilities = [Fraction(probability) for probability in transitions.data[entries]]
    outcomes = zip(probabilities, values[transitions.indices[entries]], strict=True)
    expectation = sum(probability * Fraction(value) for probability, value in outcomes) / sum(probabilities)
    leading = float(expectation)
    return np.longdouble(leading) + float(expectation - Fraction(leading))


def solve_total(mdp, discount, policy, is_fixed=None, fixed_values=0):
    """The expected total reward. At discount 1, every improper policy must have an infinite cost."""
    is_fixed = mdp.is_terminal if is_fixed is None else is_fixed
    operator = BellmanOperator(mdp, 1 - np.longdouble(discount), is_fixed)
    initial_values = np.where(is_fixed, fixed_values, 0).astype(np.longdouble)
    try:
        values, policy = operator.solve_for_optimum(mdp.rewards, policy, initial_values)
    except UndecidedError:
        if discount < 1 or mdp.action_count == 1:
            raise
        # The initial policy may be improper or nearly so, which discounting tolerates.
        regularized = BellmanOperator(mdp, REGULARIZATION_RATE, is_fixed)
        _, policy = regularized.solve_for_optimum(mdp.rewards, policy, initial_values)
        values, policy = operator.solve_for_optimum(mdp.rewards, policy, initial_values)
    step_count = operator.solve_linear_system(policy, 1).max() if discount == 1 else 1 / (1 - discount)
    lower, upper = compute_correction_bound(operator, values, policy)
    values = values + (lower + upper) / 2
    errors = np.abs(upper - lower) / 2 + 2 * LONG_EPSILON * np.abs(values)
    advantages, advantage_errors = operator.compute_advantages(mdp.rewards, values)
    advantage_errors += errors + operator.sum_rows(operator.weights * errors.take(operator.targets))
    condition = float(np.abs(values).max() * max(1, step_count))
    return Reference(values, errors, policy, advantages, advantage_errors, condition)


def compute_correction_bound(operator, values, policy):
    """Returns corrections to `values` that give a subsolution and a supersolution of the Bellman equation."""
    advantages, errors = operator.compute_advantages(operator.mdp.rewards, values)
    zeros = np.zeros_like(values)
    for factor in SLACK_FACTORS:
        slack = factor * operator.add_floor(errors, policy)
        lower, _, _ = operator.evaluate_policy(advantages - slack, policy, zeros)
        lower_advantages, lower_errors = operator.compute_advantages(advantages, lower)
        upper, _ = operator.solve_for_optimum(advantages + slack, policy, zeros, threshold=slack / 4)
        upper_advantages, upper_errors = operator.compute_advantages(advantages, upper)
        is_subsolution = (lower_advantages >= errors + lower_errors)[policy, operator.states].all()
        if is_subsolution and (upper_advantages <= -errors - upper_errors).all():
            return lower, upper
    raise UndecidedError(f"no Bellman inequality holds with a slack of {SLACK_FACTORS[-1]} rounding errors")


def find_components(mdp):
    """Labels each state with its strongly connected component, and flags the pairs that can leave theirs."""
    pairs, targets = mdp.transitions.nonzero()
    sources = pairs % mdp.state_count
    graph = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=(mdp.state_count, mdp.state_count))
    _, labels = connected_components(graph, connection="strong")
    is_leaving = np.zeros(mdp.rewards.shape, bool)
    is_leaving.flat[pairs[labels[sources] != labels[targets]]] = True
    return labels, is_leaving


def solve_average(mdp, policy):
    """The optimal gain. Every policy must leave a component that action 0 can leave."""
    labels, is_leaving = find_components(mdp)
    is_closed = ~np.isin(labels, labels[is_leaving[0]])
    if (is_leaving & is_closed).any():
        return solve_optional_exits(mdp, labels, is_leaving & is_closed, policy)
    reference = solve_closed_classes(mdp, np.where(is_closed, labels, -1), policy)
    is_known = propagate_unique_gains(mdp, labels, is_closed, reference)
    if is_known.all():
        return reference
    class_error = reference.errors[is_known].max()
    # A transient state's gain is the expected gain of the class that absorbs it.
    unrewarded = replace(mdp, rewards=np.zeros_like(mdp.rewards))
    absorption = solve_total(unrewarded, 1, policy, is_known, reference.values)
    return Reference(
        values=absorption.values,
        errors=np.where(is_known, reference.errors, absorption.errors + class_error),
        policy=np.where(is_known, reference.policy, absorption.policy),
        advantages=np.where(is_known, reference.advantages, absorption.advantages),
        advantage_errors=np.where(is_known, reference.advantage_errors, absorption.advantage_errors + 2 * class_error),
        condition=reference.condition + absorption.condition,
    )


def propagate_unique_gains(mdp, labels, is_closed, reference):
    """Sets the gain of the states that reach one closed class only, however slowly. Flags the states with a gain."""
    _, first_indices = np.unique(labels[is_closed], return_index=True)
    if is_closed.all() or len(first_indices) > MAXIMUM_SEARCHED_CLASSES:
        return is_closed
    graph = sum(mdp.get_action_matrix(action) for action in range(mdp.action_count))
    representatives = np.flatnonzero(is_closed)[first_indices]
    reaches_class = np.array([find_ancestors(graph, labels == labels[state]) for state in representatives])
    is_known = reaches_class.sum(axis=0) == 1
    sources = representatives[reaches_class.argmax(axis=0)][is_known]
    reference.values[is_known] = reference.values[sources]
    reference.errors[is_known] = reference.errors[sources]
    return is_known


def solve_optional_exits(mdp, labels, is_exit, policy):
    """A component's gain is the greatest of its own and those that its exits lead to.

    Each exit must lead with certainty to a closed class, and its component must stay connected without it.
    """
    actions, states = np.nonzero(is_exit)
    exit_rows = actions * mdp.state_count + states
    rows = np.arange(mdp.rewards.size)
    rows[exit_rows] = states
    without_exits = replace(
        mdp, transitions=mdp.transitions[rows], rewards=mdp.rewards.take(rows.reshape(is_exit.shape))
    )
    reference = solve_average(without_exits, policy)
    for state, destination in zip(states, mdp.transitions[exit_rows].indices, strict=True):
        component = labels == labels[state]
        reference.values[component] = reference.values[[state, destination]].max()
        reference.errors[component] = reference.errors[[state, destination]].max()
    return replace(reference, policy=None, advantages=None, advantage_errors=None)


def solve_closed_classes(mdp, labels, policy):
    """For any bias h, a class's optimal gain lies between the least and the greatest entry of Th − h in the class.

    Each round corrects h by the solution of a barely discounted problem, whose rewards are the advantages.
    """
    is_closed = labels >= 0
    operator = BellmanOperator(mdp, 0, ~is_closed)
    regularized = BellmanOperator(mdp, REGULARIZATION_RATE, ~is_closed)
    _, representatives, class_index = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(class_index, kind="stable")
    class_starts = np.searchsorted(class_index[order], np.arange(len(representatives)))
    zeros = np.zeros(mdp.state_count, np.longdouble)
    bias = zeros
    gains = zeros
    advantages, errors = operator.compute_advantages(mdp.rewards, bias)
    previous_width = np.inf
    for round_index in range(MAXIMUM_GAIN_ROUNDS):
        correction, policy = regularized.solve_for_optimum(advantages - gains, policy, zeros, threshold=errors)
        correction = correction - correction[representatives][class_index]
        bias = bias + correction
        advantages, new_errors = operator.compute_advantages(advantages, correction)
        errors = errors + new_errors
        lower = np.minimum.reduceat((advantages - errors).max(axis=0)[order], class_starts)[class_index]
        upper = np.maximum.reduceat((advantages + errors).max(axis=0)[order], class_starts)[class_index]
        gains = (lower + upper) / 2
        width = (upper - lower).max()
        is_at_rounding_level = width <= 8 * errors[policy, operator.states].max()
        if is_at_rounding_level or (round_index > 2 and width > previous_width / 2):
            break
        previous_width = width
    gain_errors = (upper - lower) / 2 + LONG_EPSILON * np.abs(gains)
    bias_differences = np.abs(bias[operator.targets] - bias[operator.sources])[is_closed[operator.sources]]
    condition = float(max(np.abs(mdp.rewards).max(), bias_differences.max()))
    # An estimate, not a bound: a residual accumulates in the bias for at most 1 / REGULARIZATION_RATE steps.
    advantage_errors = errors + gain_errors / REGULARIZATION_RATE
    return Reference(gains, gain_errors, policy, advantages - gains * is_closed, advantage_errors, condition)

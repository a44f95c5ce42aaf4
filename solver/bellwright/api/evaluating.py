"""`evaluate`: what a given policy earns, what it loses against the optimum, and where."""

from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellwright.api.solving import build_solution, build_start, resolve_options
from bellwright.core.arrays import BoolArray, FloatArray, IndexArray
from bellwright.core.errors import UnboundedError
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.core.model import ModelData
from bellwright.core.options import EvaluateOptions, SolveOptions
from bellwright.core.results import Evaluation, Solution, find_deterministic_actions
from bellwright.core.selecting import select_states
from bellwright.core.selection import resolve_selection
from bellwright.criteria.policy_chain import PolicyChain, build_policy_chain
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.uniformization import DiscreteProblem, build_problem
from bellwright.driver.context import SolverContext
from bellwright.driver.status import select_status
from bellwright.graph.analysis import TransitionGraph, list_indices
from bellwright.readers.stage_policies import PolicyReader


def evaluate(model: ModelData, policy: Any, options: EvaluateOptions | None = None, /, **fields: Any) -> Evaluation:
    """Find what a policy earns, and its regret against the optimum.

    Args:
        model: A `Model` with n states and m actions.
        policy: Per state, as a list or a mapping from state labels: an action label, a mapping from labels to
            probabilities, m probabilities, or None at a terminal state. An array has shape (n,) or (n, m).
            With a horizon, also `{"stages": [policy, ...]}` or a solution's `stages`. For a factored model, an entry
            may be a mapping of decisions, and the policy a mapping from each decision to a formula.
        options: The criterion and the limits.
        **fields: Fields of `EvaluateOptions`, such as `discount`. They replace those of `options`.

    Returns:
        An `Evaluation`, whose `values`, `optimal_values` and `regret` have shape (n,) and are within `error_bound`.

    Raises:
        InvalidInputError: The policy or an option does not fit the model.
        UnsolvableError: The policy has no finite, provable value under this criterion.
    """
    start_time = perf_counter()
    options = resolve_options(model, EvaluateOptions.combine(options, fields))
    selected_states = resolve_selection(model.states, options.select)
    reader = PolicyReader(model, policy, options.horizon)
    first_policy = reader.read_stage(0, model)
    shared_fields = {name: getattr(options, name) for name in EvaluateOptions.model_fields}
    solve_options = SolveOptions.model_construct(**shared_fields, history="none", include=[])
    optimum_options = solve_options.model_copy(update={"include": ["optimal_actions"]})
    # The regret has the errors of both solves.
    context = SolverContext.create(model, solve_options).scale_tolerance(0.5)
    optimum_context = SolverContext.create(model, optimum_options).scale_tolerance(0.5)
    problem = build_problem(context)
    mdp = problem.mdp
    earned = _solve_chain(problem, build_policy_chain(problem, context, reader, first_policy), model.infeasible_states)
    best, unbounded_states = _find_finite_optimum(problem, optimum_context)
    q_values = problem.compute_q_values(best)
    optimum = build_solution(problem, optimum_context, best, q_values)
    optimum.action_index[unbounded_states] = -1
    bound = None if earned.bound is None or best.bound is None else earned.bound + best.bound
    if earned.gain is None or best.gain is None:
        regret = best.iterate.values - earned.iterate.values
    else:
        regret = best.gain - earned.gain
    if bound is None:
        regret[mdp.is_active()] = np.nan
    error = inf if bound is None else max(bound, best.policy_loss_bound)
    magnitude = max(earned.magnitude, best.magnitude)
    evaluation = Evaluation(
        model=model,
        options=options,
        status=select_status(model, options, earned.stop_reason or best.stop_reason, error, magnitude),
        values=context.convert_values(earned.iterate.values),
        gain=None if earned.gain is None else context.convert_values(earned.gain),
        error_bound=bound,
        optimum=optimum,
        has_finite_optimum=not len(unbounded_states),
        regret=np.maximum(regret[: model.states.count], 0.0),
        better_pairs=_find_better_pairs(mdp, optimum, best, q_values, first_policy.pairs, regret, bound),
        timing={"solve": perf_counter() - start_time},
        action_index=find_deterministic_actions(model, first_policy.pairs) if model.actions.space else None,
    )
    return select_states(evaluation, selected_states)


def _solve_chain(problem: DiscreteProblem, chain: PolicyChain, infeasible_states: IndexArray) -> CriterionResult:
    """Return what the policy earns in the states of `problem`."""
    result = problem.solve(chain.mdp, chain.context, build_start(chain.mdp, chain.context), infeasible_states)
    states = slice(problem.mdp.state_count)
    iterate = Iterate(result.iterate.values[states], result.iterate.policy[states])
    return result._replace(iterate=iterate, gain=None if result.gain is None else result.gain[states])


def _find_finite_optimum(problem: DiscreteProblem, context: SolverContext) -> tuple[CriterionResult, IndexArray]:
    """Return the optimum where it exists, and the states where it does not: some policy's total has no limit there."""
    mdp = problem.mdp
    unbounded_states = np.empty(0, np.uint32)
    while True:
        excluded_states = np.append(unbounded_states, context.model.infeasible_states)
        try:
            return problem.solve(mdp, context, build_start(mdp, context), excluded_states), unbounded_states
        except UnboundedError as error:
            targets = np.union1d(unbounded_states, np.array(error.states, np.uint32))
            unbounded_states = TransitionGraph(mdp).compute_attractor(mdp.build_first_policy(), targets)


def _find_better_pairs(
    mdp: SparseMDP,
    optimum: Solution,
    best: CriterionResult,
    q_values: FloatArray,
    taken_pairs: IndexArray,
    regret: FloatArray,
    bound: float | None,
) -> BoolArray:
    """Return the pairs that may be optimal and provably do better, in each state whose own action is at fault."""
    is_optimal = optimum.optimal_pairs
    assert is_optimal is not None
    if bound is None or (best.gain is not None and optimum.status != "converged"):
        return np.zeros(mdp.pair_count, np.bool_)
    values = best.iterate.values
    # Only these pairs get arrays of numbers, as a model with shared rows has many more.
    pairs = list_indices(is_optimal)
    states = mdp.pair_start.searchsorted(pairs, "right") - 1
    taken_states = mdp.pair_start.searchsorted(taken_pairs, "right") - 1
    # NaN stands for a regret without bound, and passes each negated comparison.
    is_better = (~(regret <= bound) & ~np.isnan(values))[states]
    is_at_fault = _build_mask(taken_states[~is_optimal[taken_pairs]], mdp.state_count)
    if best.gain is None:
        gap = values[states] - q_values[pairs]
        is_better &= ~(regret[states] - gap <= bound + mdp.compute_rounding_error(best.magnitude))
        # Being better than the policy's value is not yet being better than its action.
        max_taken_gap = np.zeros(mdp.state_count)
        np.maximum.at(max_taken_gap, taken_states, np.nan_to_num(values[taken_states] - q_values[taken_pairs], nan=inf))
        is_better &= ~is_at_fault[states] | (max_taken_gap[states] - gap > 2 * (best.bound or 0.0))
    elif best.undecided_pairs is not None:
        is_better &= ~best.undecided_pairs[pairs]
    # At discount 1, actions that each tie for best can still form a cycle that never reaches the reward.
    if mdp.discount == 1 and not optimum.options.horizon:
        has_better_pair = _build_mask(states[is_better], mdp.state_count)
        tied_pairs = taken_pairs[is_optimal[taken_pairs] & has_better_pair[taken_states]]
        if len(tied_pairs) and (
            cycles := TransitionGraph(mdp).find_end_components(_build_mask(tied_pairs, mdp.pair_count))
        ):
            is_at_fault |= cycles.is_member
            is_better &= ~cycles.is_internal[pairs]
    return _build_mask(pairs[is_better & is_at_fault[states]], mdp.pair_count)


def _build_mask(indices: NDArray[np.integer[Any]], length: int) -> BoolArray:
    mask = np.zeros(length, np.bool_)
    mask[indices] = True
    return mask

"""`solve`: the optimal values and a policy that earns them."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from bellwright.core.arrays import FloatArray
from bellwright.core.errors import InvalidInputError, UnsolvableError
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import SparseMDP
from bellwright.core.model import ModelData
from bellwright.core.options import EvaluateOptions, SolveOptions
from bellwright.core.results import Progress, Solution
from bellwright.core.selecting import select_states
from bellwright.core.selection import resolve_selection
from bellwright.criteria.end_component_checks import CRITERION_HINT
from bellwright.criteria.protocol import CriterionResult
from bellwright.criteria.uniformization import DiscreteProblem, build_problem
from bellwright.driver.context import SolverContext
from bellwright.driver.status import select_status
from bellwright.readers.policies import check_state_count, read_policy_pairs

OptionsT = TypeVar("OptionsT", bound=EvaluateOptions)


def solve(
    model: ModelData,
    options: SolveOptions | None = None,
    /,
    *,
    on_progress: Callable[[Progress], None] | None = None,
    **fields: Any,
) -> Solution:
    """Find the optimal values and a policy that earns them, with a proven error bound.

    Args:
        model: A `Model` with n states.
        options: The criterion, the algorithm and the limits.
        on_progress: Called a few times a second during a long solve, with the iteration and the bound so far.
        **fields: Fields of `SolveOptions`, such as `discount`. They replace those of `options`.

    Returns:
        A `Solution`, whose `values`, `action_index` and `gain` have shape (n,). No value (under the average criterion,
        no gain) is further than `error_bound` from the optimum.

    Raises:
        InvalidInputError: An option is unknown or out of range, or does not fit the model or the other options.
        UnsolvableError: The model has no finite, provable answer under this criterion.
    """
    start_time = perf_counter()
    options = resolve_options(model, SolveOptions.combine(options, fields))
    selected_states = resolve_selection(model.states, options.select)
    context = SolverContext.create(model, options, on_progress).select_states(selected_states)
    problem = build_problem(context)
    mdp = problem.mdp
    result = problem.solve(mdp, context, build_start(mdp, context), model.infeasible_states)
    if options.discount == 1 and not options.horizon and not len(model.infeasible_states):
        _check_trapped_states(mdp, model, result.iterate.values)
    solution = build_solution(problem, context, result)
    solution.timing["solve"] = perf_counter() - start_time
    return select_states(solution, selected_states)


def resolve_options(model: ModelData, options: OptionsT) -> OptionsT:
    """Return `options` with the model's defaults. Raises InvalidInputError if `horizon` does not fit the model."""
    if options.horizon and (model.exit_rate is not None or model.duration is not None):
        kind = "rates" if model.duration is None else "durations"
        raise InvalidInputError(
            f"horizon is ambiguous for a model with {kind}: it could count transitions or units of time. Use a "
            "discount or the average criterion, or give a model whose transitions each take one step.",
            field="horizon",
        )
    if model.iterate_stages is not None and not options.horizon and not model.origin.defaults.get("horizon"):
        raise _build_missing_horizon_error()
    options = options.resolve_defaults(model)
    if model.iterate_stages is not None and not options.horizon:
        raise _build_missing_horizon_error()
    return options


def _build_missing_horizon_error() -> InvalidInputError:
    return InvalidInputError(
        "horizon is required, because the model depends on the stage. Set it to the number of stages, under the total "
        "criterion.",
        field="horizon",
    )


def build_start(mdp: SparseMDP, context: SolverContext) -> Iterate:
    """Return the iterate that `final_values`, or `initial_values` and `initial_policy`, describe."""
    model = context.model
    options = context.options
    iterate = Iterate.from_mdp(mdp)
    if options.horizon and model.final_value is not None:
        defaults = context.sign * model.final_value
        np.copyto(iterate.values[: len(defaults)], defaults, where=~np.isnan(defaults))
    field = "final_values" if options.horizon else "initial_values"
    given = options.final_values if options.horizon else options.initial_values
    if given is not None:
        values = context.sign * np.array(check_state_count(model, given, field), np.float64)
        is_used = ~np.isnan(values) & (mdp.is_active()[: len(values)] | bool(options.horizon))
        iterate.values[: len(values)][is_used] = values[is_used]
    if options.initial_policy is not None:
        iterate.policy[: model.states.count] = read_policy_pairs(model, options.initial_policy, "initial_policy")
    return iterate


def build_solution(
    problem: DiscreteProblem, context: SolverContext, result: CriterionResult, q_values: FloatArray | None = None
) -> Solution:
    """Return `result` in the model's own terms, with its status and the extras that the options ask for.

    `q_values` are those of `problem` and `result`, if they have already been computed.
    """
    options = context.options
    snapshot = context.build_complete_snapshot(result.iterate)
    history = context.history.entries
    solution = Solution(
        model=context.model,
        options=options,
        status=select_status(context.model, options, result.stop_reason, result.error, result.magnitude),
        values=snapshot.values,
        action_index=snapshot.action_index,
        error_bound=None if result.bound is None else float(result.bound),
        gain=None if result.gain is None else context.convert_values(result.gain),
        algorithm=result.algorithm or options.algorithm,
        iterations=context.monitor.iteration_count,
        history=history,
        history_thinned=0 < len(history) < context.monitor.sweep_count,
        stages=result.stages,
        timing={},
    )
    if {"q_values", "optimal_actions"}.intersection(options.extras):
        q_values = problem.compute_q_values(result) if q_values is None else q_values
        if "q_values" in options.extras:
            solution.pair_values = context.sign * q_values + 0.0
        if "optimal_actions" in options.extras:
            solution.optimal_pairs = problem.find_optimal_pairs(result, q_values)
    return solution


def _check_trapped_states(mdp: SparseMDP, model: ModelData, values: FloatArray) -> None:
    is_trapped = np.isnan(values)
    if is_trapped.any() and is_trapped[mdp.is_active()].all():
        state = model.states.format_label(int(is_trapped.argmax()))
        raise UnsolvableError(
            f"At discount=1 every state that is not terminal is trapped: from {state}, for example, every policy may "
            f"cycle for ever and loses without bound. {CRITERION_HINT}",
            field="discount",
        )

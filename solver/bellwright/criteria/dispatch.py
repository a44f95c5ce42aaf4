"""Selects the criterion, and does what all criteria share."""

import numpy as np

from bellwright.core.arrays import IndexArray
from bellwright.core.errors import build_overflow_error
from bellwright.core.iterate import Iterate
from bellwright.core.mdp import MAX_VALUE, SparseMDP
from bellwright.core.options import SolveOptions
from bellwright.criteria.average_reward import solve_average_reward
from bellwright.criteria.discounted import solve_discounted
from bellwright.criteria.finite_horizon import solve_finite_horizon
from bellwright.criteria.protocol import Criterion, CriterionResult
from bellwright.criteria.total_reward import solve_total_reward
from bellwright.driver.context import SolverContext
from bellwright.driver.monitor import TimeLimitError
from bellwright.graph.analysis import TransitionGraph
from bellwright.reductions import prune_states


def select_criterion(options: SolveOptions) -> Criterion:
    if options.horizon:
        return solve_finite_horizon
    if options.criterion == "average":
        return solve_average_reward
    return solve_total_reward if options.discount == 1 else solve_discounted


def solve_mdp(mdp: SparseMDP, context: SolverContext, start: Iterate, excluded_states: IndexArray) -> CriterionResult:
    """Solve under the criterion of `context.options`. `excluded_states`, and those that cannot avoid them, get NaN.

    Raises UnsolvableError if there is no finite answer.
    """
    # With a horizon, whether a state can avoid them depends on the stage.
    if not len(excluded_states) or (context.options.horizon and mdp.pair_count):
        return _run_criterion(mdp, context, start)
    reduction = prune_states(TransitionGraph(mdp), excluded_states)
    result = _run_criterion(reduction.mdp, context.add_reductions(reduction), reduction.lower(start))
    gain_optimal_pairs = result.gain_optimal_pairs
    return result._replace(
        iterate=reduction.lift(result.iterate),
        gain=None if result.gain is None else reduction.lift_values(result.gain),
        gain_optimal_pairs=None if gain_optimal_pairs is None else reduction.lift_pairs(gain_optimal_pairs),
        undecided_pairs=None if result.undecided_pairs is None else reduction.lift_pairs(result.undecided_pairs),
    )


def _run_criterion(mdp: SparseMDP, context: SolverContext, start: Iterate) -> CriterionResult:
    options = context.options
    gain = np.zeros(mdp.state_count) if options.criterion == "average" else None
    if not mdp.pair_count:
        iterate = Iterate.from_mdp(mdp)
        stages = [context.build_snapshot(iterate)] * (options.horizon or 0) if "stages" in options.extras else None
        return CriterionResult(iterate, 0.0, gain=gain, stages=stages)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            result = select_criterion(options)(mdp, context, start)
    except TimeLimitError:
        return CriterionResult(start, None, stop_reason="time_limit", gain=gain)
    if not (result.bound or 0.0) < MAX_VALUE:
        raise build_overflow_error()
    return result

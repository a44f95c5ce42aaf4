"""The first method of `auto`: modified policy iteration with an adaptive number of evaluation sweeps."""

from collections.abc import Callable
from math import inf, log

from bellwright.core.mdp import UNDERFLOW
from bellwright.driver.steps import Step, Steps
from bellwright.operators.bellman import BellmanOperator, SweepStatistics
from bellwright.operators.evaluator import PolicyEvaluator
from bellwright.operators.kernels.scc_solver import EXPANSION_THRESHOLD
from bellwright.operators.relative import APERIODIC_RELAXATION

_MAX_ITERATIONS = 40
# What evaluation by linear solves costs, in sweeps: if the policy's chain is narrow, a grid, or an expander.
_NARROW_SOLVE_COST = 40
_GRID_SOLVE_COST = 120
_EXPANDER_SOLVE_COST = 250
# An evaluation has stalled after this many sweeps, whatever the estimate of those remaining.
_MAX_EVALUATION_SWEEPS = 2 * _EXPANDER_SOLVE_COST
# The remaining sweeps are estimated down to at most this fraction of the first span.
_MIN_FORECAST_REDUCTION = 1e-8
# Covers the error of extrapolating the span by one sweep.
_FORECAST_MARGIN = 1.5
# An evaluation shrinks the span by this much, and more as the fraction of changed actions falls.
_EVALUATION_RTOL = 0.05
_RTOL_PER_CHANGED_FRACTION = 0.3
# If the number of changed actions falls by less than this, the policy is far from final, and a rough one will do.
_STEADY_CHANGE_RATIO = 0.7
_ROUGH_EVALUATION_RTOL = 0.3
# Within this many times the final target, evaluating all the way saves an improvement.
_FINAL_APPROACH_RATIO = 300
# A span stays level while a delay, such as a lead time, passes. So the forecast waits for this fraction of the
# fallback's cost, up to a limit.
_DELAY_FRACTION = 0.1
_MAX_DELAY_SWEEPS = 20


def iterate_adaptive_mpi(
    operator: BellmanOperator, compute_target: Callable[[SweepStatistics], float], fallback_cost: int = 0
) -> Steps:
    """Evaluate each policy only as finely as the next improvement can use.

    The last step has a span of changes within `compute_target(sweep)`. Stalls if linear solves would be cheaper.
    `fallback_cost` is what those need first, in sweeps. That many may be spent on policies that mix slowly, since a
    later one may mix faster.
    """

    def compute_final_span(sweep: SweepStatistics) -> float:
        return max(compute_target(sweep), 2 * sweep.rounding_error)

    target_span = inf
    first_span = 0.0
    solve_cost = 0
    previous_change_count = inf
    stalled_cost = 0
    min_forecast_sweeps = 2 + min(_MAX_DELAY_SWEEPS, int(_DELAY_FRACTION * fallback_cost))
    for _ in range(_MAX_ITERATIONS + int(_DELAY_FRACTION * fallback_cost)):
        spans: list[float] = []
        is_stalled = False
        while not spans or (spans[-1] > target_span and not is_stalled):
            sweep = operator.sweep(improve=False)
            yield Step.from_sweep("evaluation", sweep)
            spans.append(operator.compute_span(sweep))
            first_span = first_span or spans[0]
            final_span = compute_final_span(sweep)
            target_span = max(_EVALUATION_RTOL * first_span if target_span == inf else target_span, final_span)
            # The improvement is a sweep too, and should shrink the span as the last one did.
            if len(spans) > 1 and _FORECAST_MARGIN * spans[-1] * (spans[-1] / spans[-2]) <= final_span:
                break
            if len(spans) > min_forecast_sweeps and spans[-1] > target_span:
                remaining = _estimate_remaining_sweeps(spans, max(final_span, _MIN_FORECAST_REDUCTION * first_span))
                if remaining > _NARROW_SOLVE_COST + fallback_cost:
                    solve_cost = solve_cost or _estimate_linear_solve_cost(operator)
                    is_stalled = remaining > solve_cost + fallback_cost
                is_stalled |= len(spans) >= _MAX_EVALUATION_SWEEPS + fallback_cost
        if is_stalled:
            stalled_cost += len(spans) + operator.mdp.pair_count // operator.mdp.state_count
            if stalled_cost > fallback_cost:
                return
            if operator.mdp.discount == 1:
                operator.relaxation_factor = APERIODIC_RELAXATION
        sweep = operator.sweep(improve=True)
        span = operator.compute_span(sweep)
        yield Step.from_sweep("improvement", sweep, is_last=span <= compute_final_span(sweep))
        if sweep.change_count > _STEADY_CHANGE_RATIO * previous_change_count:
            target_span = _ROUGH_EVALUATION_RTOL * span
        else:
            changed_fraction = sweep.change_count / len(operator.states)
            target_span = span * min(_EVALUATION_RTOL, _RTOL_PER_CHANGED_FRACTION * changed_fraction)
            target_span = target_span if target_span > _FINAL_APPROACH_RATIO * final_span else 0.0
        previous_change_count = sweep.change_count


def _estimate_linear_solve_cost(operator: BellmanOperator) -> int:
    """Return the cost as a sweep count, from the breadth-first frontier of the policy's chain."""
    frontier = PolicyEvaluator(operator.mdp, operator.iterate, operator.states).measure_frontier()
    if frontier.expansion >= EXPANSION_THRESHOLD:
        return _EXPANDER_SOLVE_COST
    return _GRID_SOLVE_COST if frontier.width else _NARROW_SOLVE_COST


def _estimate_remaining_sweeps(spans: list[float], target_span: float) -> float:
    """Extrapolate the contraction over the last two sweeps, which also suits a chain of period 2."""
    contraction = spans[-1] / spans[-3]
    return 2 * log(max(target_span, UNDERFLOW) / spans[-1]) / log(contraction) if contraction < 1 else inf

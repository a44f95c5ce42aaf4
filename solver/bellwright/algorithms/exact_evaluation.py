"""Policy evaluation to the precision of float64, by iterative refinement."""

from math import inf

from bellwright.driver.steps import Step, Steps
from bellwright.operators.evaluator import PolicyEvaluator

_MAX_SOLVES = 30
# As much as one solve can shrink a residual before its own rounding shows.
_RTOL = 1e-12
# The error that a solve typically leaves, and at most, relative to its change of the values.
_RELATIVE_ERROR = 1e-11
_MAX_RELATIVE_ERROR = 1e-6
# A residual within this fraction of a backup's rounding error bound needs no further solve.
_ROUNDING_FRACTION = 1 / 16
# Refinement continues only while it shrinks the change of the values, or the residual, by these factors.
_MIN_CHANGE_REDUCTION = 10
_MIN_RESIDUAL_REDUCTION = 2


def iterate_exact_evaluation(evaluator: PolicyEvaluator, magnitude: float, reward_offset: float = 0.0) -> Steps:
    """Solve and refine until only rounding is left. Yields only after a failed solve, so that limits are checked.

    `magnitude` is that of the present values. An SCC whose residual is within their rounding is not solved again.
    """
    change = inf
    residual = inf
    rounding_error = evaluator.mdp.compute_rounding_error(magnitude)
    for _ in range(_MAX_SOLVES):
        previous_change = change
        evaluation = evaluator.evaluate(_RTOL, _ROUNDING_FRACTION * rounding_error, inf, reward_offset)
        if not evaluation.converged:
            yield Step("evaluation", evaluation.max_change)
            change = inf
            continue
        change = evaluation.max_change
        rounding_error = evaluator.mdp.compute_rounding_error(evaluation.magnitude + abs(evaluation.gain))
        if rounding_error < _RELATIVE_ERROR * change and change < previous_change / _MIN_CHANGE_REDUCTION:
            continue
        if _MAX_RELATIVE_ERROR * change <= rounding_error:
            return
        previous_residual = residual
        residual = evaluator.compute_residual(reward_offset)
        if not rounding_error < residual < previous_residual / _MIN_RESIDUAL_REDUCTION:
            return

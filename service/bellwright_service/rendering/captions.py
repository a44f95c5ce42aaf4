"""The statements that text and charts make about a result. None claims more than `error_bound` proves."""

import numpy as np

from bellwright import Evaluation, Solution
from bellwright.core.arrays import BoolArray
from bellwright.core.selection import Overview
from bellwright_service.rendering.text_formatting import (
    MAX_COMBINATION_LENGTH,
    MAX_LABEL_LENGTH,
    TRAPPED,
    escape_label,
    format_count,
    format_upper_bound,
)

UNKNOWN = "unknown"
_STATUS_DESCRIPTIONS = {
    "converged": "Converged",
    "iteration_limit": "Not converged: stopped at the iteration limit",
    "time_limit": "Not converged: stopped at the time limit",
    "precision_limit": "Not converged: stopped at the precision limit",
}


def build_caption(result: Solution | Evaluation) -> list[str]:
    """Return the caption's lines: the problem, which serves as a title, the status with its bound, then summaries."""
    overview = result.compute_overview()
    lines = [_describe_problem(result, overview), _describe_status(result)]
    if isinstance(result, Evaluation):
        lines.append(_describe_regret(result, overview))
    elif result.policy_summary:
        lines.append(f"Policy{' at the first step' if result.options.horizon else ''}: {result.policy_summary}")
    if overview.gain_range:
        lines.append(_describe_gain(result, overview.gain_range, overview.trapped_count))
    if overview.trapped_count:
        alternative = " or stage 0 has no rows" if result.options.horizon else ""
        lines.append(
            f"{format_count(overview.trapped_count, 'trapped state')}, where the loss has no bound{alternative}"
        )
    if result.selection:
        lines.append(f"Showing {format_count(result.selection.states.count, 'selected state')}")
    return lines


def get_time_unit(result: Solution | Evaluation) -> str:
    return "unit of time" if result.has_durations else "step"


def describe_missing_number(result: Solution | Evaluation, column_name: str) -> str:
    """Return what NaN means in the column `column_name`."""
    if isinstance(result, Solution) or column_name in ("value", "gain"):
        return TRAPPED
    return TRAPPED if _is_regret_proven(result) else UNKNOWN


def find_unknown_regret(evaluation: Evaluation) -> BoolArray:
    """Return a mask of the states whose regret is unknown or undefined, as opposed to proven infinite."""
    return np.isnan(evaluation.regret) & (not _is_regret_proven(evaluation))


def _is_regret_proven(evaluation: Evaluation) -> bool:
    return evaluation.has_finite_optimum and evaluation.error_bound is not None


def _describe_problem(result: Solution | Evaluation, overview: Overview) -> str:
    options = result.options
    parts = [
        result.model.origin.preset,
        format_count(overview.state_count, "state"),
        f"average per {get_time_unit(result)}"
        if options.criterion == "average"
        else f"discount {options.discount:.15g}",
        f"horizon {options.horizon:,}" if options.horizon else None,
        "minimizing cost" if options.objective == "minimize" else None,
    ]
    return ", ".join(part for part in parts if part)


def _describe_status(result: Solution | Evaluation) -> str:
    status = _STATUS_DESCRIPTIONS[result.status]
    if isinstance(result, Solution):
        if result.options.theta and result.status == "converged":
            status += f" to theta {result.options.theta:g}"
        status += f" after {format_count(result.iterations, 'iteration')} ({result.algorithm.replace('_', ' ')})"
    if result.error_bound is None:
        return f"{status}; no error bound holds yet"
    return f"{status}; error bound {format_upper_bound(result.error_bound)}"


def _describe_gain(result: Solution | Evaluation, gain_range: tuple[float, float], trapped_count: int) -> str:
    min_gain, max_gain = (f"{gain:z.6g}" for gain in gain_range)
    title = f"{'Unverified estimate of the gain' if result.error_bound is None else 'Gain'} per {get_time_unit(result)}"
    if trapped_count:
        title += ", except in trapped states"
    return f"{title}: {min_gain}" if min_gain == max_gain else f"{title}: {min_gain} to {max_gain}, by state"


def _describe_regret(evaluation: Evaluation, overview: Overview) -> str:
    error_bound = evaluation.error_bound
    if error_bound is None:
        return "Regret is unknown without an error bound"
    if not evaluation.has_finite_optimum:
        return "Regret is undefined where another policy's total reward has no limit"
    max_regret = overview.max_regret
    if max_regret <= error_bound:
        claim = "is optimal, within the error bound" if evaluation.status == "converged" else "may be optimal"
        return f"The policy {claim}: it loses at most {format_upper_bound(max_regret + error_bound)}"
    amount = "without bound" if np.isinf(max_regret) else f"{max_regret:.6g}"
    max_length = MAX_COMBINATION_LENGTH if evaluation.model.states.space else MAX_LABEL_LENGTH
    return f"Largest regret: {amount}, in state {escape_label(overview.max_regret_state, max_length)}"

"""The one rule that turns a proven error bound into a status."""

from bellwright.core.arrays import EPSILON
from bellwright.core.iterate import compute_magnitude
from bellwright.core.model import ModelData
from bellwright.core.options import EvaluateOptions
from bellwright.core.results import Status

DEFAULT_RELATIVE_TOLERANCE = 1e-6
# Values that are 0 within their error have no size to compare with, so the error is compared with the rewards.
_ZERO_RELATIVE_TOLERANCE = 1e-9


def is_within_tolerance(model: ModelData, options: EvaluateOptions, error: float, magnitude: float) -> bool:
    """Whether `error` is small enough for values of this `magnitude`."""
    if options.tolerance is not None:
        return error <= options.tolerance
    if error <= DEFAULT_RELATIVE_TOLERANCE * magnitude:
        return True
    if not magnitude <= error <= DEFAULT_RELATIVE_TOLERANCE:
        return False
    scale = max(compute_magnitude(model.reward), compute_magnitude(model.terminal_value), model.reward_error / EPSILON)
    return error <= _ZERO_RELATIVE_TOLERANCE * scale


def select_status(
    model: ModelData, options: EvaluateOptions, stop_reason: Status | None, error: float, magnitude: float
) -> Status:
    """Return the status of a finished run.

    `stop_reason` is set if a limit or `theta` ended it. `error` bounds both the values' error and the policy's loss.
    """
    if stop_reason is not None:
        return stop_reason
    return "converged" if is_within_tolerance(model, options, error, magnitude) else "precision_limit"

"""Odoni's bounds: for any values, a closed class's optimal gain lies between the least and greatest best advantage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bellwright.algorithms.inexact_policy_iteration import ComputeTarget
from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.multiprecision import iterate_intervals
from bellwright.certificates.residual import Residual
from bellwright.core.arrays import FloatArray, IndexArray, make_read_only
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import UNDERFLOW
from bellwright.driver.context import SolverContext
from bellwright.graph.analysis import Components
from bellwright.graph.rows import select_best_pairs
from bellwright.graph.scc import compute_component_labels
from bellwright.reductions import select_first_pairs

_MAX_REFINEMENTS = 3
# An interval within this many error bounds of an advantage cannot be refined further.
_ROUNDING_RATIO = 4
# Actions count as tied within this many widths of the interval, up to this fraction of the tolerance.
_TIE_WIDTH_RATIO = 100
_TIE_TOLERANCE_FRACTION = 1 / 4


def compute_gain_tie_margin(width: FloatArray | float, tolerance: float) -> FloatArray:
    """Return how close to the best Q-value an action counts as tied, for each `width` of a gain's interval."""
    return np.asarray(np.minimum(_TIE_WIDTH_RATIO * width, _TIE_TOLERANCE_FRACTION * tolerance))


class GainCertificate(NamedTuple):
    """Each class's optimal gain lies between `lower` and `upper`, and `policy` earns at least `policy_gain`."""

    lower: FloatArray
    upper: FloatArray
    policy_gain: FloatArray
    values: FloatArray
    """Relative values per state, up to a constant in each class."""
    policy: IndexArray
    tolerance: float = 0.0
    """The width that is aimed at, given the size of these gains."""

    @property
    def midpoint(self) -> FloatArray:
        return self.lower / 2 + self.upper / 2

    @property
    def width(self) -> float:
        return float((self.upper - self.lower).max())

    @property
    def policy_loss_bound(self) -> float:
        return float((self.upper - self.policy_gain).max())

    @property
    def magnitude(self) -> float:
        return compute_magnitude(self.midpoint)

    def to_iterate(self) -> Iterate:
        return Iterate(self.values, self.policy)


class GainCertifier:
    """For the MDP of `solver`, which has no terminal state, and whose `classes` each have one optimal gain."""

    def __init__(self, solver: TopologicalSolver, classes: Components) -> None:
        self.class_index = compute_component_labels(*classes)
        """Per state."""
        self._solver = solver
        self._mdp = solver.graph.mdp
        self._classes = classes

    def measure(self, iterate: Iterate, compute_tolerance: ComputeTarget = lambda _: 0.0) -> GainCertificate:
        """Return what the iterate's own values prove.

        `compute_tolerance` takes a lower bound on the largest absolute gain. The policy may use part of it on ties.
        """
        return self._measure_residual(Residual(self._mdp, iterate.values), compute_tolerance)

    def certify(self, context: SolverContext, iterate: Iterate, compute_tolerance: ComputeTarget) -> GainCertificate:
        """Refine a copy of the iterate until the intervals are within the tolerance, or rounding limits them."""
        residual = Residual(self._mdp, iterate.values)
        policy = iterate.policy.copy()
        best = self._measure_residual(residual, compute_tolerance)
        for _ in range(_MAX_REFINEMENTS):
            if best.width <= max(best.tolerance / 2, _ROUNDING_RATIO * residual.error.take(policy).max()):
                break
            residual.refine(self._solver, context, policy, 0.0)
            best = min(
                best, self._measure_residual(residual, compute_tolerance), key=lambda certificate: certificate.width
            )
        return best

    def certify_in_multiprecision(
        self, context: SolverContext, best: GainCertificate, is_acceptable: Callable[[GainCertificate], bool]
    ) -> GainCertificate:
        """Improve on `best` with more digits than float64 has, unless it `is_acceptable` as it is."""
        if is_acceptable(best):
            return best
        order, starts = self._classes
        for interval in iterate_intervals(
            self._mdp,
            best.policy,
            context.monitor.check_time_limit,
            relative_error=best.policy_loss_bound / max(best.magnitude, UNDERFLOW),
            anchors=order[starts[:-1]][self.class_index],
        ):
            lower = self._classes.reduce(np.minimum, interval.lower)
            upper = self._classes.reduce(np.maximum, interval.upper)
            certificate = GainCertificate(lower, upper, lower, interval.values, interval.policy)
            if certificate.policy_loss_bound < best.policy_loss_bound:
                best = certificate
            if is_acceptable(best):
                break
        return best

    def _measure_residual(self, residual: Residual, compute_tolerance: ComputeTarget) -> GainCertificate:
        pair_start = self._mdp.pair_start
        min_advantage = residual.mdp.reward - residual.error
        max_advantage = residual.mdp.reward + residual.error
        state_lower = min_advantage.take(select_best_pairs(pair_start, make_read_only(min_advantage)))
        state_upper = max_advantage.take(select_best_pairs(pair_start, make_read_only(max_advantage)))
        lower = self._classes.reduce(np.minimum, state_lower)
        upper = self._classes.reduce(np.maximum, state_upper)
        tolerance = compute_tolerance(float(np.maximum(lower, -upper).max()))
        tie_margin = compute_gain_tie_margin(upper - lower, tolerance)
        threshold = np.repeat(state_lower - tie_margin[self.class_index], np.diff(pair_start))
        policy = select_first_pairs(self._mdp, min_advantage >= threshold)
        policy_gain = self._classes.reduce(np.minimum, min_advantage.take(policy))
        return GainCertificate(lower, upper, policy_gain, residual.values, policy, tolerance)

"""Stochastic shortest path problems: some policy is proper, and every improper policy loses without bound."""

from math import inf

import numpy as np

from bellwright.algorithms.initial_policy import build_myopic_policy
from bellwright.algorithms.topological import TopologicalSolver
from bellwright.certificates.certificate import Certificate
from bellwright.certificates.multiprecision import iterate_intervals
from bellwright.certificates.two_sided import certify_two_sided
from bellwright.certificates.weighted import iterate_certificates
from bellwright.core.arrays import EPSILON, FloatArray, IndexArray
from bellwright.core.errors import UnsolvableError, build_overflow_error
from bellwright.core.iterate import Iterate, compute_magnitude
from bellwright.core.mdp import MAX_VALUE, UNDERFLOW
from bellwright.driver.context import SolverContext
from bellwright.driver.loop import run_auxiliary_solve
from bellwright.driver.steps import Steps
from bellwright.graph.analysis import TransitionGraph
from bellwright.operators.evaluator import PolicyEvaluator

# A guess at the absorption time. If it is longer, the certificate refines the values.
_EXPECTED_STEP_COUNT = 1e4


class ShortestPathSolver:
    def __init__(self, graph: TransitionGraph, context: SolverContext, *, has_improper_policies: bool) -> None:
        self.mdp = graph.mdp
        self._graph = graph
        self._context = context
        self._has_improper_policies = has_improper_policies
        self._solver = TopologicalSolver(graph, has_improper_policies=has_improper_policies)

    @property
    def proper_policy(self) -> IndexArray | None:
        """A proper policy, or None where every policy is."""
        return self._graph.bottom_attractor.policy if self._has_improper_policies else None

    def make_proper(self, iterate: Iterate, fallback: IndexArray | None = None) -> None:
        """Replace the improper part of the iterate's policy by that of `fallback`, or of `proper_policy`."""
        if self.proper_policy is not None:
            PolicyEvaluator(self.mdp, iterate).make_proper(self.proper_policy if fallback is None else fallback)

    def iterate_steps(self, iterate: Iterate, *, is_warm_start: bool = False) -> Steps:
        mdp = self.mdp
        if is_warm_start:
            self.make_proper(iterate)
            # With no reward at all, a warm start would shrink towards 0 for ever.
            iterate.values *= mdp.reward.any() or mdp.terminal_value.any()
        else:
            iterate.policy = build_myopic_policy(mdp) if self.proper_policy is None else self.proper_policy.copy()
        return self._solver.iterate_steps(
            mdp,
            iterate,
            lambda magnitude: self._context.compute_tolerance(magnitude) / _EXPECTED_STEP_COUNT,
            is_cold_start=not is_warm_start,
            is_iterate_observed=self._context.is_iterate_observed,
        )

    def solve_uncertified(self) -> Iterate:
        """Return nearly optimal values and a policy, with no bound and no history."""
        iterate = Iterate.from_mdp(self.mdp)
        run_auxiliary_solve(self._context, self.iterate_steps(iterate))
        return iterate

    def certify(self, iterate: Iterate) -> Certificate:
        """Try the weighted, two-sided and multiprecision certificates in turn. Raises UnsolvableError if none holds."""
        context = self._context
        _check_overflow(iterate.values)
        self.make_proper(iterate)
        two_sided = None
        for best in iterate_certificates(self._solver, context, iterate):
            if best.bound == inf and not two_sided:
                two_sided = certify_two_sided(self._solver, context, iterate)
                if two_sided.within_tolerance:
                    return two_sided
        # Plateaus consist of pairs without reward.
        if not best.within_tolerance and not (self._is_acceptable(best) and self.mdp.reward.all()):
            two_sided = two_sided or certify_two_sided(self._solver, context, iterate)
            best = min(best, two_sided, key=lambda certificate: certificate.policy_loss_bound)
        if not self._is_acceptable(best):
            best = self._certify_in_multiprecision(best, iterate.policy)
        if best.bound == inf:
            raise UnsolvableError(
                "No error bound can be proven: near-optimal policies take about 1e15 steps or more to end, which is "
                "beyond float64, and the model is too large for more digits. Set discount < 1 or a horizon.",
                field="discount",
            )
        return best

    def _is_acceptable(self, certificate: Certificate) -> bool:
        return self._context.is_acceptable(certificate.policy_loss_bound, compute_magnitude(certificate.values))

    def _certify_in_multiprecision(self, best: Certificate, policy: IndexArray) -> Certificate:
        relative_error = best.policy_loss_bound / max(compute_magnitude(best.values), UNDERFLOW)
        check_time_limit = self._context.monitor.check_time_limit
        for interval in iterate_intervals(self.mdp, policy, check_time_limit, relative_error=relative_error):
            _check_overflow(interval.values)
            distance = np.maximum(interval.upper - interval.values, interval.values - interval.lower)
            bound = float(distance.max()) * (1 + 2 * EPSILON)
            if 2 * bound < best.policy_loss_bound:
                best = Certificate.from_iterate(self.mdp, Iterate(interval.values, interval.policy), bound)
            if self._is_acceptable(best):
                break
        return best


def _check_overflow(values: FloatArray) -> None:
    if not np.abs(values).max() < MAX_VALUE:
        raise build_overflow_error()
